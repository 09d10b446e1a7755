"""The relay's config, and its journal entries."""

import asyncio

import pytest

from stopline.relay.events import Remedy, TryEnded, UpstreamRecovered
from stopline.relay.limits import limits_for
from stopline.rule.classifier import verdict_for
from stopline.urls import proxy_for
from stopline.verdict import Kind
from stopline.wires.tokens import Tokens
from stopline_gateway.config.file import load_config
from stopline_gateway.config.relay import resolve_upstreams
from stopline_gateway.errors import StartupError
from stopline_gateway.relay.notes import Coalescer


def upstreams(tmp_path, text, **environment):
    (tmp_path / "c.toml").write_text(text)
    config = load_config(tmp_path / "c.toml")
    return resolve_upstreams(config.upstreams, config.relay, environment)


def test_a_built_in_upstream_takes_settings_without_a_url(tmp_path):
    found = upstreams(
        tmp_path, '[relay]\nstall = "2m"\n[upstreams.openai]\nstall = "1h"\napi_key_env = "K"', K="key\n"
    )
    assert (found["openai"].url, found["openai"].stall, found["openai"].keys[0].value) == (
        "https://api.openai.com",
        3600,
        "key",
    )
    assert (found["gemini"].stall, found["gemini"].hold, found["gemini"].retries) == (120, None, 2)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[upstreams.x]", "upstreams.x needs a url"),
        ('[upstreams.openai]\nfallback = ["nope"]', "no upstream 'nope'"),
        ('[upstreams.openai]\nfallback = ["openai"]', "or itself"),
        ('[upstreams.openai]\napi_key_env = "UNSET"', "UNSET, which is not set"),
        ("[upstreams.openai]\napi_key_env = []", "at least one"),
        ('[upstreams.openai]\napi_key_file = "gone"', "cannot read .*gone"),
        ('[upstreams.openai]\napi_key_file = "c.toml"', "holds a line break"),
        ('[upstreams.openai]\nallow_paths = ["/v1/files"]', "needs api_key_env"),
        ('[upstreams.openai]\nallow_paths = ["files"]', "should be a path"),
        ('[upstreams.openai]\nstall = "0s"', "stall"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, text, complaint):
    with pytest.raises(StartupError, match=complaint):
        upstreams(tmp_path, text)


@pytest.mark.parametrize(
    ("environment", "proxy"),
    [
        ({"HTTPS_PROXY": "proxy:3128"}, "http://proxy:3128"),
        ({"https_proxy": "http://a", "HTTPS_PROXY": "http://b"}, "http://a"),
        ({"HTTP_PROXY": "http://a"}, None),
        ({"ALL_PROXY": "http://a"}, "http://a"),
        ({"ALL_PROXY": "socks5://a"}, None),
        ({"HTTPS_PROXY": "http://a", "NO_PROXY": "*.example.com"}, None),
        ({"HTTPS_PROXY": "http://a", "NO_PROXY": "localhost, .example.com"}, None),
        ({"HTTPS_PROXY": "http://a", "no_proxy": "*"}, None),
    ],
)
def test_the_proxy_variables_are_read_as_other_programs_read_them(environment, proxy):
    assert proxy_for("https://llm.example.com/v1", environment) == proxy


def failure(kind=Kind.OVERLOADED, detail="busy"):
    return TryEnded(
        "req", "main", "", "m", "", 0, 0, 503, Tokens(), False, verdict_for(kind, detail), Remedy.RETRY
    )


async def test_a_storm_is_one_entry_at_once_and_one_sum_later():
    written = asyncio.Queue()
    coalescer = Coalescer(written.put_nowait, window=0.01)
    for number in range(1000):
        coalescer.take(failure(detail=f"request {number}"))
    assert (written.get_nowait().count, written.qsize()) == (1, 0)
    summed = await written.get()
    assert (summed.count, summed.failure.detail) == (999, "request 999")
    coalescer.close()


async def test_a_new_kind_of_failure_does_not_wait_behind_a_storm():
    written = []
    coalescer = Coalescer(written.append)
    for event in (failure(), failure(), failure(Kind.QUOTA)):
        coalescer.take(event)
    assert written[-1].failure.kind is Kind.QUOTA
    coalescer.close()


@pytest.mark.parametrize("last", [failure(), UpstreamRecovered("main")])
async def test_a_flapping_upstream_is_journaled_briefly_and_ends_as_it_stands(last):
    written = []
    coalescer = Coalescer(written.append)
    for event in [failure(), UpstreamRecovered("main")] * 500 + [last]:
        coalescer.take(event)
    coalescer.close()
    assert len(written) == 4
    assert (written[-1].type == "relay.recovered") == isinstance(last, UpstreamRecovered)


@pytest.mark.parametrize(
    ("text", "streaming", "silence"), [("", True, 600), ("", False, 3600), ("stall = 9", False, 9)]
)
def test_an_answer_that_is_not_streamed_may_be_silent_for_longer(tmp_path, text, streaming, silence):
    upstream = upstreams(tmp_path, f"[relay]\n{text}")["anthropic"]
    limits = limits_for(upstream, streaming=streaming, hold_all=False, replaceable=False)
    assert min(limits.stall, limits.silence) == silence
