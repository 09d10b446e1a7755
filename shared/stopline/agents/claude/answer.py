"""Claude Code's answer, which its results give only in pieces."""

from stopline.runs.observations import MAX_ANSWER

# How Claude asks the model for the rest of a response. Its result then holds that rest alone.
ASKS_FOR_THE_REST = (
    "Output token limit hit. Resume directly",
    "Your response above was cut off mid-stream. Resume directly",
)


class ClaudeAnswer:
    def __init__(self) -> None:
        self.text = ""  # of all its turns: each background task that ends starts another
        self.start = ""  # the responses of this turn that were cut off, and then continued
        self._response = ""
        self._before_hook = ""

    def response_began(self) -> None:
        self._response = ""

    def wrote(self, text: str) -> None:
        self._response += text

    def tool_called(self) -> None:
        self.start = self._response = self._before_hook = ""

    def cut_off(self) -> None:
        self.start, self._response = self.start + self._response, ""

    def hook_objected(self) -> None:
        """The model may have nothing to add, and then what it had said is the answer."""
        self._before_hook, self.start = self.start + self._response or self._before_hook, ""

    def turn_finished(self, text: str, *, replaces: bool) -> str:
        """Gives what this turn said."""
        text = self.start + text if self.start else text or self._before_hook
        if replaces or not self.text.strip():
            self.text = text
        elif text.strip() and len(self.text) <= MAX_ANSWER:
            self.text = self.text.removesuffix("\n") + "\n\n" + text
        return text

    def turn_ended(self) -> None:
        self.start = self._response = self._before_hook = ""
