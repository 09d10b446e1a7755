"""Installing and starting the gateways that the relay benchmark compares."""

import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path

import psutil
import trustme

ROOT = Path(__file__).resolve().parents[1]
PEERS = Path(os.environ.get("PEERS") or ROOT / ".tools/peers").absolute()
PORTKEY, LITELLM = "@portkey-ai/gateway@1.15.2", "litellm[proxy]==1.108.22"
COMPILED = ("smg==1.13.0", "vllm-router==0.1.17")
PORTKEY_SERVER = PEERS / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
LITELLM_SERVER = PEERS / "litellm/bin/litellm"
PATH = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(), "/usr/sbin", "/sbin"])
KEY = "sk-dummy-benchmark-0123456789abcdef01234567"
PATHS = {
    "chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
}
PROVIDER = """
import ssl, sys, uvloop
from aiohttp import web
from stopline.simulator import create_app
tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if sys.argv[2:] else None
tls and tls.load_cert_chain(sys.argv[2])
web.run_app(create_app(), host="127.0.0.1", port=int(sys.argv[1]), ssl_context=tls, backlog=8192,
            access_log=None, handler_cancellation=True, loop=uvloop.new_event_loop())
"""
BARE_RELAY = """
import sys, aiohttp, uvloop
from aiohttp import web
async def relay(request):
    url, body = sys.argv[2] + request.path_qs, await request.read()
    async with session.post(url, data=body, headers={"Content-Type": "application/json"}) as answer:
        response = web.StreamResponse(headers={"Content-Type": answer.content_type})
        await response.prepare(request)
        async for chunk in answer.content.iter_any():
            await response.write(chunk)
        return response
async def application():
    global session
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    app = web.Application()
    app.router.add_post("/{path:.*}", relay)
    return app
web.run_app(application(), host="127.0.0.1", port=int(sys.argv[1]), backlog=4096, access_log=None,
            handler_cancellation=True, loop=uvloop.new_event_loop())
"""
NGINX = """
daemon off; master_process off; pid nginx.pid; events { worker_connections 12000; }
http {
    access_log off; client_max_body_size 64m; client_body_buffer_size 1m; client_body_temp_path temp;
    proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    upstream http { server 127.0.0.1:%(http)d; keepalive 64; }
    upstream https { server 127.0.0.1:%(https)d; keepalive 64; }
    server {
        listen 127.0.0.1:%(port)d backlog=4096;
        location /http/ { proxy_pass http://http/; }
        location /https/ { proxy_pass https://https/; }
    }
}
"""


def install_peers():
    if not PORTKEY_SERVER.exists():
        (folder := PEERS / "portkey").mkdir(parents=True, exist_ok=True)
        # With 1.14.2 of this, Portkey answers every stream with a 500.
        (folder / "package.json").write_text(json.dumps({"overrides": {"@hono/node-server": "1.13.8"}}))
        subprocess.run(
            ["npm", "install", "--ignore-scripts", PORTKEY], cwd=folder, stdout=sys.stderr, check=True
        )
    for program, packages in ((LITELLM_SERVER, [LITELLM]), (PEERS / "rust/bin/smg", COMPILED)):
        if not program.exists():
            venv.create(program.parents[1], with_pip=True, clear=True)
            subprocess.run(
                [program.with_name("pip"), "install", "-q", *packages], stdout=sys.stderr, check=True
            )


def run_isolated(function, *arguments, peers=True):
    """Call `module.function` in a network namespace that has loopback alone, so no peer can reach out."""
    if peers:
        install_peers()
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    code = f"import sys, {function.rpartition('.')[0]}; {function}(*sys.argv[1:])"
    sys.stdout.flush()
    environment = {"PATH": PATH, "PYTHONUTF8": "1", "PEERS": str(PEERS)}
    subprocess.run([*unshare, sys.executable, "-c", code, *arguments], cwd=ROOT, env=environment, check=True)


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """A process on a port of its own. As it is, it stands for calling the provider directly."""

    def __init__(self, lab):
        self.lab = lab
        self.port = unused_port()
        self.origin = f"http://127.0.0.1:{self.port}"

    def start(self, *command, **environment):
        folder = self.lab.folder
        program = shutil.which(command[0], path=PATH) or sys.exit(f"{command[0]} is not installed")
        environment = {
            "PATH": PATH,
            "HOME": str(folder),
            "SSL_CERT_FILE": str(folder / "ca.pem"),
            **environment,
        }
        log = folder / f"{self.port}.log"
        with log.open("wb") as output:
            started = subprocess.Popen(
                [program, *map(str, command[1:])],
                env=environment,
                cwd=folder,
                stdout=output,
                stderr=output,
                start_new_session=True,  # the compiled gateways signal their whole group
            )
        self.process = psutil.Process(started.pid)
        self.lab.callback(started.wait)
        self.lab.callback(self.stop)
        while True:
            assert started.poll() is None, log.read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.1)

    def stop(self):
        with suppress(psutil.NoSuchProcess):
            for process in self._family():
                process.kill()

    def usage(self):
        """CPU seconds and resident megabytes, children included."""
        family = self._family()
        # As clock_getcpuclockid() makes a process's CPU clock. psutil's times move in steps of 10 ms.
        seconds = sum(time.clock_gettime(~one.pid << 3 | 2) for one in family)
        return seconds, sum(one.memory_info().rss for one in family) / 2**20

    def _family(self):
        return [self.process, *self.process.children(recursive=True)]

    def carries(self, load):
        return True

    def route(self, scheme, scenario, wire):
        """The URL, headers and model that reach a scenario of the provider."""
        return self.lab.base(scheme, scenario) + PATHS[wire], {}, "m"


