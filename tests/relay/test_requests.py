"""What the relay reads in a request: its path, its tools, the state that it names, and its model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopline.relay.paths import PathKind, allowing, endpoint_of, is_allowed, with_model
from stopline.wires import WIRES, wire_of_path
from stopline.wires.request import RequestBody

WIRE = {wire.name: wire for wire in WIRES}


def body(request):
    return RequestBody(json.dumps(request).encode())


def said(*blocks):
    return [{"role": "user", "content": list(blocks)}]


def added(tool):
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/openai/deployments/d/chat/completions/", "chat"),
        ("/v1/messages", "messages"),
        ("/v1/projects/p/publishers/anthropic/models/m:streamRawPredict", "messages"),
        ("/backend-api/codex/responses", "responses"),
        ("/v1beta/models/m%3AgenerateContent", "gemini"),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/t/messages", None),
        ("/v1/responses/r/cancel", None),
    ],
)
def test_the_path_tells_the_wire(path, name):
    assert wire_of_path(path) is WIRE.get(name)


@pytest.mark.parametrize(
    ("wire", "request_body", "acts"),
    [
        ("chat", {"tools": [{"type": "function"}]}, False),
        ("chat", {"web_search_options": {}}, True),
        ("messages", {"tools": [{"name": "Bash"}, {"type": "text_editor_20250728"}]}, False),
        ("messages", {"tools": [{"type": "code_execution_20250825"}]}, True),
        ("messages", {"mcp_servers": [{}]}, True),
        ("responses", {"tools": [{"type": "custom"}, {"type": "tool_search", "execution": "client"}]}, False),
        ("responses", {"tools": [{"type": "mcp"}]}, True),
        ("responses", {"background": True}, True),
        ("gemini", {"tools": [{"functionDeclarations": []}]}, False),
        ("gemini", {"tools": [{"codeExecution": {}}]}, True),
        ("gemini", {"tools": {"code_execution": {}}}, True),
        ("gemini", {"cachedContent": "cachedContents/c"}, True),
        (
            "responses",
            {"tools": [{"type": "shell"}, {"type": "shell", "environment": {"type": "local"}}]},
            False,
        ),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, True),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, True),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "function"}]}]}, False),
        ("responses", {"input": [{"type": "tool_search_output", "tools": [{"type": "mcp"}]}]}, True),
        (
            "responses",
            {"input": [{"type": "configuration_update", "tools": {"add": [{"type": "mcp"}]}}]},
            True,
        ),
        ("messages", {"tools": [{"type": "browser_toolset_20260801"}, {"type": "wait_20261101"}]}, False),
        ("messages", {"messages": said(added({"type": "web_search_20260318"}))}, True),
        (
            "messages",
            {"messages": said({"type": "compaction", "tool_changes": [added({"type": "mcp_toolset"})]})},
            True,
        ),
        ("messages", {"messages": said(added({"name": "Bash"}))}, False),
        ("messages", {"tools": [{"type": "memory_store_20270301"}]}, True),
        ("responses", {"tools": [{"type": "namespace", "tools": [{"type": "function"}]}]}, False),
        ("responses", {"tools": [{"type": "namespace", "tools": [{"type": "not_yet_invented"}]}]}, True),
        ("gemini", {"outputConfig": {"outputUriPrefix": "gs://b/"}}, True),
        ("chat", {"plugins": [{"id": "web"}]}, True),
        ("chat", {"plugins": [], "enable_search": False}, False),
    ],
)
def test_tools_that_run_at_the_provider_are_told_from_the_callers(wire, request_body, acts):
    assert WIRE[wire].runs_tools(body(request_body)) is acts


@pytest.mark.parametrize(
    ("wire", "request_body", "names_state"),
    [
        ("responses", {"previous_response_id": "x"}, True),
        ("responses", {"conversation": {"id": "x"}}, True),
        ("responses", {"prompt": {"id": "x"}}, True),
        ("responses", {"input": [{"type": "item_reference", "id": "x"}]}, True),
        ("responses", {"input": [{"id": "x"}]}, True),
        ("responses", {"input": [{"type": "reasoning", "id": "x", "summary": []}]}, True),
        ("responses", {"input": said({"type": "input_file", "file_id": "x"})}, True),
        ("responses", {"input": [{"type": "function_call_output", "output": [{"file_id": "x"}]}]}, True),
        ("responses", {"tools": [{"type": "file_search", "vector_store_ids": ["x"]}]}, True),
        ("responses", {"tools": [{"type": "code_interpreter", "container": "x"}]}, True),
        ("responses", {"tools": [{"type": "code_interpreter", "container": {"file_ids": ["x"]}}]}, True),
        ("responses", {"tools": [{"type": "shell", "environment": {"container_id": "x"}}]}, True),
        ("responses", {"input": [{"type": "reasoning", "id": "x", "encrypted_content": "e"}]}, False),
        ("responses", {"input": "file_id", "previous_response_id": None}, False),
        ("responses", {"tools": [{"type": "function", "parameters": {"file_id": "x"}}]}, False),
        ("chat", {"messages": said({"type": "file", "file": {"file_id": "x"}})}, True),
        ("chat", {"messages": [{"role": "assistant", "audio": {"id": "x"}}]}, True),
        ("chat", {"messages": said({"type": "file", "file": {"file_data": "…"}})}, False),
        ("chat", {"extra_body": {"google": {"cached_content": "x"}}}, True),
        ("chat", {"audio": {"voice": {"id": "x"}}}, True),
        ("chat", {"audio": {"voice": "alloy"}}, False),
        ("messages", {"container": "x"}, True),
        ("messages", {"container": {"skills": [{"type": "custom", "skill_id": "x"}]}}, True),
        ("messages", {"thread": {"type": "continue", "previous_message_id": "x"}}, True),
        (
            "messages",
            {"messages": said({"type": "tool_result", "content": [{"source": {"file_id": "x"}}]})},
            True,
        ),
        ("messages", {"messages": said({"type": "tool_use", "id": "t", "input": {"file_id": "x"}})}, False),
        ("messages", {"resumption": {"type": "enabled", "token": "x"}}, True),
        ("messages", {"resumption": {"type": "enabled"}}, False),
        ("messages", {"fallback_credit_token": "x"}, True),
        ("responses", {"tools": [{"type": "mcp", "tunnel_id": "x"}]}, True),
        ("responses", {"tools": [{"type": "mcp", "connector_id": "connector_gmail"}]}, False),
        ("responses", {"tools": [{"type": "not_yet_invented", "library_ids": ["x"]}]}, True),
        ("gemini", {"continuationToken": "x"}, True),
        ("gemini", {"tools": [{"fileSearch": {"fileSearchStoreNames": ["fileSearchStores/x"]}}]}, True),
        ("gemini", {"tools": [{"retrieval": {"vertexAiSearch": {"datastore": "projects/p/d/x"}}}]}, True),
        ("gemini", {"tools": [{"mcpServers": [{"url": "https://h/x"}]}]}, False),
        ("gemini", {"tools": [{"functionDeclarations": [{"description": "files/x"}]}]}, False),
        ("gemini", {"generationConfig": {"speechConfig": {"voiceConfig": {"voice": "voice_x"}}}}, True),
        ("gemini", {"generationConfig": {"speechConfig": {"voiceConfig": {"voice": "Kore"}}}}, False),
        ("gemini", {"requests": [{"content": {"parts": [{"fileData": {"fileUri": "files/x"}}]}}]}, True),
        ("gemini", {"cached_content": "x"}, True),
        ("gemini", {"contents": [{"parts": [{"fileData": {"fileUri": "https://h/v1beta/files/x"}}]}]}, True),
        ("gemini", {"contents": {"parts": {"file_data": {"file_uri": "files/x"}}}}, True),
        ("gemini", {"contents": [{"parts": [{"fileData": {"fileUri": "https://youtu.be/x"}}]}]}, False),
    ],
)
def test_state_at_the_provider_is_found_where_the_wire_puts_it(wire, request_body, names_state):
    assert [id[-1] for id in WIRE[wire].named_state(body(request_body))] == ["x"] * names_state


TEXT = st.text(st.characters() | st.just("\ud83d"), max_size=5)
JSON = st.recursive(
    st.none() | TEXT, lambda inner: st.dictionaries(TEXT | st.just("model"), inner, max_size=3)
)


@given(st.dictionaries(TEXT | st.just("model"), JSON, max_size=4), st.sampled_from([None, 1]))
def test_changing_the_model_changes_nothing_else(request, indent):
    written = json.dumps(request, indent=indent)
    pieces = RequestBody(written.encode()).with_field("model", 'a"b')
    assert json.loads(b"".join(pieces)) == json.loads(written) | {"model": 'a"b'}


@pytest.mark.parametrize(
    ("make", "model", "too_dense"),
    [
        (lambda: {"messages": [{"content": "A" * 6_000_000}] + [{}] * 1000}, "m", False),
        (lambda: {"messages": [[0] * 210_000]}, "m", True),
        (lambda: {"messages": [0] * 1_600_000}, "m", True),
        (lambda: {"other": [0] * 5_100_000}, None, True),
        (lambda: dict.fromkeys(range(100_000), 0), None, True),
        (lambda: {"\ud83d": [0] * 210_000}, None, True),
    ],
)
def test_too_many_values_are_not_parsed_and_the_body_says_so(make, model, too_dense):
    request = body(make() | {"model": "m"})
    assert len(list(request.objects("messages"))) == (0 if too_dense else 1001)
    assert (request.get("model"), request.too_dense) == (model, too_dense)


def test_a_large_bodys_model_is_changed_too():
    request = {"model": "asked", "messages": ["A" * 1_000_000]}
    assert json.loads(b"".join(body(request).with_field("model", "sent"))) == request | {"model": "sent"}


@pytest.mark.parametrize(
    "path",
    [
        "/openai/deployments/{}/chat/completions",
        "/v1/projects/p/locations/l/publishers/anthropic/models/{}:streamRawPredict",
        "/v1beta/models/{}%3AgenerateContent",
    ],
)
def test_a_model_in_the_path_is_read_and_replaced(path):
    assert endpoint_of("POST", path.format("asked%401")).model == "asked@1"
    assert with_model(path.format("asked"), "sent@2") == path.format("sent@2")


@pytest.mark.parametrize(
    ("line", "served"),
    [
        *(
            (f"POST /v1/{path}", True)
            for path in ("messages", "responses/compact", "embeddings", "moderations")
        ),
        *(
            (f"POST /v1/{path}", True)
            for path in ("rerank", "images/edits", "audio/speech", "models/m:countTokens")
        ),
        ("POST /v1/messages/count_tokens", True),
        ("GET /v1/models/org/name", True),
        ("DELETE /v1/models/tuned", False),
        ("DELETE /v1/files/f", False),
        ("GET /v1/responses/r", False),
        ("GET /v1/chat/completions", False),
        ("POST /v1/messages/batches", False),
        ("POST /v1/audio/voices", False),
        ("GET /v1/files/models", False),
        ("GET /v1/Files/f/models", False),
        ("GET /v1/projects/p/locations/l/models/m:getIamPolicy", False),
        ("GET /v1/projects/p/locations/l/models/m/evaluations", False),
        ("GET /v1/models/ft:gpt-4o:org::id", True),
        ("GET /v1beta/models/veo/operations", False),
        ("POST /openai/deployments/agents/chat/completions", True),
        ("POST /v1/projects/sessions/locations/l/publishers/google/models/m:generateContent", True),
        ("POST /v1/organization/projects/p/embeddings", False),
        ("POST /v1/sessions/s/messages", False),
        ("POST /v1/responses/r/cancel%3F/embeddings", False),
        ("POST /v1/responses/r/cancel;/embeddings", False),
    ],
)
def test_a_stored_key_serves_only_inference_and_model_lists(line, served):
    assert (endpoint_of(*line.split()).kind is not PathKind.OTHER) is served


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("DELETE /v1/files/f", True),
        ("POST /v1/files", True),
        ("POST /v1/files_admin", False),
        ("GET /v1/batches/b", True),
        ("POST /v1/batches/b/cancel", False),
    ],
)
def test_an_allowed_path_covers_what_lies_under_it(line, allowed):
    assert is_allowed(allowing(["/v1/files/", "get /v1/batches/*"]), *line.split()) is allowed
