"""Which model names may stand in metrics and totals. Callers choose them, so their number is bounded."""

import re
from collections import defaultdict

from stopline.redaction import Redactor
from stopline_gateway.metrics import OTHER

MOST_MODELS = 50  # for each upstream
_NAME = re.compile(r"[A-Za-z0-9_.:/@+\[\]-]{1,100}")


class ModelNames:
    """A name counts once the upstream has served it, so misspelt ones never take a place."""

    def __init__(self) -> None:
        self.redactor = Redactor()
        self._served: defaultdict[str, set[str]] = defaultdict(set)

    def name(self, upstream: str, model: str, *, served: bool = False) -> str:
        known = self._served[upstream]
        if model in known:
            return model
        if served and len(known) < MOST_MODELS and self.shown(model) == model:
            known.add(model)
            return model
        return OTHER

    def shown(self, model: str) -> str:
        """Unbounded in number. Whatever is not plainly a name may be a secret or a prompt."""
        return model if _NAME.fullmatch(model) and self.redactor.redact(model) == model else OTHER
