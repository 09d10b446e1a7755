"""An agent's output, taken through its dialect and the policy, with no process."""

import json
from typing import NamedTuple

from stopline.agents.catalog import spec_of
from stopline.agents.command_line import Form
from stopline.agents.output import AgentOutput
from stopline.runs.limits import Limits
from stopline.runs.policy.attempt import Ending
from stopline.runs.seam import Exit, Traits
from stopline.runs.state import RunState
from tests.support.recordings import Recording


class Replayed(NamedTuple):
    ending: Ending
    observations: list
    printed: bytes
    state: RunState
    rested: bool  # at the end of the output, silence did not count against the agent

    @property
    def label(self):
        return self.ending.failure and self.ending.failure.label

    def seen(self, kind):
        return [observation for observation in self.observations if type(observation) is kind]


class _Printout(bytearray):
    hold, drop_held = bytearray.extend, bytearray.clear


def replay(agent, *output, code=0, form=None, piece=None, arguments=None):
    """Each of `output` is an event, or (stream, text). With no `form`, the agent is behind a wrapper.

    A `code` of `None` means that it hangs. `piece` cuts the output into reads of that many bytes.
    `arguments` are those of its command.
    """
    state, observations, printout = RunState(Limits(), Traits(), 0), [], _Printout()
    state.begin_attempt(0)

    def observe(observation):
        observations.append(observation)
        state.observe(observation, 0)

    dialect = spec_of(agent).dialect(observe, printout, form or Form.EVENTS)
    dialect.command_line = arguments and spec_of(agent).command_line(arguments.split())
    reader = AgentOutput(dialect, asked=bool(form))
    for item in output:
        stream, text = ("stdout", json.dumps(item) + "\n") if isinstance(item, dict) else item
        data = text if isinstance(text, bytes) else text.encode()
        for at in range(0, len(data), piece or 1 << 16):
            getattr(reader, stream)(data[at : at + (piece or 1 << 16)])
    rested = state.facts.clock.resting
    if code is None:
        state.tick(1e6)
    reader.end(code, stopped=code is None)
    return Replayed(state.end_attempt(Exit(code=code), 0), observations, bytes(printout), state, rested)


def played(agent, name, **options):
    recording = Recording(agent, name)
    return replay(agent, *recording.lines, code=recording.code, **options)
