"""What a request's path says: whether it is inference, whether it is safe, and which model it names."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from stopline.wires import wire_of_path
from stopline.wires.wire import Wire

# Some servers also split at a backslash, and Tomcat reads "..;x" as "..".
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?\s*(?:[/\\;?#\x00]|$)")
_ENDS_EARLY = re.compile(r"[\\;?#%\x00]")  # in a decoded path: some server may not read to its end
_INFERENCE = re.compile(
    r"(?:/(?:completions|complete|responses/compact|embeddings|embed|moderations|decisions|rerank|reranking"
    r"|images/(?:generations|edits|variations)|audio/(?:speech|transcriptions|translations)"
    r"|messages/count_tokens|responses/input_tokens|tokenize"
    r"|model/.+/(?:invoke|invoke-with-response-stream|converse|converse-stream|count-tokens))"
    r"|:(?:countTokens|computeTokens|embedContent|batchEmbedContents|predict|rawPredict|streamRawPredict))$"
)
_MODEL_LIST = re.compile(r"/models(?:/.+)?$")
# What an account keeps. The caller chooses the ids under these, so a path can end like any of the above.
_STORED = re.compile(
    r"/(?:agents|assistants|batches|cachedContents|chatkit|containers|conversations|credentials|evals|evaluations"
    r"|files|fine_tuning|operations|organizations?|sessions|skills|threads|uploads|vaults|vector_stores"
    r"|videos)/|:getIamPolicy",
    re.IGNORECASE,
)
# A user names these, and may well call one "agents".
_OWN_NAME = re.compile(r"/(?:deployments|projects)/[^/]+")
# Azure's deployment, and the model of Gemini or Vertex.
_MODEL_IN_PATH = re.compile(r"(?<=/deployments/)[^/]+(?=/)|(?<=/models/)[^/]+(?=(?::|%3[Aa])\w+/?$)")
_LONGEST_REMEMBERED = 500


class PathKind(Enum):
    INFERENCE = auto()  # the wires, compaction, embeddings, moderation, reranking, images, audio, counting
    MODEL_LIST = auto()
    OTHER = auto()  # it may read or change what the account keeps


class Endpoint(NamedTuple):
    wire: type[Wire] | None
    kind: PathKind
    model: str  # if the path names one
    escapes: bool  # a server behind the upstream, however often it decodes, could climb out of `url`


def endpoint_of(method: str, path: str) -> Endpoint:
    """`path` is still percent-encoded, and has no query."""
    return (_remembered if len(path) <= _LONGEST_REMEMBERED else _endpoint)(method, path)


def _endpoint(method: str, path: str) -> Endpoint:
    wire = wire_of_path(path) if method == "POST" else None
    decoded, kind = unquote(path).rstrip("/"), PathKind.OTHER
    if not (_ENDS_EARLY.search(decoded) or _STORED.search(_OWN_NAME.sub("", decoded) + "/")):
        if wire or (method == "POST" and _INFERENCE.search(decoded)):
            kind = PathKind.INFERENCE
        elif method in ("GET", "HEAD") and _MODEL_LIST.search(decoded):
            kind = PathKind.MODEL_LIST
    model = _MODEL_IN_PATH.search(path)
    return Endpoint(wire, kind, unquote(model[0]) if model else "", _escapes(path))


_remembered = lru_cache(maxsize=512)(_endpoint)


def with_model(path: str, model: str) -> str:
    return _MODEL_IN_PATH.sub(quote(model.removeprefix("models/"), safe="@"), path, count=1)


def allowing(entries: Iterable[str]) -> re.Pattern[str] | None:
    """A pattern for `is_allowed`. An entry is `[METHOD ]PATH`, and covers all that lies under its path."""
    patterns = []
    for entry in entries:
        method, _, path = entry.strip().rpartition(" ")
        glob = ".*".join(map(re.escape, path.rstrip("/").split("*")))
        patterns.append(f"{re.escape(method.strip().upper()) or '[A-Z]+'} {glob}(?:[/:].*)?")
    return re.compile("|".join(patterns)) if patterns else None


def is_allowed(allowed: re.Pattern[str] | None, method: str, path: str) -> bool:
    decoded = unquote(path)
    return bool(allowed and not _ENDS_EARLY.search(decoded) and allowed.fullmatch(f"{method} {decoded}"))


def _escapes(path: str) -> bool:
    if path[:1] not in ("", "/"):
        return True
    for _ in range(4):
        if _DOT_SEGMENT.search(path):
            return True
        if (decoded := unquote(path)) == path:
            return False
        path = decoded
    return True
