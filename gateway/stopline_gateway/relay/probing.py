"""Asking an upstream for one token, to learn whether a key works. A model list would hide a spent quota."""

import asyncio
from collections.abc import Collection, Mapping
from typing import NamedTuple

import aiohttp
import orjson
from multidict import CIMultiDict
from yarl import URL

from stopline.json_values import Object
from stopline.relay.outbound import BROKEN, Outbound, add_key, cause_of
from stopline.relay.paths import with_model
from stopline.relay.upstream import BUILT_IN, StoredKey, Upstream
from stopline.verdict import Kind, Verdict
from stopline.wires import wire_of_path
from stopline.wires.faults import Fault
from stopline.wires.reading import Reading

PROBE_SECONDS = 30
_TURNS = [{"role": "user", "content": "hi"}]


class _Question(NamedTuple):
    path: str
    model: str  # a cheap one, for an upstream whose config names none
    body: Object


_QUESTIONS = {
    "anthropic": _Question("/v1/messages", "claude-haiku-4-5", {"max_tokens": 1, "messages": _TURNS}),
    "openai": _Question("/v1/chat/completions", "gpt-4o-mini", {"max_tokens": 1, "messages": _TURNS}),
    "gemini": _Question(
        "/v1beta/models/m:generateContent",
        "gemini-flash-lite-latest",
        {"contents": [{"parts": [{"text": "hi"}]}], "generationConfig": {"maxOutputTokens": 1}},
    ),
}


async def probe_all(
    configured: Collection[str], upstreams: Mapping[str, Upstream]
) -> list[tuple[str, bool, str]]:
    """A built-in upstream is asked only if the config names it."""
    names = dict.fromkeys(
        [*configured, *(other for name in configured for other in upstreams[name].fallback)]
    )
    choices = [(upstreams[name], key) for name in names for key in upstreams[name].keys or [None]]
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(PROBE_SECONDS)) as session:
        results = await asyncio.gather(*(_probe(session, *choice, upstreams) for choice in choices))
    return [
        (f"upstream {upstream.name}" + (f", key {key.name}" if key else ""), *result)
        for (upstream, key), result in zip(choices, results, strict=True)
    ]


async def _probe(
    session: aiohttp.ClientSession,
    upstream: Upstream,
    key: StoredKey | None,
    upstreams: Mapping[str, Upstream],
) -> tuple[bool, str]:
    """Whether all is well, and what was seen. The text is not yet redacted."""
    question = _QUESTIONS[_vendor(upstream, upstreams)]
    configured = upstream.model or next(iter(upstream.models.values()), None)
    model = configured or question.model
    verdict, status = await _ask(session, upstream, key, question, model)
    if verdict is None:
        return True, f"{model} answered"
    said = f"{verdict.label}: {verdict.detail}"
    if verdict.kind is Kind.AUTH and key is None:
        return True, "it answers, and wants the caller's own key"
    guessed_wrong = verdict.kind is Kind.INVALID_REQUEST or (
        verdict.kind is Kind.MODEL_NOT_FOUND and not configured
    )
    if guessed_wrong and status is not None and not verdict.retryable:
        return True, f"it answers, but its quota is untested, since it took no request for {model} ({said})"
    return False, said


def _vendor(upstream: Upstream, upstreams: Mapping[str, Upstream]) -> str:
    """Whose wire it speaks. A fallback speaks that of the upstream for which it stands in."""
    for known in (upstream, *(other for other in upstreams.values() if upstream.name in other.fallback)):
        for vendor, url in BUILT_IN.items():
            if known.url.startswith(url) or vendor in known.name.lower() or known.url.endswith(f"/{vendor}"):
                return vendor
    return "openai"


async def _ask(
    session: aiohttp.ClientSession, upstream: Upstream, key: StoredKey | None, question: _Question, model: str
) -> tuple[Verdict | None, int | None]:
    path, wire = with_model(question.path, model), wire_of_path(question.path)
    assert wire is not None
    body = question.body if path != question.path else {"model": model, **question.body}
    if upstream.url == BUILT_IN["openai"]:  # its reasoning models refuse the older name, and others the newer
        body["max_completion_tokens"] = body.pop("max_tokens")
    headers = CIMultiDict({"Content-Type": "application/json", "anthropic-version": "2023-06-01"})
    if key:
        add_key(headers, upstream.key_header or wire.key_header, key)
    version = path[: path.index("/", 1)]
    url = URL(upstream.url.removesuffix(version) + path, encoded=True)
    try:
        async with await Outbound(url, headers, [orjson.dumps(body)]).send(
            session, "POST", upstream.proxy
        ) as answer:
            if 300 <= answer.status < 400:
                return Fault(
                    kind=Kind.SERVER_ERROR, detail="it redirects; set url to the final address"
                ).verdict(), None
            reading = Reading(wire(), answer.status, answer.content_type)
            async for chunk in answer.content.iter_any():
                reading.feed(chunk)
                if reading.fault:
                    break
            reading.finish()
            return reading.fault and reading.fault.verdict(
                answer.headers if answer.status >= 400 else None
            ), answer.status
    except BROKEN as error:
        cause = "it timed out" if isinstance(error, TimeoutError) else cause_of(error)
        return Fault(kind=Kind.NETWORK, detail=f"the connection failed: {cause}").verdict(), None
