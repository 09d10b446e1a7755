"""How long one try is held back and waited for."""

import math
from typing import NamedTuple

from stopline.relay.upstream import (
    HOLD_ALL,
    HOLD_SECONDS,
    SILENCE_SECONDS,
    STALL_SECONDS,
    WHOLE_ANSWER_SECONDS,
    Upstream,
)


class TryLimits(NamedTuple):
    stall: float = math.inf  # without content
    silence: float = math.inf  # without a byte
    first_content: float = math.inf
    hold: float = HOLD_SECONDS
    holds_content: bool = False  # else only the preamble is held
    holds_while_silent: bool = False  # past `hold`, until the upstream's next byte


def limits_for(upstream: Upstream, *, streaming: bool, hold_all: bool, replaceable: bool) -> TryLimits:
    """`replaceable`: another upstream stands ready, and the request may be sent to it after this one."""
    if upstream.stall is not None:
        stall = silence = upstream.stall
    else:
        stall, silence = (STALL_SECONDS, SILENCE_SECONDS) if streaming else (WHOLE_ANSWER_SECONDS,) * 2
    hold = HOLD_ALL if hold_all else HOLD_SECONDS if upstream.hold is None else upstream.hold
    if not replaceable:
        return TryLimits(stall, silence, hold=hold, holds_content=hold == HOLD_ALL)
    return TryLimits(
        stall,
        silence,
        upstream.first_content,
        hold,
        holds_content=hold == HOLD_ALL,
        holds_while_silent=upstream.hold is None,
    )
