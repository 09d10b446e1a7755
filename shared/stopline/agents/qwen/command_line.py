"""Qwen Code's command line (checked against 0.24.4)."""

from contextlib import suppress

from stopline.agents.command_line import STREAMING, WHOLE_MESSAGES, CommandLine, Form
from stopline.agents.options import Grammar, Options
from stopline.durations import parse_duration
from stopline.runs.seam import Traits

GRAMMAR = Grammar(
    switches="""-h --help -v --version -d --debug --bare --safe-mode --insecure --chat-recording -s --sandbox
        -y --yolo --acp --experimental-lsp --restore-ask-user-question -l --list-extensions --openai-logging
        --screen-reader --include-partial-messages -c --continue --fork-session --telemetry
        --telemetry-log-prompts""",
    valued="""-p --prompt -m --model -o --output-format --input-format --approval-mode --session-id
        --auth-type --proxy --system-prompt --append-system-prompt --output-style --sandbox-image --channel
        --mcp-config --openai-logging-dir --openai-api-key --openai-base-url --json-fd --json-file
        --json-schema --input-file --max-session-turns --max-wall-time --max-tool-calls --max-subagent-depth
        --telemetry-target --telemetry-otlp-endpoint --telemetry-otlp-protocol --telemetry-outfile""",
    optional="-r --resume --worktree -i --prompt-interactive",
    variadic="""--fallback-model --allowed-mcp-server-names --allowed-tools -e --extensions --add-dir
        --include-directories --core-tools --exclude-tools --disabled-slash-commands""",
    yargs=True,
)
SUBCOMMANDS = "auth board channel extensions hooks mcp review sandbox serve sessions update"
NO_JOB = "-h --help -v --version -i --prompt-interactive --acp -l --list-extensions"
SESSION_OPTIONS = ("-r", "--resume", "-c", "--continue", "--session-id", "--fork-session")
PROMPT = ("-p", "--prompt")
FORMAT = ("-o", "--output-format")
PARTIAL = "--include-partial-messages"
FORMS = {"text": Form.TEXT, "json": Form.ARRAY}


class QwenCommandLine(CommandLine):
    grammar = GRAMMAR

    def headless(self, interactive: bool) -> bool:
        options = self.options
        if options.has(*NO_JOB.split()) or "".join(options.positionals[:1]) in SUBCOMMANDS.split():
            return False
        if options.value("--input-format") == "stream-json":  # a program holds a conversation with it
            return False
        return bool(self.prompt) or not interactive

    @property
    def form(self) -> Form:
        return FORMS.get(self.options.value(*FORMAT) or "text", Form.EVENTS)

    @property
    def traits(self) -> Traits:
        return WHOLE_MESSAGES if self.form is Form.EVENTS and not self.options.has(PARTIAL) else STREAMING

    @property
    def resumable(self) -> bool:
        options = self.options
        unrecorded = options.without("--chat-recording") != options and not options.has("--chat-recording")
        return (options.has(*PROMPT) or super().resumable) and not (unrecorded or options.has("--worktree"))

    @property
    def prompt(self) -> str | None:
        return self.options.value(*PROMPT) or super().prompt

    def fresh(self, again: bool) -> list[str]:
        # Qwen refuses to start a session under an id that it has already.
        return (self._on_events().without("--session-id") if again else self._on_events()).words()

    def resumed(self, session: str) -> list[str]:
        options = self._on_events().without(*SESSION_OPTIONS, *PROMPT, positionals=False)
        return options.plus("--resume", session).words()

    def with_budgets_less(self, *, turns: int, calls: int, seconds: float) -> list[str]:
        """Qwen starts its own budgets anew in each process, so a later one gets what is left of them."""
        options = self.options
        for name, used, least in (("--max-session-turns", turns, 1), ("--max-tool-calls", calls, 0)):
            if (given := options.value(name) or "").isdecimal() and int(given):
                options = options.replacing([name], name, str(max(int(given) - used, least)))
        with suppress(ValueError, OverflowError):  # there is none, or Qwen will refuse it
            rest = max(round(parse_duration(options.value("--max-wall-time") or "") - seconds), 1)
            options = options.replacing(["--max-wall-time"], "--max-wall-time", str(rest))
        return options.words()

    def _on_events(self) -> Options:
        if self.form is Form.EVENTS:
            return self.options
        return self.options.replacing(FORMAT, "--output-format", "stream-json").plus(PARTIAL)
