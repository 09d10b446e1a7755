"""The command line of `opencode run` (checked against 1.19.5)."""

from stopline.agents.command_line import OPAQUE, CommandLine, Form
from stopline.agents.options import Grammar
from stopline.runs.seam import Traits

GRAMMAR = Grammar(
    switches="""-h --help -v --version --print-logs --pure -c --continue --fork --thinking -i --interactive
        --auto --share --yolo --dangerously-skip-permissions""",
    valued="""--log-level --command -s --session -m --model --agent --format --attach -p --password -u
        --username --dir --port --variant""",
    optional="--title",
    variadic="-f --file",
    yargs=True,
)
UNWATCHED = Traits(inactivity=None)  # on its events, a long tool looks just like a stall


class OpenCodeCommandLine(CommandLine):
    grammar = GRAMMAR

    def headless(self, interactive: bool) -> bool:
        no_job = self.options.has("-h", "--help", "-v", "--version", "-i", "--interactive")
        return self.options.positionals[:1] == ["run"] and not no_job

    @property
    def form(self) -> Form:
        return Form.EVENTS  # whatever it prints passes through

    @property
    def on_events(self) -> bool:
        return self.options.value("--format") == "json"

    @property
    def traits(self) -> Traits:
        return OPAQUE  # the user's own server may go on with a session whose command has ended

    @property
    def prompt(self) -> str | None:
        return " ".join(self.options.positionals[1:]) or None

    def fresh(self, again: bool) -> list[str]:
        return self.options.words()

    def resumed(self, session: str) -> list[str]:
        once = ("-c", "--continue", "-s", "--session", "--fork", "-f", "--file", "--command", "--title")
        return ["run", *self.options.without(*once, positionals=False).plus("--session", session).words()]


class UnattachedCommandLine(OpenCodeCommandLine):
    """For a command that has no server. Its plain output does not show that an answer was cut short."""

    @property
    def form(self) -> Form:
        return Form.EVENTS if super().on_events else Form.TEXT

    @property
    def on_events(self) -> bool:
        return True

    @property
    def traits(self) -> Traits:
        return UNWATCHED

    def fresh(self, again: bool) -> list[str]:
        return self.options.replacing(["--format"], "--format", "json").words()

    def resumed(self, session: str) -> list[str]:
        return OpenCodeCommandLine(self.fresh(again=True)).resumed(session)
