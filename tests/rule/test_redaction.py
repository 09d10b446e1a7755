import json
from urllib.parse import quote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stopline.redaction import Redactor
from tests.rule.verdicts import judge

SECRET = "plain-looking-value"
RANDOM = "Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
KNOWING = Redactor([SECRET])


@pytest.mark.parametrize(
    "template",
    [
        *(
            f"key <{prefix}{RANDOM}>."
            for prefix in ("sk-", "sk-ant-api03-", "AIza", "ya29.", "ghp_", "gsk_", "xai-", "xoxb-")
        ),
        "key <AKIA" + "A1B2" * 4 + "> here",
        f"key <eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}> here",
        f"in JSON\\n<sk-{RANDOM}>",
        "<-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----> after",
        "<-----BEGIN PRIVATE KEY-----\ncut short>",
        "postgresql://me:<hunter2>@db/runs",
        "https://host/v1?alt=sse&key=<short>&x=1",
        "Authorization: Bearer <lettersonly>",
        f"sent Bearer <{RANDOM}>",
        f'{{"x-api-key": "<{RANDOM}>"}}',
        "host=db password=<hunter2> user=me",
    ],
)
def test_a_key_is_masked_by_its_shape_except_in_an_answer(template):
    before, rest = template.split("<")
    key, after = rest.split(">")
    assert Redactor().redact(before + key + after) == before + "[redacted]" + after
    assert Redactor().redact(before + "[redacted]" + after) == before + "[redacted]" + after
    assert Redactor().mask_known(before + key + after) == before + key + after


