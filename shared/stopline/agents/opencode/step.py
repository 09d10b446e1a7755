"""What is kept of one assistant message of an OpenCode session."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Part:
    spoken: bool = False  # part of the answer, unlike reasoning
    starts_a_try: bool = False  # what came before it in the step is from a try that failed
    muted: bool = False  # first seen while muted, so how much of it is news cannot be told
    pieces: list[str] = field(default_factory=list)
    whole: bool = False


@dataclass(slots=True)
class Step:
    """An assistant message: one model response, with OpenCode's own retries of it."""

    id: str = ""
    summary: bool = False  # written for a compaction, and no answer
    created: float = 0
    finish: str | None = None
    completed: bool = False
    aborted: bool = False
    called_a_tool: bool = False
    refusal: str = ""
    parts: dict[str, Part] = field(default_factory=dict)

    @property
    def texts(self) -> list[str]:
        texts: list[str] = []
        for part in self.parts.values():
            if part.starts_a_try:
                texts.clear()
            elif part.spoken and (text := "".join(part.pieces)).strip():
                texts.append(text)
        return texts
