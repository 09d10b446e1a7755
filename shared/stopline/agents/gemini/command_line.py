"""Gemini CLI's command line (checked against 0.72.0)."""

from stopline.agents.command_line import STREAMING, CommandLine, Form
from stopline.agents.options import Grammar, Options
from stopline.runs.seam import Traits

GRAMMAR = Grammar(
    switches="""-h --help -v --version -d --debug -s --sandbox -y --yolo --skip-trust --acp --screen-reader
        --experimental-acp -l --list-extensions --list-models --list-sessions --raw-output
        --accept-raw-output-risk""",
    valued="""-p --prompt -m --model -o --output-format --approval-mode --session-id --session-file
        --record-responses --fake-responses --fake-responses-non-strict""",
    optional="""-r --resume -w --worktree -i --prompt-interactive --delete-session -e --extensions --policy
        --admin-policy --allowed-mcp-server-names --allowed-tools --include-directories""",
    yargs=True,
)
SUBCOMMANDS = ("mcp", "extensions", "extension", "skills", "skill", "hooks", "hook", "gemma", "models")
NO_JOB = """-h --help -v --version -i --prompt-interactive --acp --experimental-acp -l --list-extensions
    --list-models --list-sessions --delete-session"""
SESSION_OPTIONS = ("-r", "--resume", "--session-id", "--session-file")
FORMAT = ("-o", "--output-format")
RECORD = "--record-responses"
FORMS = {"text": Form.TEXT, "json": Form.OBJECT}


class GeminiCommandLine(CommandLine):
    grammar = GRAMMAR

    def headless(self, interactive: bool) -> bool:
        if self.options.has(*NO_JOB.split()) or "".join(self.options.positionals[:1]) in SUBCOMMANDS:
            return False
        return self.options.has("-p", "--prompt") or not interactive

    @property
    def form(self) -> Form:
        return FORMS.get(self.options.value(*FORMAT) or "text", Form.EVENTS)

    @property
    def traits(self) -> Traits:
        return STREAMING

    @property
    def resumable(self) -> bool:
        prompted = self.options.has("-p", "--prompt") or super().resumable
        return prompted and not self.options.has("-w", "--worktree")

    @property
    def prompt(self) -> str | None:
        return self.options.value("-p", "--prompt") or super().prompt

    def fresh(self, again: bool) -> list[str]:
        # The id of a session whose first request failed can be neither resumed nor started again.
        return (self._on_events().without("--session-id") if again else self._on_events()).words()

    def resumed(self, session: str) -> list[str]:
        options = self._on_events().without(*SESSION_OPTIONS, "-p", "--prompt", positionals=False)
        return options.plus("--resume", session).words()

    def _on_events(self) -> Options:
        if self.form is Form.EVENTS:
            return self.options
        return self.options.replacing(FORMAT, "--output-format", "stream-json")