@pytest.mark.parametrize(
    "prose",
    [
        "OAuth token: another process is refreshing it",
        "Invalid bearer token, and Bearer authentication is required",
        "the task-2027-01-01-migration-of-disk-usage and sk-learn-is-a-library",
        "max_tokens=128000, api_key: missing, password: required",
        "request id: req_011CfbVFMgrdnZgqn7tQPFTP, commit 0058e320dd2638e049f745ee3090f15a0b302843",
        "mail me@example.com or see https://example.com:8443/@me?monkey=1",
        "This ends with plain…",
    ],
)
def test_prose_is_left_alone(prose):
    assert KNOWING.redact(prose) == prose


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("ANTHROPIC_API_KEY", f" {SECRET}\n", SECRET),
        ("openai_api_key_prod", SECRET, SECRET),
        ("GITHUB_TOKEN", SECRET, SECRET),
        ("PGPASSWORD", "hunter2", "hunter2"),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}", f"/{RANDOM}"),
        ("PROXY_AUTHORIZATION", f"Bearer {SECRET}", SECRET),
        ("DATABASE_URL", "postgresql://me:p%40ssw0rd@db/runs", "p@ssw0rd"),
        ("ANTHROPIC_CUSTOM_HEADERS", f"X-Team: ours\nX-Api-Key: {SECRET}", SECRET),
        ("OPENCODE_CONFIG_CONTENT", json.dumps({"options": {"apiKey": SECRET}}), SECRET),
        ("DEPLOY_KEY", f"first line\n{RANDOM}{RANDOM}\nlast line", RANDOM * 2),
    ],
)
def test_a_secret_in_the_environment_is_known(name, value, secret):
    assert Redactor.from_environment({name: value}).mask_known(f"a {secret} b") == "a [redacted] b"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("API_KEY", "dummy"),
        ("API_KEY", "placeholder"),
        ("API_KEY", "xxxxxxxxxx"),
        ("USE_AUTH", "true"),
        ("SKIP_AUTH", "disabled"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("SESSION_TOKEN", "86400000"),
        ("MAX_THINKING_TOKENS", "unlimited"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/account.json"),
        ("SSH_KEY", "~/.ssh/id_ed25519"),
        ("TOKEN_URL", "https://example.com/token"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("CACHE_KEY", "node-modules"),
        ("KEYBOARD", "us-international"),
        ("PWD", "/home/me/project"),
    ],
)
def test_a_value_that_is_no_secret_stays_in_an_answer(name, value):
    assert Redactor.from_environment({name: value}).mask_known(f"a {value} b") == f"a {value} b"


def test_a_secret_is_masked_as_json_and_urls_spell_it():
    secret = 'pass"word/1'
    redactor = Redactor.from_environment({}, extra=[SECRET]).plus([secret, SECRET + "-longer"])
    text = f"{json.dumps(secret)} {quote(secret, safe='')} {SECRET}-longer {SECRET}"
    assert redactor.mask_known(text) == '"[redacted]" [redacted] [redacted] [redacted]'


@pytest.mark.parametrize("filler", ["x", "x "])
@pytest.mark.parametrize("key", [SECRET, f"sk-ant-{RANDOM}"])
def test_no_cut_leaves_a_piece_of_a_secret(filler, key):
    for length in (*range(960, 1001, 4), *range(1960, 2001, 4)):
        padding = (filler * length)[:length]
        starts = f"{padding}={key}={'x' * 3000}"
        for bounded in (KNOWING.detail(starts), KNOWING.stated(starts), KNOWING.detail(judge(starts).detail)):
            assert key[:8] not in bounded
        assert key[-6:] not in KNOWING.tail(f"{key}={padding}")


def test_a_key_at_the_edge_of_a_long_text_does_not_slide_into_view():
    long_key = "sk-ant-" + "a1" * 7980
    assert KNOWING.tail(f"sk-ant-{RANDOM * 2} {long_key}") == "…[redacted]"
    assert KNOWING.detail(f"{long_key} ghp_{RANDOM * 2}") == "[redacted]…"


def test_texts_are_cut_to_their_bounds():
    assert KNOWING.detail("x" * 2000) == "x" * 2000
    assert KNOWING.detail("x" * 2001) == "x" * 1999 + "…"
    assert KNOWING.detail(" \n") == "without detail"
    assert KNOWING.tail("a" * 50_000 + "b" * 2000 + "\n") == "b" * 2000
    assert KNOWING.stated("€" * 400) == "€" * 333


def test_colour_codes_neither_survive_nor_hide_a_secret():
    assert KNOWING.tail("\x1b[31mplain-\x1b[0mlooking-value\r\n\tnext\x07") == "[redacted]\n\tnext"


@given(
    st.lists(st.text(st.characters()) | st.sampled_from([SECRET, "é" * 1500, "\0", "\ud800"])).map("".join)
)
def test_every_text_comes_out_storable_bounded_and_without_the_secret(text):
    detail, tail, stated = KNOWING.detail(text), KNOWING.tail(text), KNOWING.stated(text)
    assert 0 < len(detail) <= 2000
    assert len(tail) <= 2000
    assert len(stated.encode()) <= 1000
    for result in (detail, tail, stated, KNOWING.redact(text), KNOWING.mask_known(text)):
        assert b"\0" not in result.encode()
        assert SECRET not in result


@given(st.lists(st.sampled_from(["a", "b", "ab", "abab", "aab", " "]), max_size=30))
@example(["abababa", "ab"])
def test_a_stream_is_masked_like_the_whole_text_wherever_it_is_split(pieces):
    redactor = Redactor(["ababab", "abababab", "babaab", "aabaab"])
    stream = redactor.stream()
    assert "".join(map(stream.feed, pieces)) + stream.finish() == redactor.mask_known("".join(pieces))


def test_a_stream_holds_back_only_what_may_begin_a_secret():
    stream = KNOWING.stream()
    assert [stream.feed("a plan, a pla"), stream.feed("ce "), stream.feed(SECRET)] == [
        "a plan, a ",
        "place ",
        "[redacted]",
    ]
    assert (Redactor().stream().feed("any"), Redactor().stream().finish()) == ("any", "")
