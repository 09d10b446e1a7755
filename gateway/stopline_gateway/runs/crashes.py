"""What a dead gateway has left of a command's attempt, and so whether its job can go on."""

from datetime import timedelta
from functools import partial

from stopline.runs.record import Record
from stopline.runs.seam import Exit, Outcome
from stopline_gateway.errors import AgentUnavailableError
from stopline_gateway.journal import queries
from stopline_gateway.journal.journal import Journal
from stopline_gateway.journal.ownership import Job
from stopline_gateway.runs.agents import ConfiguredAgent, ConfiguredCommand

WENT_AWAY = "the gateway that ran this agent went away"
_COARSEST_FILE_TIME = timedelta(seconds=2)


async def end_of_open_attempt(job: Job, agent: ConfiguredAgent | None, journal: Journal) -> Exit:
    """Call it once the attempt's processes on this machine are dead."""
    if not job.within_reach:
        return Exit(Outcome.LOST, detail=f"{WENT_AWAY}, and its processes may still run on another machine")
    fresh = not (job.task.session or job.record.tools_ran or job.record.usage.tokens)
    if fresh and isinstance(agent, ConfiguredCommand) and await _saved_nothing(job.record, agent, journal):
        return Exit(Outcome.CRASHED_IDLE, detail=f"{WENT_AWAY} before the agent had begun")
    return Exit(Outcome.CRASHED if await finds_session(job, agent) else Outcome.LOST, detail=WENT_AWAY)


async def finds_session(job: Job, agent: ConfiguredAgent | None) -> bool:
    attempts = reversed(job.record.attempts)
    session = next((attempt.session for attempt in attempts if attempt.session), job.task.session)
    try:
        return bool(agent and session and await agent.has_session(session))
    except AgentUnavailableError:
        return False


async def _saved_nothing(record: Record, agent: ConfiguredCommand, journal: Journal) -> bool:
    """The journal alone cannot tell, since the agent may have worked on while its gateway hung.

    But an agent saves its session before it runs a tool, so every session of that time must be another's.
    """
    *earlier, last = record.attempts
    since = last.started_at - _COARSEST_FILE_TIME
    try:
        sessions = await agent.sessions_active_since(since)
    except AgentUnavailableError:
        return False
    if last.session in sessions:
        return False
    await journal.flush()  # a run that began just now may have named one of them
    unknown = sessions - {attempt.session for attempt in earlier}
    return await journal.read(partial(queries.belong_to_others, sessions=unknown, run=record.id, since=since))
