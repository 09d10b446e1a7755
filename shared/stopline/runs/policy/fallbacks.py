"""The keys, models and agents that a run can use, and which of them to try next."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from stopline.runs.policy.history import Streak
from stopline.runs.record import Choice, Failure
from stopline.verdict import Kind, Label

OWN = Choice()


@dataclass(slots=True)
class FailedChoice:
    kind: Kind | str | None
    ready_at: float | None  # when it is worth trying again, if ever
    proven: bool
    # Set if, without fallbacks, it would have had another attempt. That attempt is still due.
    unfinished: Streak | None = None


class Fallbacks:
    def __init__(
        self, env: Iterable[str] = (), models: Iterable[str] = (), agents: Iterable[str] = ()
    ) -> None:
        self._keys = [OWN, *(Choice(env=name) for name in env)]
        self._models = list(models)
        self._agents = [Choice(agent=name) for name in agents]
        self._failed: dict[Choice, FailedChoice] = {}  # the one that failed longest ago comes first
        self.current = OWN

    @property
    def given(self) -> bool:
        return bool(self._keys[1:] or self._models or self._agents)

    def offers(self, choice: Choice) -> bool:
        known_key = Choice(env=choice.env) in self._keys and choice.model in (None, *self._models)
        return choice in self._agents if choice.agent else known_key

    def untried(self, failure: Failure, *, same_agent: bool) -> Choice | None:
        """The first one that could mend this failure. Without `same_agent`, its session cannot go on."""
        if failure.kind is Kind.CONTENT_FILTER:
            return None
        tried = (self.current, *self._failed)
        choices: list[Choice] = []
        if same_agent and not self.current.agent and failure.label != Label.AGENT_NOT_STARTED:
            if failure.kind is not Kind.CONTEXT_OVERFLOW:
                used_keys = {choice.env for choice in tried}
                choices += [
                    replace(self.current, env=key.env) for key in self._keys if key.env not in used_keys
                ]
            if key := self._key_for_a_model(failure):
                used = {choice.model for choice in tried}
                choices += [replace(key, model=model) for model in self._models if model not in used]
        return next((choice for choice in (*choices, *self._agents) if choice not in tried), None)

    def _key_for_a_model(self, failure: Failure) -> Choice | None:
        """No model mends a refused key. A spent one may have a quota for each model, so it comes last."""
        kinds = {choice.env: failed.kind for choice, failed in self._failed.items()}
        kinds[self.current.env] = failure.kind
        usable = [key for key in self._keys if key.env in kinds and kinds[key.env] is not Kind.AUTH]
        return min(usable, key=lambda key: kinds[key.env] is Kind.QUOTA, default=None)

    def could_pass(self, now: float, patience: float, *, same_agent: bool) -> tuple[Choice, float] | None:
        """Of those that have failed, the first to be worth another try, and the wait until then."""
        waits = [
            (choice, wait)
            for choice, failed in self._failed.items()
            if failed.ready_at is not None and (same_agent or choice.agent != self.current.agent)
            if (wait := max(failed.ready_at - now, 0)) < patience or failed.unfinished
        ]
        return min(waits, key=lambda pair: pair[1], default=None)

    def change(self, to: Choice, left: FailedChoice) -> FailedChoice | None:
        """Leave the present choice. Says how the new one failed, if it has been tried before."""
        self._failed[self.current] = left
        self.current = to
        return self._failed.pop(to, None)

    def rule_out(self, agent: str | None) -> None:
        """Never return to this agent, with any key or model."""
        for choice, failed in self._failed.items():
            if choice.agent == agent:
                failed.ready_at = None
