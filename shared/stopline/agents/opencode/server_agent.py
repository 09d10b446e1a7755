"""A running OpenCode server as an agent: one attempt is one prompt in one session."""

import asyncio
import contextlib
import math
import time
from collections.abc import Collection, Iterable

from stopline.agents.opencode.api import OpenCodeError, session_path
from stopline.agents.opencode.follower import Follower, LostError, obey
from stopline.agents.opencode.server import OpenCodeServer
from stopline.agents.opencode.server_dialect import model_of
from stopline.json_values import Object, object_at, objects_in, text_at
from stopline.processes.tasks import first_of
from stopline.runs.observations import Observation, SessionKnown, ToolEnded
from stopline.runs.seam import Exit, Link, Outcome, Traits, Turn

START_SECONDS = 180.0  # a directory's first request waits for its plugins to install
UNSENT_SECONDS = 5.0
TURN_START_SECONDS = 10.0  # a turn begins within milliseconds of its prompt being stored
LATE_START_SECONDS = 2.0
# As `opencode run` does: these tools wait for a person.
_UNATTENDED = [
    {"permission": name, "action": "deny", "pattern": "*"} for name in ("question", "plan_enter", "plan_exit")
]


def split_model(model: str) -> tuple[str, str]:
    provider, _, name = model.strip().partition("/")
    if not (provider and name):
        raise ValueError(f"{model!r} is not PROVIDER/MODEL, such as anthropic/claude-sonnet-5-5")
    return provider, name


def check_fallbacks(environments: Collection[object], models: Iterable[str]) -> None:
    """Raises ValueError for a fallback that a server cannot follow. Call it before any run starts."""
    if environments:
        raise ValueError(
            "a running OpenCode server keeps its own environment, so a fallback cannot change it: "
            "give the server a second provider with the other key, and fall back to that provider's model"
        )
    for model in models:
        split_model(model)


class OpenCodeAgent:
    traits = Traits(stoppable_descendants=True, adoptable=True)

    def __init__(self, server: OpenCodeServer, model: str | None = None, agent: str | None = None) -> None:
        """Without `model` or `agent`, the server's defaults hold."""
        self.server = server
        self.model = split_model(model) if model else None
        self.agent = agent

    async def attempt(self, turn: Turn, link: Link) -> Exit:
        try:
            check_fallbacks(turn.environment, [turn.model] if turn.model else [])
        except ValueError as error:
            return Exit(Outcome.NOT_STARTED, detail=str(error))
        return await _ServerAttempt(self, turn, link).run()


class _UnsentError(LostError):
    """A crash or a broken connection kept the prompt from arriving, so it is safe to send."""