class Nginx(Server):
    def launch(self, _):
        (self.lab.folder / "nginx.conf").write_text(NGINX % {"port": self.port, **self.lab.ports})
        return self.start("nginx", "-e", "stderr", "-p", self.lab.folder, "-c", "nginx.conf")

    def route(self, scheme, scenario, wire):
        return f"{self.origin}/{scheme}/s/{scenario}/bench{PATHS[wire]}", {}, "m"


class BareAiohttp(Server):
    """It reads, checks and counts nothing, so it shows what the relay's HTTP library costs."""

    def launch(self, _):
        return self.start(sys.executable, "-c", BARE_RELAY, self.port, self.lab.direct.origin)

    def carries(self, load):
        return load.scheme == "http"

    def route(self, scheme, scenario, wire):
        return f"{self.origin}/s/{scenario}/bench{PATHS[wire]}", {}, "m"


class Stopline(Server):
    """As it ships, with the dearer kind of access: a token that buys a stored key."""

    def launch(self, _):
        return self.serve(
            "".join(
                f'[upstreams.{scheme}]\nurl = "{scheme}://127.0.0.1:{port}"\napi_key_env = "STORED_KEY"\n'
                for scheme, port in self.lab.ports.items()
            )
        )

    def serve(self, config, **environment):
        (self.lab.folder / "stopline.toml").write_text(config)
        command = ["stopline-gateway", "serve", "--config", "stopline.toml", "--port", self.port]
        command += ["--database", f"sqlite:///{self.port}.db"]
        return self.start(*command, STOPLINE_RELAY_TOKEN=KEY, STORED_KEY="dummy", **environment)

    def route(self, scheme, scenario, wire):
        return f"{self.origin}/relay/{scheme}/s/{scenario}/bench{PATHS[wire]}", {}, "m"


class Portkey(Server):
    def launch(self, _):
        trust = str(self.lab.folder / "ca.pem")
        return self.start(
            "node", PORTKEY_SERVER, f"--port={self.port}", "--headless", NODE_EXTRA_CA_CERTS=trust
        )

    def route(self, scheme, scenario, wire):
        provider = {"messages": "anthropic", "gemini": "google"}.get(wire, "openai")
        headers = {
            "x-portkey-provider": provider,
            "x-portkey-custom-host": self.lab.base(scheme, scenario) + "/v1",
        }
        return self.origin + PATHS[wire].replace("/v1beta", "/v1"), headers, "m"


class LiteLLM(Server):
    """On its chat route, the one that its users mostly call."""

    def launch(self, scenarios):
        pairs = product(self.lab.ports, scenarios)
        return self.serve(
            {f"{scheme}-{scenario}": self.lab.base(scheme, scenario) for scheme, scenario in pairs}
        )

    def serve(self, deployments, **settings):
        shared = {"model": "openai/gpt-4o", "api_key": "dummy"}
        models = [
            {"model_name": name, "litellm_params": shared | {"api_base": f"{url}/v1"}}
            for name, url in deployments.items()
        ]
        (self.lab.folder / "litellm.yaml").write_text(json.dumps({"model_list": models, **settings}))
        command = [LITELLM_SERVER, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", self.port]
        return self.start(
            *command, LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_TELEMETRY="False", LITELLM_MASTER_KEY=KEY
        )

    def carries(self, load):
        return load.wire == "chat" and load.streams <= 500  # more would take many minutes

    def route(self, scheme, scenario, wire):
        return self.origin + PATHS[wire], {}, f"{scheme}-{scenario}"


class Compiled(Server):
    """These take no path from the caller, so each scenario gets a process when it is first asked for."""

    def launch(self, _):
        self._by_scenario = {}
        return self

    def carries(self, load):
        return (load.wire, load.scheme) == ("chat", "http")

    def route(self, scheme, scenario, wire):
        if scenario not in self._by_scenario:
            server = self._by_scenario[scenario] = Server(self.lab)
            program, *options = self.command.split()
            options += ["--worker-urls", self.lab.base(scheme, scenario), "--log-level", "error"]
            options += ["--host", "127.0.0.1", "--port", server.port]
            options += ["--prometheus-host", "127.0.0.1", "--prometheus-port", unused_port()]
            server.start(PEERS / "rust/bin" / program, *options)
            time.sleep(2)  # it listens before it has registered its worker
        self.process = self._by_scenario[scenario].process
        return self._by_scenario[scenario].origin + PATHS[wire], {}, "m"

    def stop(self):
        for server in self._by_scenario.values():
            server.stop()


class Smg(Compiled):
    command = "smg launch --backend openai --disable-health-check --history-backend none"


class VllmRouter(Compiled):
    command = "vllm-router --policy round_robin"


GATEWAYS = {
    "nginx": Nginx,
    "bare aiohttp": BareAiohttp,
    "stopline": Stopline,
    "SMG": Smg,
    "vllm-router": VllmRouter,
    "Portkey": Portkey,
    "LiteLLM": LiteLLM,
}


class Lab(ExitStack):
    """The simulator on HTTP and on HTTPS. Every process started in the lab ends with it."""

    def __init__(self):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "the peers must not reach a network"
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65536), hard))
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def start_providers(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
            self.folder / "tls.pem"
        )
        self.direct, secure = Server(self), Server(self)
        self.direct.start(sys.executable, "-c", PROVIDER, self.direct.port)
        secure.start(sys.executable, "-c", PROVIDER, secure.port, "tls.pem")
        self.ports = {"http": self.direct.port, "https": secure.port}

    def base(self, scheme, scenario):
        return f"{scheme}://127.0.0.1:{self.ports[scheme]}/s/{scenario}/bench"
