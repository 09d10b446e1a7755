"""Claude Code's command line (checked against 2.1.358)."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Self

from stopline.agents.command_line import STREAMING, WHOLE_MESSAGES, CommandLine, Form
from stopline.agents.json_lines import Lines
from stopline.agents.options import Grammar, Options
from stopline.json_values import object_at, objects_in, parse_json, text_at
from stopline.runs.seam import Traits

GRAMMAR = Grammar(
    switches="""-p --print -c --continue -h --help -v --version --verbose --bare --brief --bg --background
        --allow-account-switch --allow-dangerously-skip-permissions --dangerously-skip-permissions
        --ax-screen-reader --chrome --no-chrome --desktop --disable-slash-commands --fork-session --ide
        --exclude-dynamic-system-prompt-sections --forward-subagent-text --include-hook-events --init
        --include-partial-messages --no-session-persistence --replay-user-messages --restricted --init-only
        --safe-mode --strict-mcp-config --tmux --debug-to-stderr --mcp-debug --maintenance""",
    valued="""--agent --agents --append-system-prompt --append-system-prompt-file --autocompact --debug-file
        --effort --environment --fallback-model --input-format --json-schema --max-budget-usd --max-turns
        --max-thinking-tokens --model -n --name --output-format --permission-mode --permission-prompts
        --permission-prompt-tool --plugin-dir --plugin-url --session-id --setting-sources --settings
        --system-prompt --system-prompt-file --system-prompt-snapshot --thinking --task-budget --advisor
        --resume-session-at --append-subagent-system-prompt --remote-control-session-name-prefix""",
    optional="""-r --resume -d --debug -w --worktree --cloud --from-pr --prompt-suggestions --teleport
        --remote-control""",
    variadic="--add-dir --allowed-tools --disallowed-tools --betas --file --mcp-config --tools",
)
SUBCOMMANDS = """accept-program agents attach auth auto-mode config doctor gateway import install kill logs
    mcp plugin plugins purge remote-control respawn rm setup-token stop ultrareview update upgrade"""
NO_JOB = ("-h", "--help", "-v", "--version", "--bg", "--background", "--desktop", "--cloud", "--init-only")
SESSION_OPTIONS = ("-r", "--resume", "-c", "--continue", "--session-id", "--fork-session", "--from-pr")
FORK_POINT = ("--resume-session-at", "--resume-drops-turn")
FORMS = {"text": Form.TEXT, "json": Form.OBJECT}
PARTIAL = "--include-partial-messages"


class ClaudeCommandLine(CommandLine):
    grammar = GRAMMAR
    model_options = ("--model",)

    def headless(self, interactive: bool) -> bool:
        if self.options.has(*NO_JOB):
            return False
        subcommand = set(self.options.positionals[:1]) & set(SUBCOMMANDS.split())
        return self.options.has("-p", "--print") or not (interactive or subcommand)

    @property
    def form(self) -> Form:
        form = FORMS.get(self.options.value("--output-format") or "text", Form.EVENTS)
        return Form.ARRAY if form is Form.OBJECT and self.options.has("--verbose") else form

    @property
    def traits(self) -> Traits:
        streams = self.form is not Form.EVENTS or self.converses or self.options.has(PARTIAL)
        return STREAMING if streams else WHOLE_MESSAGES

    @property
    def converses(self) -> bool:
        return self.options.value("--input-format") == "stream-json"

    @property
    def resumable(self) -> bool:
        elsewhere = self.options.has("--no-session-persistence", "-w", "--worktree")
        return (self.converses or super().resumable) and not elsewhere

    def prompt_in(self, stdin: Iterator[bytes], *, ended: bool) -> str:
        """Of a conversation, the text of its first message."""
        if not self.converses:
            return super().prompt_in(stdin, ended=ended)
        lines = Lines()
        for chunk in chain(stdin, [b"\n"]):
            for event in map(parse_json, lines.add(chunk)):
                if text_at(event, "type") == "user":
                    message = object_at(event, "message")
                    texts = (text_at(block, "text") for block in objects_in(message.get("content")))
                    return text_at(message, "content") or "\n".join(filter(None, texts))
        return ""

    def with_model(self, model: str) -> Self:
        """Claude refuses to fall back from a model to itself."""
        same = self.options.value("--fallback-model") == model
        return (
            type(self)(self.options.without("--fallback-model").words()).with_model(model)
            if same
            else super().with_model(model)
        )

    @property
    def max_turns(self) -> int | None:
        """The responses that it allows for each message."""
        most = self.options.value("--max-turns") or ""
        return int(most) if most.isdecimal() else None

    def within_its_limits(self, spent: float, turns: int) -> list[str]:
        """Each process would get the whole of both. Some always remains, since 0 is no valid limit."""
        options = self.options
        with suppress(ValueError):
            if spent and (budget := options.value("--max-budget-usd")):
                rest = f"{max(float(budget) - spent, 1e-6):.6f}".rstrip("0").rstrip(".")
                options = options.replacing(["--max-budget-usd"], "--max-budget-usd", rest)
        if turns and self.max_turns:
            options = options.replacing(["--max-turns"], "--max-turns", str(max(self.max_turns - turns, 1)))
        return options.words()

    def fresh(self, again: bool) -> list[str]:
        options = self._on_events()
        session = options.value("--session-id")
        if again and session and not options.has("--no-session-persistence"):  # an id starts only once
            options = options.replacing(SESSION_OPTIONS, "--resume", session)
        return options.words()

    def resumed(self, session: str) -> list[str]:
        options = self._on_events().without(*SESSION_OPTIONS, *FORK_POINT, positionals=False)
        return options.plus("--resume", session).words()

    def _on_events(self) -> Options:
        options = self.options if self.options.has("-p", "--print") else self.options.plus("-p")
        if self.form is Form.EVENTS:  # a conversation's lines are sorted anyway, so ours can be left out
            return options.replacing([PARTIAL], PARTIAL) if self.converses else options
        options = options.replacing(["--output-format"], "--output-format", "stream-json")
        return options.replacing(["--verbose"], "--verbose").replacing([PARTIAL], PARTIAL)
