"""How long one try is held back and waited for."""

import math
from typing import NamedTuple

from stopline.relay.upstream import HOLD_ALL, HOLD_SECONDS, SILENCE_SECONDS, STALL_SECONDS, Upstream

PROBE_SILENCE_SECONDS = 15.0


class TryLimits(NamedTuple):
    stall: float = math.inf  # without content
    silence: float = math.inf  # without a byte
    first_content: float = math.inf
    first_silence: float = math.inf  # without a byte, before the first content
    hold: float = HOLD_SECONDS
    holds_content: bool = False  # else only the preamble is held
    holds_while_silent: bool = False  # past `hold`, until the upstream's next byte


def limits_for(
    upstream: Upstream, *, hold_all: bool, replaceable: bool, probes_hang: bool, probes_cuts: bool
) -> TryLimits:
    """`replaceable`: another upstream stands ready, and the request may be sent to it after this one."""
    stall, silence = (STALL_SECONDS, SILENCE_SECONDS) if upstream.stall is None else (upstream.stall,) * 2
    hold = HOLD_ALL if hold_all else HOLD_SECONDS if upstream.hold is None else upstream.hold
    if not replaceable:
        return TryLimits(stall, silence, hold=hold, holds_content=hold == HOLD_ALL)
    # The caller of a probe must not pay for it, so a probe is kept replaceable for longer.
    first_silence = PROBE_SILENCE_SECONDS if probes_hang else math.inf
    return TryLimits(
        stall,
        silence,
        upstream.first_content,
        first_silence,
        max(hold, HOLD_SECONDS) if probes_cuts else hold,
        holds_content=hold == HOLD_ALL or probes_cuts,
        holds_while_silent=upstream.hold is None or probes_hang,
    )
