"""Codex: `codex exec`, on its `--json` events (checked against 0.177.4)."""

from collections.abc import Iterable
from itertools import chain

from stopline.dialects.command import WHOLE_MESSAGES, CommandLine, Dialect, Event, Form, Printout, pieces
from stopline.dialects.options import Grammar, Options
from stopline.json_values import object_at, text_at
from stopline.patterns import compiled
from stopline.runs import observations as seen

GRAMMAR = Grammar(
    switches="""-h --help -V --version --json --experimental-json --oss --cloud --strict-config --worktree
        --approve-for-me --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust --yolo
        --full-auto --search --no-alt-screen --no-daemon --skip-git-repo-check --trust --ephemeral --last
        --ignore-user-config --ignore-rules --all --uncommitted""",
    valued="""-c --config --enable --disable --env --remote --remote-auth-token-env -m --model -p --profile
        --local-provider -s --sandbox -C --cd --add-dir -a --ask-for-approval --thread-source --color
        --cyber-access-program --output-schema -o --output-last-message --base --commit --title""",
    variadic="-i --image",
)
NOT_TOOLS = ("agent_message", "reasoning", "plan", "todo_list", "error")  # an unknown item may be a tool
NOTICE = r"(?s)Reconnecting\.\.\. [^(]{0,40}(?:\((.*)\))?"
# Anchored, because the provider's own words follow.
STATUS = r"(?:unexpected status|exceeded retry limit, last status:) ([45]\d\d)\b"
# A proxy may refuse a WebSocket with any status, and Codex then goes on to HTTP.
HANDSHAKE = r", url: wss?://"
OPENAIS_401 = (
    r"(?s)unexpected status 401\b.*, url: wss://(?:api\.openai|chatgpt)\.com/"  # holds over HTTP too
)


class CodexLine(CommandLine):
    grammar = GRAMMAR

    @property
    def _subcommand(self) -> str:
        return "".join(self.options.positionals[1:2])

    @property
    def settings(self) -> list[str]:
        return self.options.values("-c", "--config")

    def with_setting(self, setting: str) -> list[str]:
        """Beside the last `-c`: those after a subcommand hide those before it."""
        named = [at for at, option in enumerate(self.options) if option.name in ("-c", "--config")]
        if not named:
            return self.options.plus("-c", setting).words()
        at = named[-1] + 1
        return [*Options(self.options[:at]).words(), "-c", setting, *Options(self.options[at:]).words()]

    def headless(self, interactive: bool) -> bool:
        asks = self.options.has("-h", "--help", "-V", "--version") or self._subcommand == "help"
        return self.options.positionals[:1] in (["exec"], ["e"]) and not asks and not self._only_forks

    @property
    def _only_forks(self) -> bool:
        """`fork ID` takes no turn. It reads a prompt from stdin only when given `-`."""
        unsure = self.options.has("-i", "--image") or any(option.guessed for option in self.options)
        return self._subcommand == "fork" and len(self.options.positionals) == 3 and not unsure

    @property
    def form(self) -> Form:
        return Form.EVENTS if self.options.has("--json", "--experimental-json") else Form.TEXT

    @property
    def resumable(self) -> bool:
        prompted = len(self.options.positionals) > 1 or not any(option.guessed for option in self.options)
        return prompted and self._subcommand != "review" and not self.options.has("--ephemeral", "--worktree")

    def fresh(self, again: bool) -> list[str]:
        return self._on_events().words()

    def resumed(self, session: str, prompt: str) -> list[str]:
        options = self._on_events().without("--last", "--all", "-i", "--image")
        at = next(at for at, option in enumerate(options) if not option.name)
        own = Options(options[at:]).without(positionals=False)
        return [*Options(options[:at]).words(), "exec", *own.words(), "resume", session, prompt]

    def _on_events(self) -> Options:
        return self.options if self.form is Form.EVENTS else self.options.plus("--json")


