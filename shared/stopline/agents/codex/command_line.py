"""Codex's command line (checked against 0.177.4)."""

from collections.abc import Sequence

from stopline.agents.command_line import CommandLine, Form
from stopline.agents.options import Grammar, Options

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
ONE_IMAGE_GRAMMAR = GRAMMAR._replace(valued=f"{GRAMMAR.valued} {GRAMMAR.variadic}", variadic="")


class CodexCommandLine(CommandLine):
    grammar = GRAMMAR

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__(arguments)
        if self.options.positionals[:1] == ["review"]:  # short for `exec review`, which alone has `--json`
            at = self._subcommand_at(self.options)
            words = [*Options(self.options[:at]).words(), "exec", *Options(self.options[at:]).words()]
            self.options = Options.parse(words, GRAMMAR)
        elif self._subcommand in ("resume", "fork"):
            self.options = Options.parse(arguments, ONE_IMAGE_GRAMMAR)

    @staticmethod
    def _subcommand_at(options: Options) -> int:
        return next(at for at, option in enumerate(options) if not option.name)

    @property
    def prompt(self) -> str | None:
        words = self.options.positionals[1:]
        if self._subcommand in ("resume", "fork", "review"):
            names_a_session = self._subcommand != "review" and not self.options.has("--last")
            words = words[2 if names_a_session else 1 :]
        return words[0] if words and words[0] != "-" else None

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
        unsure = any(option.guessed for option in self.options)
        return self._subcommand == "fork" and len(self.options.positionals) == 3 and not unsure

    @property
    def form(self) -> Form:
        return Form.EVENTS if self.options.has("--json", "--experimental-json") else Form.TEXT

    @property
    def shows_tokens(self) -> bool:
        return not self.options.has("--ephemeral", "--remote", "--cloud")

    @property
    def resumable(self) -> bool:
        prompted = len(self.options.positionals) > 1 or not any(option.guessed for option in self.options)
        return prompted and self._subcommand != "review" and not self.options.has("--ephemeral", "--worktree")

    def fresh(self, again: bool) -> list[str]:
        return self._on_events().words()

    def resumed(self, session: str) -> list[str]:
        options = self._on_events().without("--last", "--all", "-i", "--image")
        at = self._subcommand_at(options)
        own = Options(options[at:]).without(positionals=False)
        # Codex would go back to the directory in which the session began, which `--state` may have left.
        if self._subcommand not in ("resume", "fork") and not options.has(
            "-C", "--cd", "--remote", "--cloud"
        ):
            own = own.plus("-C", ".")
        return [*Options(options[:at]).words(), "exec", *own.words(), "resume", session, "-"]

    def _on_events(self) -> Options:
        return self.options if self.form is Form.EVENTS else self.options.plus("--json")
