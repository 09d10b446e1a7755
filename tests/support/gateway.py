"""The real `stopline-gateway serve`, as a subprocess with a scratch home."""

import json
import signal
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx

from tests.support.programs import PATH, eventually, free_port, program

TOKEN = "admin-5c1f0e7a9b3d4c26"
READ_TOKEN = "read-8e2a6d4f1c7b9035"
REPORT_TOKEN = "report-3b9d7f5a2e6c8140"
RELAY_TOKEN = "relay-7a4c2e8b6d0f1953"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def record(**fields):
    """A finished run of the action, as it would be reported."""
    now = datetime.now(UTC).isoformat()
    return {
        "contract": "1.0.0",
        "id": f"run_{uuid.uuid4().hex}",
        "surface": "action",
        "agent": "claude",
        "state": "failed" if fields.get("failure") else "succeeded",
        "ended_by": "agent",
        "created_at": now,
        "started_at": now,
        "ended_at": now,
        "attempts": [{"number": 1, "started_at": now, "ended_at": now, "failure": fields.get("failure")}],
    } | fields


def failure(label="provider-auth", kind="auth", **fields):
    verdict = {"evidence": "structured", "stop": True, "retryable": False, "retry_after": None}
    return {"label": label, "kind": kind, "detail": "the key was refused"} | verdict | fields


def events_in(lines):
    """The events of an SSE stream's lines, each with its id."""
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        else:
            if "data" in fields:
                yield json.loads(fields["data"]) | {"id": int(fields["id"])}
            fields = {}


def lines_of(response):
    """Not `iter_lines`, which also splits at Unicode's line separators."""
    held = ""
    for text in response.iter_text():
        *lines, held = (held + text).split("\n")
        yield from lines


class Gateway:
    def __init__(self, folder, config="", env=None, database=None):
        """A value of `None` in `env` unsets that variable."""
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config = self.folder / "stopline.toml"
        self.config.write_text(config)
        self.database = database or f"sqlite:///{self.folder / 'journal.db'}"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        environment = {
            "PATH": PATH,
            "HOME": str(self.folder),
            "STOPLINE_TOKEN": TOKEN,
            "STOPLINE_READ_TOKEN": READ_TOKEN,
            "STOPLINE_REPORT_TOKEN": REPORT_TOKEN,
            "STOPLINE_RELAY_TOKEN": RELAY_TOKEN,
        } | (env or {})
        self.environment = {name: value for name, value in environment.items() if value is not None}
        admin = bearer(self.environment.get("STOPLINE_TOKEN", TOKEN))
        self.client = httpx.Client(
            base_url=self.url, headers=admin, timeout=120, trust_env=False, verify=False
        )
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.client.close()
        if self.process.poll() is None:
            self.process.terminate()
            self.process.send_signal(signal.SIGINT)  # a second signal skips the drain
            self.process.send_signal(signal.SIGCONT)
            try:
                self.process.wait(30)
            finally:
                self.process.kill()

    @property
    def pid(self):
        return self.process.pid

    def command(self, subcommand="serve"):
        port = ["--port", str(self.port)] if subcommand == "serve" else []
        return [
            program("stopline-gateway"),
            subcommand,
            "--config",
            self.config,
            "--database",
            self.database,
            *port,
        ]

    def launch(self, stdin=subprocess.DEVNULL):
        """Start it without waiting."""
        with (self.folder / "gateway.log").open("ab") as log, (self.folder / "gateway.out").open("wb") as out:
            self.process = subprocess.Popen(
                self.command(),
                env=self.environment,
                cwd=self.folder,
                stdin=stdin,
                stdout=out,
                stderr=log,
            )

    def start(self):
        if self.process is None or self.process.poll() is not None:
            self.launch()

        def listening():
            assert self.process.poll() is None, self.log()
            return "listening" in self.output()

        eventually(listening)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(90)

    def output(self):
        return (self.folder / "gateway.out").read_text()

    def log(self):
        return (self.folder / "gateway.log").read_text()

    def get(self, path, **query):
        response = self.client.get(path, params=query or None)
        assert response.status_code == 200, response.text
        return response.json()

    def submit(self, agent, prompt="hello", **fields):
        response = self.client.post("/v1/runs", json={"agent": agent, "prompt": prompt} | fields)
        assert response.status_code == 202, response.text
        return response.json()

    def run(self, agent, prompt="hello"):
        response = self.client.post("/v1/runs?wait=true", json={"agent": agent, "prompt": prompt})
        assert response.status_code in (200, 409, 502, 504), response.text
        return response.json()

    def report(self, **fields):
        reported = record(**fields)
        response = self.client.put(f"/v1/runs/{reported['id']}", json=reported)
        assert response.status_code == 201, response.text
        return reported

    def post(self, path, body=None, expect=200):
        response = self.client.post(path, json=body)
        assert response.status_code == expect, response.text
        return response.json()

    def agent(self, name):
        return next(agent for agent in self.get("/v1/agents")["agents"] if agent["name"] == name)

    def record(self, run):
        return self.get(f"/v1/runs/{run}")

    def ended(self, run):
        eventually(lambda: self.record(run)["ended_at"])
        return self.record(run)

    def events(self, run):
        with self.client.stream("GET", f"/v1/runs/{run}/events") as response:
            assert response.status_code == 200, response.read()
            return list(events_in(lines_of(response)))

    @contextmanager
    def following(self, path="/v1/events", after=None, **query):
        """The events of an open stream, as an iterator."""
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        with self.client.stream("GET", path, headers=headers, params=query or None) as response:
            assert response.status_code == 200, response.read()
            yield events_in(lines_of(response))

    def history(self):
        """Every event so far, and the end of one reported run that marks the end."""
        mark = self.report()["id"]
        with self.following(after=0) as events:
            return until_end_of(mark, events)


