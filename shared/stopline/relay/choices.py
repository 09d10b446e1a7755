"""The upstreams and keys that could serve a request, in the order in which to try them."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from stopline.relay.headers import names_account
from stopline.relay.health import Use
from stopline.relay.inbound import Inbound
from stopline.relay.paths import PathKind
from stopline.relay.upstream import StoredKey, Upstream

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

MAX_REMEMBERED = 100_000


@dataclass(slots=True, eq=False)
class UpstreamChoice:
    upstream: Upstream
    key: StoredKey | None
    model: str  # the one to send
    is_fallback: bool
    tried: bool = False
    is_last_resort: bool = False  # another key of an upstream that has failed as a whole
    retries: int = 0
    not_before: float = 0.0

    @property
    def key_name(self) -> str:
        return self.key.name if self.key else ""

    def use(self, inbound: Inbound) -> Use:
        secret = self.key.value if self.key else None if self.is_fallback else tuple(inbound.keys)
        account, endpoint = (
            hash((secret, inbound.account_headers)),
            inbound.wire.name if inbound.wire else inbound.path,
        )
        return Use(self.key_name, account, endpoint, self.model, f"{inbound.path}?{inbound.query}")

    def is_personal(self, inbound: Inbound) -> bool:
        """Whether a refusal of the key may be the caller's own doing."""
        return not self.is_fallback and (
            not self.key or any(names_account(it) for it, _ in inbound.account_headers)
        )


class Affinity:
    """Which key each caller is on, and which account holds what earlier responses stored."""

    def __init__(self) -> None:
        self._key_of_caller: dict[int, str] = {}
        self._holder: dict[int, tuple[str, str]] = {}  # only where that is not the first choice

    def choices(
        self, inbound: Inbound, asked: Upstream, upstreams: Mapping[str, Upstream], notes: list[str]
    ) -> list[UpstreamChoice]:
        choices = self._with_each_key(inbound, asked, inbound.model, is_fallback=False)
        # Another model's embeddings, say, would be useless beside the first's. But a conversation that is on
        # a fallback must be compacted there, and its responses fetched from there.
        if inbound.wire is None and "/responses/" not in inbound.path:
            return choices
        for name in asked.fallback:
            upstream = upstreams[name]
            model = upstream.models.get(inbound.model) or upstream.model or inbound.model
            if inbound.endpoint.kind is PathKind.OTHER and inbound.wire is None:  # it names no model
                model = inbound.model
            if reason := _why_unusable(inbound, upstream, model):
                notes.append(f"The fallback {name} was not used, since {reason}.")
            else:
                choices += self._with_each_key(inbound, upstream, model, is_fallback=True)
        return choices

    def matters(self, first: UpstreamChoice) -> bool:
        """Whether a request that names state could be misplaced by going to this choice."""
        return bool(self._holder) or not _is_home(first)

    def holder(self, choices: Iterable[UpstreamChoice], ids: Iterable[str]) -> UpstreamChoice:
        """The choice whose account has this state: the asked upstream's first key, unless another made it."""
        by_name = {(choice.upstream.name, choice.key_name): choice for choice in choices}
        known = (self._holder.get(hash(id)) for id in ids)
        return next((by_name[name] for name in known if name in by_name), None) or next(
            filter(_is_home, by_name.values())
        )

    def note_served(
        self, inbound: Inbound, choice: UpstreamChoice, stored_ids: Iterable[str], *, bound: bool
    ) -> None:
        """`bound`: the request had to go there, which is no reason for its caller to move."""
        if len(choice.upstream.keys) > 1 and not bound:
            _remember(self._key_of_caller, _caller_at(choice.upstream, inbound), choice.key_name)
        if not _is_home(choice):
            holder = choice.upstream.name, choice.key_name
            for id in stored_ids:
                _remember(self._holder, hash(id), holder)

    def _with_each_key(
        self, inbound: Inbound, upstream: Upstream, model: str, *, is_fallback: bool
    ) -> list[UpstreamChoice]:
        if len(keys := upstream.keys) < 2:
            return [UpstreamChoice(upstream, keys[0] if keys else None, model, is_fallback)]
        present = self._key_of_caller.get(_caller_at(upstream, inbound))
        in_order = sorted(keys, key=lambda key: key.name != present)
        return [UpstreamChoice(upstream, key, model, is_fallback) for key in in_order]


def _caller_at(upstream: Upstream, inbound: Inbound) -> int:
    """Applications may share a token, and one's bad header must not move the others off their key."""
    account = [pair for pair in inbound.account_headers if names_account(pair[0])]
    return hash((upstream.name, inbound.sender, *account))


def _is_home(choice: UpstreamChoice) -> bool:
    return not choice.is_fallback and (choice.key is None or choice.key is choice.upstream.keys[0])


def _why_unusable(inbound: Inbound, fallback: Upstream, model: str) -> str | None:
    if inbound.upstreams is not None and fallback.name not in inbound.upstreams:
        return "it is not among the caller's upstreams"
    if fallback.keys and not inbound.trusted:
        return "it has a stored key and the caller sent no token"
    if fallback.keys and not inbound.may_spend_keys_of(fallback):
        return "its stored key does not serve this path"
    if model != inbound.model and not (inbound.endpoint.model or inbound.fields.readable):
        return "the request's body could not be read to change its model"
    return None


def _remember(memory: dict[K, V], key: K, value: V) -> None:
    """The oldest half goes at once: taking a dict's first entry, time after time, is quadratic."""
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > MAX_REMEMBERED:
        for old in list(memory)[: MAX_REMEMBERED // 2]:
            del memory[old]
