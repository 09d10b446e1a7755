"""The config file, `check`, and what the command loads."""

import math
import re
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from stopline_gateway.access.credentials import agent_environments
from stopline_gateway.cli import main
from stopline_gateway.config.file import load_config
from stopline_gateway.errors import StartupError
from tests.support.gateway import Gateway
from tests.support.programs import ROOT, free_port

CLEAN = """retention = "30d"

[agents.review]
opencode = "http://127.0.0.1:4096"
model = "anthropic/claude-sonnet-5-5"
inactivity = "1h30m"

[agents.fix]
command = ["claude", "-p"]
directory = "repo"
deadline = "none"

[upstreams.backup]
url = "https://llm.example.com"
api_key_env = "BACKUP_KEY"
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        path = tmp_path / "stopline.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path, **flags)

    return load


def test_a_config_is_read_with_directories_beside_it_and_flags_over_it(load, tmp_path):
    config = load("port = 1\nhost = 'localhost'\n" + CLEAN, port=2, host=None)
    assert (config.host, config.port, config.retention) == ("localhost", 2, 30 * 86400)
    assert config.agents["review"].limits[:3] == (None, 5400, None)
    assert (config.agents["fix"].directory, config.agents["fix"].deadline) == (
        str(tmp_path / "repo"),
        math.inf,
    )


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n").rstrip(),
        CLEAN.replace("30d", "30D").replace("1h30m", " 1H 30M ").replace("none", "None"),
        CLEAN.replace('"1h30m"', "5400").replace(":4096", ":4096/").replace("http:", "HTTP:"),
    ],
    ids=["bom", "crlf", "blanks", "case", "spelling"],
)
def test_a_config_as_people_save_it_means_the_same(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "is not UTF-8"),
        ("port = = 1", "not valid TOML: Invalid value (at line 1"),
        ("retension = '1d'", "unknown key 'retension' (did you mean 'retention'?)"),
        ("retention = 'soon'", "retention: 'soon' is not a duration"),
        ("retention = 30", "retention: 30 is ambiguous"),
        ("retention = '6M'", "retention: '6M' is ambiguous"),
        ("[agents.a]\ncommand = ['x']\nretention = '1d'", "retention is under [agents.a]: move it above"),
        ("allowed_hosts = 'a.example'", "allowed_hosts: should be a list"),
        ("allowed_hosts = ['https://a.example']", "with no scheme"),
        ("[agents.a]\ncommand = ['x']\ndirectory = '~no-such-user/x'", "nobody's home"),
        ("limits = 3", "limits: should be a table"),
        ("[limits]\nruns = 0", "limits.runs: Input should be greater than or equal to 1"),
        ("[agents.a]\nCommand = ['x']", "agents.a: unknown key 'Command' (did you mean 'command'?)"),
        ("[agents.a]\ncommand = 'claude -p'", "agents.a.command: should be a list"),
        ("[agents.a]\ncommand = ['x']\nfallback = ['a']", "agents.a.fallback: there is no 'a'"),
        ("[agents.a]\ncommand = ['x']\nfallback_env = 'KEY=sk-hunter2'", "and not its value"),
        ("[agents.a]\ncommand = ['x']\nverify = 'true && false'", "no shell runs this command"),
        ("[callers.a]\ntoken_env = 'A'\nagents = ['b']", "callers.a.agents: there is no 'b'"),
        ("[callers.a]\nagents = []", "callers.a: needs either token_env"),
        ("[agents.a]\nattempts = 2", "agents.a: needs either opencode"),
        ("[agents.a]\ncommand = ['x']\nmodel = 'a/b'", "model is only for an opencode agent"),
        ("[agents.a]\nopencode = 'localhost:4096'", "agents.a.opencode: should be a URL"),
        ("[agents.a]\nopencode = 'http://me:hunter2@h'", "without a password"),
        ("[agents.a]\nopencode = 'http://me:hunter2'", "agents.a.opencode: "),
        ("[agents.'a b']\ncommand = ['x']", "agents.a b: a name is at most 64"),
        ("[upstreams.a]\nurl = 'http://h'\napi_key_env = 'sk-hunter2'", "not its value"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_mistake_is_named_without_repeating_a_secret(load, content, cause):
    with pytest.raises(StartupError) as refusal:
        load(content)
    assert cause in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_stored_key_reaches_an_agent_only_when_it_is_passed(load):
    config = load(CLEAN + "[agents.trusted]\ncommand = ['x']\npass_env = ['BACKUP_KEY']")
    ours = {"BACKUP_KEY": "k", "STOPLINE_DATABASE": "d", "PGPASSWORD": "p", "LANG": "C"}
    assert agent_environments(config, ours)["fix"] == {"LANG": "C"}
    assert agent_environments(config, ours)["trusted"] == {"LANG": "C", "BACKUP_KEY": "k"}


def test_the_gateways_secrets_reach_no_agent_under_another_name(load):
    url = "postgresql://me:hunter2@db/journal"
    config = load(CLEAN, database=url)
    ours = {"STOPLINE_TOKEN": "t", "COPY": "t\n", "DATABASE_URL": url, "STOPLINE_RELAY_TOKEN": "r"}
    given = {"ANTHROPIC_API_KEY": "r"}
    assert agent_environments(config, ours | given)["fix"] == given


@pytest.mark.parametrize(("written", "seconds"), [("0", 0), ("'0s'", 0), ("'none'", math.inf), ("10", 10)])
def test_the_drain_can_be_skipped(load, written, seconds):
    assert load(f"drain = {written}").drain == seconds


@pytest.mark.parametrize("page", ["gateway", "configuration", "security"])
def test_the_configs_in_the_docs_are_valid(load, page):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert [load(example) for example in examples]


def test_check_tries_each_agent_and_changes_nothing(tmp_path, standin):
    (tmp_path / "good.toml").write_text(
        f"[agents.up]\nopencode = '{standin.url}'\n[agents.echo]\ncommand = ['cat']"
    )
    (tmp_path / "bad.toml").write_text(
        f"[agents.down]\nopencode = 'http://127.0.0.1:{free_port()}'\n[agents.gone]\ncommand = ['no-such']"
    )

    def check(config, database):
        ended = CliRunner().invoke(
            main, ["check", "--config", str(tmp_path / config), "--database", database]
        )
        assert "hunter2" not in ended.output
        return ended.exit_code, re.findall(r"^FAILED +([\w ]+):", ended.output, re.MULTILINE)

    assert check("good.toml", f"sqlite:///{tmp_path}/new/journal.db") == (0, [])
    assert not (tmp_path / "new").exists()
    down = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/journal"
    assert check("bad.toml", down) == (1, ["database", "agent down", "agent gone"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "database", "cause"),
    [
        ("[agents.a]\nopencode = 'http://127.0.0.1:1'\nmodel = 'sonnet'", None, "agents.a: 'sonnet' is not"),
        ("[upstreams.a]\nurl = 'http://127.0.0.1:1'\napi_key_env = 'UNSET_KEY'", None, "UNSET_KEY"),
        ("", "mysql://me:hunter2@127.0.0.1/x", "sqlite:///PATH"),
        ("", "postgresql://me:hunter2%zz@127.0.0.1/x", "malformed"),
        ("# not a database " * 20, "sqlite:///stopline.toml", "not a database"),
        ("", "sqlite:///~no-such-user/journal.db", "nobody's home"),
        ("", None, "Address already in use"),
    ],
    ids=["model", "key", "scheme", "url", "file", "home", "port"],
)
def test_a_gateway_that_cannot_start_says_why_in_a_line(tmp_path, config, database, cause):
    gateway = Gateway(tmp_path, config, database=database)
    with socket.create_server(("127.0.0.1", gateway.port)):
        gateway.launch()
        assert gateway.process.wait(60) == 1
    (line,) = gateway.log().splitlines()
    assert cause in line
    assert "hunter2" not in line


def test_help_loads_no_heavy_library():
    heavy = "{'aiohttp', 'httpx', 'pydantic', 'sqlalchemy'}"
    script = f"import sys, stopline_gateway.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.slow
def test_a_bare_gateway_on_a_current_journal_loads_only_what_it_uses(tmp_path):
    with Gateway(tmp_path) as gateway:
        gateway.stop()
        gateway.environment["PYTHONPROFILEIMPORTTIME"] = "1"
        gateway.start().report()
    loaded = set(re.findall(r"\| +(\w+)$", gateway.log(), re.MULTILINE))
    assert loaded & {"aiohttp", "alembic", "cryptography", "httpx", "psycopg"} == {"aiohttp"}
