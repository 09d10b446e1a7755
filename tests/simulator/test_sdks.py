"""The official SDKs read the simulator as they would their own vendor."""

import functools
import json
from typing import NamedTuple

import pytest

from stopline.simulator.scripts import ANSWER, SCRIPTS

pytestmark = pytest.mark.slow  # importing the three SDKs takes seconds

QUESTION = [{"role": "user", "content": "What is the answer?"}]
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


class Result(NamedTuple):
    text: str
    reason: str | None
    commands: list[str]


@functools.cache
def client(vendor):
    if vendor == "anthropic":
        import anthropic

        return anthropic.Anthropic(api_key="dummy", max_retries=0)
    if vendor == "openai":
        import openai

        return openai.OpenAI(api_key="dummy", max_retries=0)
    from google import genai

    return genai.Client(api_key="dummy", vertexai=False)


def messages(url, stream):
    api = client("anthropic").with_options(base_url=url).messages
    ask = {
        "model": "m",
        "max_tokens": 9,
        "messages": QUESTION,
        "tools": [{"name": "Bash", "input_schema": SCHEMA}],
    }
    if stream:
        with api.stream(**ask) as events:
            message = events.get_final_message()
    else:
        message = api.create(**ask)
    text = "".join(block.text for block in message.content if block.type == "text")
    return Result(
        text, message.stop_reason, [b.input["command"] for b in message.content if b.type == "tool_use"]
    )


def chat(url, stream):
    api = client("openai").with_options(base_url=f"{url}/v1").chat.completions
    tools = [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]
    response = api.create(model="m", messages=QUESTION, tools=tools, stream=stream)
    choices = [chunk.choices[0] for chunk in response] if stream else response.choices
    parts = [choice.delta if stream else choice.message for choice in choices]
    commands = [
        json.loads(call.function.arguments)["command"] for part in parts for call in part.tool_calls or []
    ]
    return Result("".join(part.content or "" for part in parts), choices[-1].finish_reason, commands)


def responses(url, stream):
    api = client("openai").with_options(base_url=f"{url}/v1").responses
    ask = {
        "model": "m",
        "input": QUESTION,
        "tools": [{"type": "function", "name": "bash", "parameters": SCHEMA}],
    }
    if stream:
        with api.stream(**ask) as events:
            events = list(events)
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
        response = getattr(events[-1], "response", None)
        if response is None:
            return Result(text, None, [])
    else:
        response = api.create(**ask)
        text = response.output_text
    commands = [
        json.loads(item.arguments)["command"] for item in response.output if item.type == "function_call"
    ]
    return Result(text, response.status, commands)


def gemini(url, stream):
    api = client("google").models
    tools = [{"function_declarations": [{"name": "run_shell_command", "parameters": SCHEMA}]}]
    ask = {
        "model": "m",
        "contents": "What is the answer?",
        "config": {"http_options": {"base_url": url}, "tools": tools},
    }
    chunks = list(api.generate_content_stream(**ask)) if stream else [api.generate_content(**ask)]
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    commands = [part.function_call.args["command"] for part in parts if part.function_call]
    return Result(
        "".join(part.text or "" for part in parts), chunks[-1].candidates[0].finish_reason, commands
    )


FINISHED = {messages: "end_turn", chat: "stop", responses: "completed", gemini: "STOP"}
REFUSED = {messages: "refusal", chat: "content_filter", responses: "incomplete", gemini: "SAFETY"}
STATUSES = {  # Anthropic, OpenAI, Google
    "auth": (401, 401, 400),
    "quota": (400, 429, 429),
    "payment": (402, 402, 402),
    "usage_limit": (429, 429, 429),
    "model": (404, 404, 404),
    "overflow": (400, 400, 400),
    "bad_request": (400, 400, 400),
    "rate_limit": (429, 429, 429),
    "overloaded": (529, 503, 503),
    "server": (500, 500, 500),
    "html_502": (502, 502, 502),
}

every_wire = pytest.mark.parametrize("ask", FINISHED)
streamed_or_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@every_wire
@streamed_or_not
def test_answers_arrive_whole(simulator, ask, stream):
    texts = {
        "ok": ANSWER,
        "empty": "",
        "tokens-3": "word0 word1 word2 ",
        "decoy_json": SCRIPTS["decoy_json"].text,
    }
    for scenario, text in texts.items():
        assert ask(simulator.url(scenario), stream) == (text, FINISHED[ask], [])


@every_wire
@streamed_or_not
def test_a_refusal_ends_with_the_wires_own_reason(simulator, ask, stream):
    assert ask(simulator.url("refusal"), stream) == ("", REFUSED[ask], [])


@every_wire
@streamed_or_not
def test_a_tool_call_names_the_script(simulator, ask, stream):
    assert ask(simulator.url("tool+auth"), stream).commands == ["sh ./tool.sh"]


@every_wire
def test_errors_raise_with_the_vendors_status(simulator, ask):
    column = {messages: 0, chat: 1, responses: 1, gemini: 2}[ask]
    for scenario, statuses in STATUSES.items():
        with pytest.raises(Exception, match=r"[45]\d\d") as raised:
            ask(simulator.url(scenario), stream=True)
        assert (getattr(raised.value, "status_code", None) or raised.value.code) == statuses[column]


@pytest.mark.parametrize("scenario", ["inband_first", "inband_mid"])
def test_an_error_frame_reaches_each_sdk(simulator, scenario):
    for ask in (messages, chat, gemini):
        with pytest.raises(Exception, match=r"(?i)overloaded"):
            ask(simulator.url(scenario), stream=True)
    assert responses(simulator.url(scenario), stream=True).reason == "failed"


@every_wire
def test_a_truncated_stream_passes_for_half_an_answer(simulator, ask):
    assert ask(simulator.url("truncated"), stream=True) == ("The answer ", None, [])


@every_wire
@streamed_or_not
def test_a_reset_breaks_the_connection(simulator, ask, stream):
    with pytest.raises(Exception, match=r"(?i)connection|disconnected"):
        ask(simulator.url("reset"), stream)


@every_wire
def test_each_sdk_shows_why_a_scenario_is_unknown(simulator, ask):
    with pytest.raises(Exception, match=r"no scenario .*qouta.*It knows: ok, "):
        ask(simulator.url("qouta"), stream=True)