class _ServerAttempt:
    """Its handle is `SESSION/COUNT`: the session, and how many messages that held before the prompt."""

    def __init__(self, agent: OpenCodeAgent, turn: Turn, link: Link) -> None:
        self._agent = agent
        self._server = agent.server
        self._api = agent.server.api
        self._turn = turn
        self._link = link
        self._session = turn.adopt.partition("/")[0] if turn.adopt else turn.resume or ""
        self._model = split_model(turn.model) if turn.model else agent.model
        self._unsorted: list[Observation] | None = [] if turn.adopt else None  # until the first poll is over
        # Until a resumed session's messages are known, a late event of its failed turn would pass for ours.
        followed = self._session if turn.adopt else ""
        self._follower = Follower(self._server, self._observe, followed, refuses=True)
        if turn.adopt:  # or the last events of the turn could end it before a poll has read the rest
            self._follower.dialect.missed_events()
        self._sent_at = time.monotonic() if turn.adopt else None  # since when a prompt may be there
        self._accepted = False  # the server said that it has the prompt
        self._names_checked = False
        self._model_listed = False
        self._stored_at = math.inf  # when the prompt was first seen in the session

    async def run(self) -> Exit:
        try:
            ended = await self._until_over_or_stopped()
            if self._sent_at is None or await self._stop():
                return ended
            return Exit(Outcome.LOST, detail=ended.detail or "the OpenCode server did not confirm the stop")
        except Exception:
            await self._stop()
            raise
        finally:
            self._follower.close()

    def _observe(self, observation: Observation) -> None:
        if self._unsorted is None:
            self._link.observe(observation)
        else:
            self._unsorted.append(observation)

    async def _until_over_or_stopped(self) -> Exit:
        try:
            await first_of(self._work(), obey(self._link, self._api))
        except LostError as error:
            return Exit(Outcome.LOST, detail=str(error))
        except OpenCodeError as error:
            nothing_ran = self._turn.number == 1 and not self._turn.adopt
            return Exit(Outcome.NOT_STARTED if nothing_ran else Outcome.LOST, detail=str(error))
        return Exit()

    async def _work(self) -> None:
        if self._turn.adopt:
            await self._adopt(int(self._turn.adopt.partition("/")[2]))
        else:
            await self._begin()
        try:
            await self._follower.follow(self._no_response)
        except _UnsentError:
            await self._begin()
            await self._follower.follow(self._no_response)

    async def _adopt(self, held_before: int) -> None:
        try:
            if held_before:
                earlier = _ids(await self._messages())[:held_before]
                self._unsorted = []  # the follower that is replaced here knew nothing of the earlier turns
                self._follow(earlier)
                self._follower.dialect.missed_events()
            self._follower.dialect.turn.muted = True  # the last owner has published this much of the answer
            with contextlib.suppress(OpenCodeError):
                await self._follower.poll()
        finally:
            self._follower.dialect.turn.muted = False
            observations, self._unsorted = self._unsorted or [], None
            for observation in self._follower.dialect.in_call_order(observations):
                if isinstance(observation, ToolEnded):  # told in an instant, polling would look like a loop
                    observation = observation._replace(result_hash=None)
                self._link.observe(observation)
        self._follower.heard = True
        self._follower.missed_events()

    async def _begin(self) -> None:
        messages, children = [], []
        if self._turn.resume:
            messages = await self._messages()
            if not self._model and messages and (first := model_of(messages[0])):
                self._model = split_model(first)  # or the session would stay on a fallback's model
            if messages and "completed" not in object_at(messages[-1], "time"):
                # A failed turn goes idle before it has cleaned up, and drops a prompt that comes meanwhile.
                await self._api.request("POST", session_path(self._session, "/abort"))
            with contextlib.suppress(OpenCodeError):
                listed = await self._api.get(session_path(self._session, "/children"))
                children = objects_in(listed)
        else:
            # Without a title, OpenCode spends a provider request on making one up.
            asked = {"title": f"stopline {self._turn.run}", "permission": _UNATTENDED}
            created = await self._api.request("POST", "/session", asked, seconds=START_SECONDS)
            self._session = text_at(created, "id")
            if not self._session:
                raise OpenCodeError(f"{self._api.url} made no session; is it an OpenCode server?")
        self._link.observe(SessionKnown(self._session))
        await self._server.subscribed()
        await self._link.commit(f"{self._session}/{len(messages)}")
        self._follow(_ids(messages + children))
        await self._prompt()

    def _follow(self, earlier: list[str]) -> None:
        self._follower.close()
        known = set(earlier)
        self._follower = Follower(
            self._server,
            self._observe,
            self._session,
            lambda info: text_at(info, "id") in known,
            refuses=True,
        )
        self._follower.dialect.resumed = bool(known)

    async def _messages(self) -> list[Object]:
        messages = await self._api.get(session_path(self._session, "/message"))
        return [object_at(message, "info") for message in objects_in(messages)]

    async def _prompt(self) -> None:
        body: Object = {"parts": [{"type": "text", "text": self._turn.prompt}]}
        if model := self._model:
            body["model"] = {"providerID": model[0], "modelID": model[1]}
        if self._agent.agent:
            body["agent"] = self._agent.agent
        self._sent_at = time.monotonic()
        try:
            await self._api.request("POST", session_path(self._session, "/prompt_async"), body)
            self._accepted = True
        except OpenCodeError as error:
            if error.status and error.status < 500:
                self._sent_at = None
                raise
            self._sent_at = time.monotonic()
            self._follower.missed_events()  # it may have arrived all the same: the session will tell

    async def _no_response(self) -> None:
        """A poll found the session idle, with no answer under way."""
        turn = self._follower.dialect.turn
        if not self._names_checked:
            self._names_checked = True
            if unknown := await self._unknown_name():
                turn.error(_error(unknown))
        if turn.begun or turn.failed:
            return
        if turn.prompted:
            self._stored_at = min(self._stored_at, time.monotonic())
        if time.monotonic() - self._stored_at > TURN_START_SECONDS:
            await self._follower.tear_down()
            guess = "" if self._model_listed else ", as it does with an unknown model"
            turn.error(_error(f"OpenCode stored the prompt and never responded{guess}"))
            return
        assert self._sent_at is not None
        waited = time.monotonic() - self._sent_at
        if waited > START_SECONDS:
            raise LostError("the OpenCode server took the prompt and never began on it")
        if waited > UNSENT_SECONDS and not (self._accepted or turn.prompted):
            if not self._turn.resume:  # so that a late copy of the prompt has nowhere to run
                await self._server.delete_session(self._session)
            raise _UnsentError("the prompt did not reach the OpenCode server")

    async def _unknown_name(self) -> str | None:
        """OpenCode tells of an unknown model or agent in an event only, so a poller must look them up."""
        with contextlib.suppress(OpenCodeError):
            if name := self._agent.agent:
                agents = [text_at(agent, "name") for agent in objects_in(await self._api.get("/agent"))]
                if agents and name not in agents:
                    return f'Agent not found: "{name}".'
            if model := self._model:
                config = await self._api.get("/config/providers")
                if isinstance(config, dict) and "providers" in config:
                    offered = {
                        text_at(p, "id"): object_at(p, "models") for p in objects_in(config["providers"])
                    }
                    self._model_listed = model[1] in offered.get(model[0], ())
                    if not self._model_listed:
                        return f"Model not found: {'/'.join(model)}."
        return None

    async def _stop(self) -> bool:
        """An abort that comes before the turn has begun does nothing, and the prompt then runs."""
        turn = self._follower.dialect.turn
        with contextlib.suppress(TimeoutError, OpenCodeError, LostError):
            async with asyncio.timeout(LATE_START_SECONDS):
                while not (turn.begun or turn.failed):
                    await self._follower.poll()
                    await asyncio.sleep(0.05)
        may_yet_begin = not (turn.begun or turn.failed)
        if may_yet_begin and not self._turn.resume:
            with contextlib.suppress(OpenCodeError):
                await self._api.request("DELETE", session_path(self._session), seconds=1)
                may_yet_begin = False
        return await self._follower.tear_down() and not may_yet_begin


def _ids(infos: list[Object]) -> list[str]:
    return [text_at(info, "id") for info in infos]


def _error(message: str) -> Object:
    return {"name": "UnknownError", "data": {"message": message}}
