"""The official SDKs, through a real gateway's relay to the simulator."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.relay import PATHS, REQUEST
from tests.support.relay_frames import OVERLOADED, frame
from tests.support.relay_upstream import reply, stream

pytestmark = pytest.mark.slow
ANSWER = "The answer is 42."
MESSAGES = [{"role": "user", "content": "What is the answer?"}]
BUSY = reply(503, {"error": OVERLOADED})


# The SDKs take seconds to import, which the quick tests should not pay at collection.
def chat(url, texts, retries=0):
    import openai

    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=retries) as client:
        for event in client.chat.completions.create(model="m", messages=MESSAGES, stream=True):
            texts += [choice.delta.content or "" for choice in event.choices]


def responses(url, texts):
    import openai

    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0) as client:
        for event in client.responses.create(model="m", input="What is the answer?", stream=True):
            texts += [event.delta] if event.type == "response.output_text.delta" else []


def messages(url, texts):
    import anthropic

    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0) as client:
        for event in client.messages.create(model="m", max_tokens=99, messages=MESSAGES, stream=True):
            texts += [event.delta.text] if event.type == "content_block_delta" else []


def gemini(url, texts):
    from google import genai

    options = {"base_url": url, "retry_options": {"attempts": 1}}
    with genai.Client(api_key="dummy", vertexai=False, http_options=options) as client:
        for event in client.models.generate_content_stream(model="m", contents="What is the answer?"):
            texts.append(event.text or "")


each_sdk = pytest.mark.parametrize("sdk", [chat, responses, messages, gemini])


def ask(sdk, url):
    """The text that plain iteration gave, and what it raised."""
    texts = []
    try:
        sdk(url, texts)
    except Exception as error:
        return "".join(texts), error
    return "".join(texts), None


@pytest.mark.parametrize(
    "path", [*PATHS.values(), "/v1beta/models/m:streamGenerateContent", "/v1beta/models/m:generateContent"]
)
def test_a_healthy_response_and_the_decoys_are_byte_identical(rig, simulator, path):
    for scenario in ("ok", "empty", "refusal", "tokens-3000", "decoy_api_error", "decoy_quota", "decoy_json"):
        for request in (REQUEST, {**REQUEST, "stream": False}):
            url = simulator.url(scenario)
            direct, relayed = (
                rig.client.post(base + path, json=request) for base in (url, rig.simulated(url))
            )
            assert (relayed.status_code, relayed.content) == (200, direct.content)
            assert relayed.headers["content-type"] == direct.headers["content-type"]


@each_sdk
@pytest.mark.parametrize("scenario", ["ok", "overloaded-x2", "inband_first-x1"])
def test_an_overload_before_content_is_invisible(rig, simulator, sdk, scenario):
    assert ask(sdk, rig.simulated(simulator.url(scenario))) == (ANSWER, None)


@each_sdk
def test_a_cut_reset_stall_or_error_mid_stream_raises(rig, simulator, sdk):
    urls = [simulator.url(scenario) for scenario in ("truncated", "reset", "stall", "pings", "inband_mid")]
    ask(sdk, simulator.url("ok"))  # imports the SDK before the threads need it
    with ThreadPoolExecutor(len(urls)) as pool:
        results = pool.map(lambda url: ask(sdk, rig.simulated(url, "impatient")), urls)
    assert [(text, error is not None) for text, error in results] == [("The answer ", True)] * len(urls)
    assert [len(simulator.requests(url)) for url in urls] == [1] * len(urls)


@each_sdk
def test_an_error_frame_before_content_is_a_real_http_error(rig, simulator, sdk):
    _, error = ask(sdk, rig.simulated(simulator.url("inband_quota")))
    assert error.response.status_code in (400, 429)
    assert error.response.headers["x-stopline-label"] == "provider-quota-exceeded"


def test_with_its_retries_on_the_openai_sdk_asks_once_on_a_spent_quota_where_alone_it_asks_thrice(
    rig, simulator
):
    import openai

    alone, relayed = simulator.url("quota"), simulator.url("quota")
    for url in (alone, rig.simulated(relayed)):
        with pytest.raises(openai.RateLimitError, match="exceeded your current quota"):
            chat(url, [], retries=openai.DEFAULT_MAX_RETRIES)
    assert (len(simulator.requests(alone)), len(simulator.requests(relayed))) == (3, 1)


def test_the_sdk_does_not_repeat_a_hosted_tool_whose_work_the_relay_held_back(rig, simulator):
    import openai

    url = simulator.url("inband_mid")
    options = {"api_key": "dummy", "default_headers": {"x-stopline-hold": "all"}}
    with openai.OpenAI(base_url=f"{rig.simulated(url)}/v1", **options) as client:  # noqa: SIM117
        with pytest.raises(openai.InternalServerError):
            client.responses.create(model="m", input="Send it.", tools=[{"type": "mcp"}], stream=True)
    assert len(simulator.requests(url)) == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_cut_stream_of_the_older_completions_raises_too(rig):
    import openai

    half, rest = (frame({"choices": [{"text": "a", "finish_reason": end}]}) for end in (None, "stop"))
    tag = rig.upstream.script(main=[stream(half, rest), stream(half)])
    with openai.OpenAI(base_url=f"{rig.gateway.url}/relay/plain/{tag}/v1", api_key=tag) as client:
        assert len(list(client.completions.create(model=tag, prompt="", stream=True))) == 2
        with pytest.raises(openai.APIError, match="cut short"):
            list(client.completions.create(model=tag, prompt="", stream=True))


def test_a_conversation_on_a_fallback_is_fetched_and_compacted_there(rig):
    import openai

    tag = rig.upstream.script(main=[BUSY], local=[reply(200, {"id": "on_local", "output": []})])
    with openai.OpenAI(
        base_url=f"{rig.gateway.url}/relay/pair/{tag}/v1", api_key=tag, max_retries=0
    ) as client:
        made = client.responses.create(model=tag, input="Hello")
        client.responses.retrieve(made.id)
        client.responses.compact(model=tag, previous_response_id=made.id)
        client.responses.compact(model=tag, input="Hello")
        with pytest.raises(openai.InternalServerError):
            client.responses.retrieve("on_main")
    assert rig.upstream.places(tag) == ["main", "local", "local", "local", "main", "local", "main"]


def test_geminis_sdk_continues_an_answer_where_it_began(rig):
    from google import genai

    def answer(text, **more):
        return reply(200, {"candidates": [{"content": {"parts": [{"text": text}]}, **more}]})

    begun = answer("a", finishReason="CONTINUATION", continuationToken="+/8A+/8=")
    tag = rig.upstream.script(main=[BUSY], local=[begun, answer("b", finishReason="STOP")])
    options = {"base_url": f"{rig.gateway.url}/relay/pair/{tag}"}
    with genai.Client(api_key=tag, vertexai=False, http_options=options) as client:
        assert client.models.generate_content(model=tag, contents="Hello").text == "ab"
    assert rig.upstream.places(tag) == ["main", "local", "local"]