class CodexDialect(Dialect):
    event_sign = r'\{ ?"type": ?"(?:thread|turn|item)\.'
    plain_sign = r"OpenAI Codex v\d|■ unexpected status "
    error_line = r"■ (?P<message>unexpected status (?P<status>[45]\d\d)\b.*)"
    remark_signs = (b"ERROR",)

    def __init__(self, observe: seen.Observe, printout: Printout, form: Form = Form.EVENTS) -> None:
        super().__init__(observe, printout, form)
        self._answer = ""
        self._finished = False
        self._tools: set[str] = set()
        self._error = ""  # the last one that it did not say it would retry

    def opens(self, event: Event) -> bool:
        return event.get("type") in ("thread.started", "turn.started", "turn.completed", "turn.failed")

    def event(self, event: Event, line: Iterable[bytes]) -> None:
        self.traits = WHOLE_MESSAGES
        match event.get("type"):
            case "item.started" | "item.updated" | "item.completed" as stage:
                self._item(object_at(event, "item"), done=stage == "item.completed")
            case "thread.started" if thread := text_at(event, "thread_id"):
                self.say(seen.SessionKnown(thread))
            case "error":
                self._trouble(text_at(event, "message"))
            case "turn.completed":
                self._finished = True
                self.finish(self._answer)
            case "turn.failed":
                self._finished = False
                if message := text_at(event.get("error"), "message") or self._error:
                    self.say(_report(message))
                self.say(seen.TurnFailed("Codex ended its turn on an error"))

    def minds(self, lines: bytes) -> bool:
        return bool(self._error) or super().minds(lines)

    def remark(self, line: str) -> None:
        """Without `--json`, stderr is a transcript, in which `codex` heads each thing the model says."""
        if line.startswith("ERROR: ") and not line.startswith("ERROR: Reconnecting"):
            self._error = line.removeprefix("ERROR: ")
        elif line in ("codex", "exec"):
            self._error = ""

    def end(self, code: int | None) -> None:
        if not self._finished:
            self.printout.drop_held()

    def plain_failure(self, output: str, code: int | None) -> seen.FailureReported | None:
        if self._error and code != 0:
            return _report(self._error)
        return super().plain_failure(output, code)

    def _item(self, item: Event, done: bool) -> None:
        kind, name = item.get("type"), text_at(item, "id")
        if kind not in NOT_TOOLS:
            # We cannot see a subagent's progress, so waiting for one counts as any other tool.
            if name not in self._tools:
                self._tools.add(name)
                self.say(seen.ToolStarted(name))
            if done:
                self._tools.remove(name)
                self.say(seen.ToolEnded(name))
        elif kind == "agent_message" and done:
            if text := text_at(item, "text"):
                self.progress(f"\n\n{text}" if self._answer else text)
                self._answer = text
            if self.form is Form.TEXT:  # it prints its last message, even an empty one
                self.printout.drop_held()
                for piece in chain(pieces(text), [b"\n"]):
                    self.printout.hold(piece)
        elif kind != "error":  # such an item is a remark on the config, not a failure
            self.progress()

    def _trouble(self, message: str) -> None:
        if notice := compiled(NOTICE).fullmatch(message):
            reason = notice[1] or message
            payload = {"type": "retry", "message": reason}
            falls_back = compiled(HANDSHAKE).search(reason) and not compiled(OPENAIS_401).match(reason)
            status = None if falls_back else _status(reason)
            self.say(seen.FailureReported(payload, seen.Source.RETRY_NOTICE, status))
        elif message:  # only `turn.failed` is final
            self._error = message
            self.say(_report(message)._replace(source=seen.Source.WARNING))


def _status(message: str) -> int | None:
    found = compiled(STATUS).match(message)
    return int(found[1]) if found else None


def _report(message: str) -> seen.FailureReported:
    return seen.FailureReported({"message": message}, status=_status(message))


LINE, DIALECT = CodexLine, CodexDialect
