import json

import pytest
from click.testing import CliRunner

from stopline_action.cli import main

BODY = '{\n  "error": {"type": "rate_limit_error", "message": "Not now"}\n}\n'
SPENT = {
    "label": "provider-quota-exceeded",
    "kind": "quota",
    "evidence": "structured",
    "stop": True,
    "retryable": False,
    "retry_after": 7200,
    "detail": "Not now",
}


def classify(*arguments, payload="", **environment):
    return CliRunner().invoke(main, ["classify", *arguments], input=payload, env=environment)


@pytest.mark.parametrize(
    "saved",
    [
        BODY,
        "\ufeff" + BODY,
        BODY.replace("\n", "\r\n"),
        f"\n\n{BODY}\n\n",
        BODY.replace(" ", "\xa0"),
        f"```json\n{BODY}```",
    ],
)
@pytest.mark.parametrize("header", ["Retry-After: 7200", " RETRY-AFTER :7200 "])
def test_a_payload_gets_one_verdict_however_it_was_saved(tmp_path, saved, header):
    (tmp_path / "error.json").write_bytes(saved.encode())
    result = classify("--status", "429", "--header", header, str(tmp_path / "error.json"))
    assert (result.exit_code, json.loads(result.stdout)) == (0, SPENT)


def test_a_response_as_curl_prints_it_gives_its_own_status_and_headers():
    saved = f"HTTP/1.1 200 Connection established\r\n\r\nHTTP/2 429 \r\nRetry-After: 7200\r\n\r\n{BODY}"
    assert json.loads(classify(payload=saved).stdout) == SPENT
    assert json.loads(classify("--status", "503", payload=saved).stdout)["stop"] is False


def test_a_status_alone_is_enough():
    assert json.loads(classify("--status", "402").stdout)["label"] == "provider-quota-exceeded"


def test_a_secret_from_the_environment_is_masked():
    result = classify(payload="No such key: plain-looking-value", ACME_API_KEY="plain-looking-value")
    assert json.loads(result.stdout)["detail"] == "No such key: [redacted]"


@pytest.mark.parametrize(
    ("arguments", "payload", "cause"),
    [
        ([], " \n", "there is no payload"),
        (["--status", "42"], BODY, "--status"),
        (["--header", "Bearer my-key"], BODY, "'Name: value'"),
        (["missing.json"], "", "No such file"),
        ([], BODY.encode("utf-16"), "save it as UTF-8"),
        ([], b"x" * (16 * 2**20 + 1), "at most 16 MiB"),
    ],
    ids=["empty", "status", "header", "file", "utf-16", "size"],
)
def test_bad_input_gets_an_error_that_names_the_cause(arguments, payload, cause):
    result = classify(*arguments, payload=payload)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "my-key" not in result.stderr
