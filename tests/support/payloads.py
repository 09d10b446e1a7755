"""The payload fixtures in tests/parity/fixtures: one failure report each, with the verdict it must get."""

import copy
import json
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Fixture:
    name: str
    about: str
    stored: object
    verdict: dict
    status: int | None = None
    headers: dict | None = None
    next_in: float | None = None  # seconds; OpenCode's `next` is a point in time, which a file cannot hold

    def payload(self, now=None):
        payload = copy.deepcopy(self.stored)
        if self.next_in is not None:
            payload["next"] = round(((time.time() if now is None else now) + self.next_in) * 1000)
        return payload

    @property
    def is_retry_status(self):
        return self.name.startswith("retry-")

    @property
    def is_opencode_error(self):
        return self.name.startswith("error-")

    @property
    def is_provider_body(self):
        return self.name.startswith("body-")


def _load(path):
    fields = json.loads(path.read_text(encoding="utf-8"))
    return Fixture(name=path.stem, stored=fields.pop("payload"), **fields)


FIXTURES = [
    _load(path) for path in sorted((Path(__file__).parents[1] / "parity" / "fixtures").glob("*.json"))
]