def until_end_of(run, events):
    seen = []
    for event in events:
        seen.append(event)
        if event["type"] == "run.ended" and event["run"] == run:
            return seen
    raise AssertionError(f"the stream closed before {run} ended")


def command_config(name, job):
    """The table of an agent that runs `job`, which `tests.support.agents.launch` gave."""
    env = ", ".join(f"{variable} = {json.dumps(value)}" for variable, value in job.env.items())
    return f'[agents.{name}]\ncommand = {json.dumps(job.argv)}\ndirectory = "{job.cwd}"\nenv = {{ {env} }}\n'


def agents_config(opencode_url):
    """An OpenCode agent, and commands that echo, fail, hang, time out and show their environment."""
    return f"""
[agents.opencode]
opencode = "{opencode_url}"
model = "mock/model"
[agents.echo]
command = ["cat"]
[agents.fails]
command = ["sh", "-c", "cat >&2; exit 9"]
[agents.hangs]
command = ["sh", "-c", "cat; exec sleep 600"]
[agents.late]
command = ["sleep", "600"]
deadline = "100ms"
[agents.env]
command = ["env"]
env = {{ COLOUR = "green" }}
[agents.missing]
command = ["no-such-program"]
"""


class Subscriber(threading.Thread):
    """Follows /v1/events from its start as an EventSource would, resuming whenever it is cut off."""

    def __init__(self, url):
        super().__init__(daemon=True)
        self.events = []
        self.connections = 0
        self._client = httpx.Client(base_url=url, headers=bearer(READ_TOKEN), timeout=60, trust_env=False)
        self._done = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._done = True

    def run(self):
        while not self._done:
            resume = {"Last-Event-ID": str(self.events[-1]["id"] if self.events else 0)}
            with (
                suppress(httpx.HTTPError),
                self._client.stream("GET", "/v1/events", headers=resume) as response,
            ):
                self.connections += response.status_code == 200
                for event in events_in(lines_of(response)):
                    self.events.append(event)
            time.sleep(0.05)
        self._client.close()

    def final_records(self):
        return {e["run"]: e["record"] for e in list(self.events) if e["type"] == "run.ended"}
