"""What a stand-in OpenCode session can be scripted to do, in the order of events that 1.19.5 keeps."""

import asyncio
import time

ANSWER = "The answer is 42."
TOKENS = {
    "input": 300,
    "output": 40,
    "reasoning": 10,
    "cache": {"read": 600, "write": 100},
}  # of a response


class Session:
    def __init__(self, server, name, info):
        self.server, self.id, self.info = server, name, {"id": name, **info}
        self.messages, self.children = [], []
        self.models = []  # of each prompt
        self.status = self.script = self._task = None
        self.aborted = False
        self.polls = 0

    def emit(self, kind, **properties):
        self.server.emit(kind, sessionID=self.id, **properties)

    def play(self, play, prompt):
        async def turn():
            if not getattr(play, "opens_its_turn", False):
                self.open_turn(prompt)
            await play(self)
            self.set_status(None)

        self._task = asyncio.create_task(turn())
        return self._task

    def open_turn(self, prompt):
        self._message("user", model=self.models[-1] if self.models else None)
        self.part("text", text=prompt)
        self.set_status({"type": "busy"})

    async def abort(self):
        if not self.status:  # as in OpenCode, a turn that has not begun is not reached
            return
        self.aborted = True
        self._task.cancel()
        for child in self.children:
            await child.abort()
        if self.status["type"] == "retry":  # this looks like a clean end
            self.close_step()
            self.set_status(None)
        else:
            self.fail({"name": "MessageAbortedError", "data": {"message": "Aborted"}})

    def set_status(self, status):
        self.status = status
        self.emit("session.status", status=status or {"type": "idle"})
        if not status:
            self.emit("session.idle")

    def _message(self, role, **info):
        created = {"created": time.time() * 1000}
        info = {"id": self.server.new_id("msg"), "sessionID": self.id, "role": role, "time": created, **info}
        self.messages.append({"info": info, "parts": []})
        self.emit("message.updated", info=info)

    def open_step(self, **info):
        self._message("assistant", **info)
        self.set_status({"type": "busy"})
        self.part("step-start")

    def close_step(self, **changes):
        info = self.messages[-1]["info"]
        if changes.get("finish") not in (None, "unknown"):
            self.part("step-finish", reason=changes["finish"], tokens=TOKENS, cost=0)
        info.update(changes, time={**info["time"], "completed": int(time.time() * 1000)})
        self.emit("message.updated", info=info)

    def part(self, kind, **fields):
        message = self.messages[-1]
        part = {"id": self.server.new_id("prt"), "messageID": message["info"]["id"], "type": kind}
        message["parts"].append(part)
        return self.update(part, sessionID=self.id, **fields)

    def update(self, part, **fields):
        part.update(fields)
        self.emit("message.part.updated", part=part)
        return part

    def delta(self, part, text):
        self.emit("message.part.delta", messageID=part["messageID"], partID=part["id"], delta=text)

    def say(self, text):
        part = self.part("text", text="", time={"start": 1})
        for piece in (text[: len(text) // 2], text[len(text) // 2 :]):
            self.delta(part, piece)
        self.update(part, text=text, time={"start": 1, "end": 2})

    def fail(self, error):
        self.emit("session.error", error=error)
        self.set_status(None)
        self.close_step(error=error)


def answers(text=ANSWER, finish="stop"):
    async def play(session):
        session.open_step()
        session.say(text)
        session.close_step(finish=finish)

    return play


def fails(error):
    async def play(session):
        session.open_step()
        session.fail(error)

    return play


def retries(status, until=None):
    """Announce a retry and hold it until the `threading.Event` is set, or for ever; then answer."""

    async def play(session):
        session.open_step()
        session.set_status(status() if callable(status) else status)
        await waits(until)(session)
        session.set_status({"type": "busy"})
        session.say(ANSWER)
        session.close_step(finish="stop")

    return play


def waits(until=None):
    async def play(session):
        while not (until and until.is_set()):
            await asyncio.sleep(0.02)

    return play


def stalls(until=None):
    async def play(session):
        session.open_step()
        part = session.part("text", text="")
        session.delta(part, ANSWER[:4])
        await waits(until)(session)
        session.delta(part, ANSWER[4:])
        session.update(part, text=ANSWER, time={"end": 2})
        session.close_step(finish="stop")

    return play


def cuts_for_ever():
    async def play(session):
        while True:
            await answers("The answer ", finish="unknown")(session)
            await asyncio.sleep(0.05)

    return play


def cuts_a_tool_call():
    """The stream ends while the model still writes the call's input."""

    async def play(session):
        session.open_step()
        part = session.part("tool", tool="write", state={"status": "pending", "input": {}})
        session.close_step(finish="unknown")
        dropped = {"input": {}, "metadata": {"interrupted": True}, "time": {"start": 1, "end": 1}}
        session.update(part, state={"status": "error", "error": "Tool execution aborted", **dropped})

    return play


def uses_tool(while_it_runs=None, tool="bash", command="true", **result):
    """`while_it_runs` is a play; what it returns is the tool's error. `result` goes into its last state."""

    async def play(session):
        session.open_step()
        part = session.part("tool", tool=tool, state={"status": "pending"})
        called = {"input": {"command": command}, "time": {"start": time.time() * 1000}}
        session.update(part, state={"status": "running", **called})
        error = while_it_runs and await while_it_runs(session)
        ended = {"status": "error", "error": error} if error else {"status": "completed"}
        session.update(part, state={**part["state"], **ended, **result})
        session.close_step(finish="tool-calls")

    return play


def streams_blanks():
    async def play(session):
        session.open_step()
        text, thought = session.part("text", text=""), session.part("reasoning", text="")
        while True:
            for part, blank in ((text, " "), (text, ""), (thought, "\n")):
                session.delta(part, blank)
            await asyncio.sleep(0.02)

    return play


def asks_permission():
    async def ask(session):
        asked, reply = {"id": session.server.new_id("per"), "permission": "bash"}, asyncio.Future()
        session.server.permissions[asked["id"]] = ({**asked, "sessionID": session.id}, reply)
        session.emit("permission.asked", **asked)
        return await reply == "reject" and "The user rejected permission to use this specific tool call."

    return uses_tool(ask)


def delegates(child_play, background=False, again=False):
    """`again` calls the session's last subagent once more."""

    async def subagent(session):
        if not again:
            session.children.append(session.server.new_session(parentID=session.id, title="Look into it"))
        child = session.children[-1]
        call = session.messages[-1]["parts"][-1]
        session.update(call, state={**call["state"], "metadata": {"sessionId": child.id}})
        turn = child.play(child_play, "Look into it")
        await (asyncio.sleep(0) if background else asyncio.wait([turn]))

    return uses_tool(subagent, tool="task")


def overflows(compaction_works):
    error = {"name": "ContextOverflowError", "data": {"message": "prompt is too long: 9 tokens > 8 maximum"}}

    async def play(session):
        session.open_step()
        session.emit("session.error", error=error)
        session.close_step()
        session.open_step(summary=True)
        if not compaction_works:
            return session.fail(error)
        session.say("A summary.")
        session.close_step(finish="stop")
        return await answers()(session)

    return play


def in_turn(*plays):
    async def play(session):
        for step in plays:
            await step(session)

    return play
