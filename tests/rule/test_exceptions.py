"""Exceptions as the real libraries raise them, against a server of our own."""

import asyncio
import socket
import subprocess
import sys
import urllib.request

import aiohttp
import httpx
import pytest
from aiohttp import web

from tests.rule.verdicts import brief, judge
from tests.support.payloads import FIXTURES

BODIES = [fixture for fixture in FIXTURES if fixture.is_provider_body and fixture.status >= 400]
QUESTION = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "Hello"}]}


def ask_openai(url):
    import openai

    with openai.OpenAI(
        base_url=url, api_key="dummy", max_retries=0, http_client=openai.DefaultHttpxClient(verify=False)
    ) as client:
        client.chat.completions.create(**QUESTION)


def ask_anthropic(url):
    import anthropic

    with anthropic.Anthropic(
        base_url=url, api_key="dummy", max_retries=0, http_client=anthropic.DefaultHttpxClient(verify=False)
    ) as client:
        client.messages.create(**QUESTION)


def ask_gemini(url):
    from google import genai

    with genai.Client(api_key="dummy", http_options={"base_url": url}) as client:
        client.models.generate_content(model="m", contents="Hello")


def ask_httpx(url):
    httpx.post(url, verify=False).raise_for_status()


CLIENTS = [pytest.param(ask, marks=pytest.mark.slow) for ask in (ask_openai, ask_anthropic, ask_gemini)] + [
    ask_httpx
]


@pytest.fixture
async def provider(aiohttp_server):
    async def fail(request):
        fixture = next(each for each in BODIES if each.name == request.match_info["name"])
        respond = web.Response if isinstance(fixture.stored, str) else web.json_response
        body = {"text" if isinstance(fixture.stored, str) else "data": fixture.stored}
        return respond(**body, status=fixture.status, headers=fixture.headers)

    app = web.Application()
    app.router.add_route("*", "/{name}/{rest:.*}", fail)
    server = await aiohttp_server(app)
    return lambda name: str(server.make_url(f"/{name}/"))


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/"


def raised_by(ask, url):
    try:
        ask(url)
    except Exception as error:
        return error
    pytest.fail("nothing was raised")


@pytest.mark.parametrize("ask", CLIENTS)
async def test_an_exception_gets_the_verdict_of_the_response_behind_it(ask, provider):
    for fixture in BODIES:
        verdict = judge(await asyncio.to_thread(raised_by, ask, provider(fixture.name)))
        assert {field: getattr(verdict, field) for field in fixture.verdict} == fixture.verdict, fixture.name


@pytest.mark.parametrize("ask", [*CLIENTS, urllib.request.urlopen])
def test_a_refused_connection_is_a_network_failure(ask, closed_port):
    assert brief(judge(raised_by(ask, closed_port))) == "network structured retry"


@pytest.mark.filterwarnings("error")
async def test_aiohttp_s_exceptions_give_their_status_and_headers(provider, closed_port):
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        with pytest.raises(aiohttp.ClientResponseError) as refused:
            await session.get(provider("body-anthropic-plan-window"))
        with pytest.raises(aiohttp.ClientError) as unreachable:
            await session.get(closed_port)
    assert (brief(judge(refused.value)), judge(refused.value).retry_after) == ("quota structured stop", 18000)
    assert brief(judge(unreachable.value)) == "network structured retry"


async def test_a_streamed_response_that_was_never_read_gives_its_status(provider):
    async with (
        httpx.AsyncClient(verify=False) as client,
        client.stream("GET", provider("body-anthropic-overloaded")) as response,
    ):
        with pytest.raises(httpx.HTTPStatusError) as raised:
            response.raise_for_status()
    assert brief(judge(raised.value)) == "overloaded structured retry"


class UnreadableError(Exception):
    @property
    def body(self):
        raise RuntimeError

    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("error", "expected", "detail"),
    [
        (TimeoutError(), "network structured retry", "TimeoutError"),
        (
            ExceptionGroup("tasks", [ConnectionResetError("reset")]),
            "network structured retry",
            "tasks (1 sub-exception): reset",
        ),
        (PermissionError("a file"), "unknown none", "a file"),
        (RuntimeError("Model not found: x"), "model_not_found established stop", "Model not found: x"),
        (UnreadableError(), "unknown none", "UnreadableError"),
    ],
    ids=["timeout", "group", "file", "text", "unreadable"],
)
def test_any_exception_is_a_payload(error, expected, detail):
    assert (brief(judge(error)), judge(error).detail) == (expected, detail)


def test_classifying_imports_no_client_library():
    script = (
        "import sys, stopline\n"
        "stopline.classify_provider_failure(stopline.terminal_signal_from_payload(OSError('x')))\n"
        "print(*{'aiohttp', 'httpx', 'openai', 'anthropic', 'pydantic', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
