"""Follows one task of a remote agent: polls it, passes on its questions, and cancels it with the call.

The message has the brief as text, a part for each entry of `data`, and the skill as `metadata.skillId`. A value with
numbers that a double would round goes as `application/json` text instead of a data part, and such text in an answer is
read exactly. One artifact is the result; several make an object by name, or a list if their names do not differ. A
file's URL is passed on, and is not fetched.

A task that is submitted or working gives progress, with the state in `frame`. One that requires input gives a question
with one field, `answer`, and is cancelled if that is declined or cannot be put. One that requires authorisation gives a
question with no field, which the user accepts after authorising as the agent says.

A completed task is `ok`. A failed one is an `upstream_error` that executed. A rejected one is an `upstream_error` that
did not, unless the task was seen at work. A write whose task is cancelled, timed out, or out of reach for about 5 s is
`outcome_unknown`.

Reach speaks the JSON-RPC binding only, and needs no extra for it. It polls the task, at most a second apart, so a
status message that is replaced sooner may be missed. It does not check a card's signatures. Depth and cycles are not
followed through a remote agent that calls Reach back.

The agent's card is at `/.well-known/agent-card.json` under `url`, and the credential goes only to the origin of
`endpoint`, or else of `url`. A card without skills gives one tool named `ask`. Skills' tags help search, but match no
grant.
"""

import asyncio
import logging
from copy import copy
from uuid import uuid4

from agentreach.adapters.a2a.protocol import (
    Rpc,
    Sent,
    Status,
    Task,
    message_text,
    outcome_of,
)
from agentreach.adapters.transport.response import excerpt
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.elicitation import ask
from agentreach.core.errors import CallError, Declined, Failed, Interrupted
from agentreach.core.outcome import Outcome, Progress
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_outside_deadline

log = logging.getLogger("agentreach")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_MISSED_POLLS = 8
_CANCEL_SECONDS = 2.0
_ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
# Credentials never pass through a form: the user authorises as the agent says, and then accepts.
_FORMS = {"input_required": _ANSWER, "auth_required": {"type": "object", "properties": {}}}


class TaskRun:
    """One call to a remote agent, from the first message to the end of the agent's task.

    The task is polled, because every agent supports polling and a broken connection does not end it.
    """

    def __init__(self, rpc: Rpc, call: Call, background: Background) -> None:
        self._rpc = rpc
        self._call = call
        self._background = background
        self._secrets = call.tool.adapter.environment.secrets
        self._task: Task | None = None
        self._worked = False
        # Later requests use a copy of the call. They carry its credential and trace, but they neither repeat its
        # idempotency key nor change whether it counts as sent.
        self._later = copy(call)
        self._later.upstream_key = None

    async def run(self, parts: list[JsonObject], metadata: JsonObject) -> Outcome:
        """Sends the message and follows its task to the end. A task that is still unfinished on exit is cancelled.

        Args:
            parts: The A2A parts of the message.
            metadata: The message's metadata.
        """
        call = self._call
        message = {"messageId": call.upstream_key or str(uuid4()), "parts": parts, "metadata": metadata}
        # The first request runs in its own task, because only its response names the remote task that a cancelled call
        # must stop.
        opening = self._background.spawn(self._open(message))
        try:
            sent = await asyncio.shield(opening)
            if isinstance(sent, CallError):
                raise sent
            # A part may hold megabytes of JSON as text.
            if sent.task:
                return await run_outside_deadline(call, self._conclude, await self._follow(sent.task))
            return await run_outside_deadline(call, outcome_of, [], sent.message)
        finally:
            if not (opening.done() or call.sent):
                opening.cancel()
            elif not opening.done() or (self._task and not self._task.ended):
                await asyncio.wait([self._background.spawn(self._cancel(opening))], timeout=_CANCEL_SECONDS)

    async def _open(self, message: JsonObject) -> Sent | CallError:
        try:
            sent = await self._send(self._call, message)
        except CallError as error:
            return error
        self._task = sent.task
        return sent

    async def _send(self, call: Call, message: JsonObject) -> Sent:
        params = {"message": {**message, "role": "ROLE_USER"}, "configuration": {"returnImmediately": True}}
        sent = await self._rpc.request(call, "SendMessage", params, Sent)
        if not (sent.task or sent.message):
            raise Interrupted("The agent answered with neither a task nor a message.")
        return sent

    async def _follow(self, task: Task) -> Task:
        self._call.record.facts["remote_task"] = task.id
        seen: object = None
        answered: Status | None = None
        pause = _FIRST_PAUSE
        while not task.ended:
            self._worked |= task.state != "submitted"
            if (news := (task.status, task.artifacts)) != seen:
                seen, pause = news, max(pause / 2, _FIRST_PAUSE)
                said = message_text(task.status.message) or task.state
                self._call.progress(Progress(message=said, frame={"state": task.state}))
            # A task goes on showing its question until the agent has taken up the answer.
            if task.state in _FORMS and task.status != answered:
                answered, pause = task.status, _FIRST_PAUSE
                task = self._task = await self._answer(task)
            else:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE)
                task = self._task = await self._poll(task)
        return task

    async def _poll(self, task: Task) -> Task:
        missed = 0
        while True:
            try:
                return await self._rpc.request(self._later, "GetTask", {"id": task.id, "historyLength": 1}, Task)
            except CallError as error:
                if not error.outage or (missed := missed + 1) == _MISSED_POLLS:
                    raise _lost(error) from None
                await asyncio.sleep(error.retry_after or _FIRST_PAUSE * 2**missed)

    async def _answer(self, task: Task) -> Task:
        question = message_text(task.status.message) or f"The agent's task is {task.state}."
        reply = await ask(self._call, {"message": self._secrets.scrub(question), "requestedSchema": _FORMS[task.state]})
        if reply is None:
            advice = "This client cannot put that to the user, so its task is cancelled. Put the answer in a new goal."
            raise Failed(f"The agent asked: {self._quoted(question)} {advice}")
        if reply["action"] != "accept":
            raise Failed(f"The agent's task is cancelled, since the user did not answer: {self._quoted(question)}")
        content = reply.get("content") or {"answer": "Go on."}
        is_text = content.keys() == {"answer"} and isinstance(content["answer"], str)
        part = {"text": content["answer"]} if is_text else {"data": content}
        message = {"messageId": str(uuid4()), "taskId": task.id, "contextId": task.context_id, "parts": [part]}
        try:
            sent = await self._send(self._later, message)
        except CallError as error:
            raise _lost(error) from None
        return sent.task or Task(task.id, Status("TASK_STATE_COMPLETED", sent.message))

    def _conclude(self, task: Task) -> Outcome:
        if task.state == "completed":
            spoken = [] if task.artifacts else [last for last in task.history[-1:] if last.role == "ROLE_AGENT"]
            return outcome_of(task.artifacts, task.status.message or next(iter(spoken), None))
        reason = self._quoted(message_text(task.status.message)) or "It gave no reason."
        if task.state == "canceled":
            raise CallError("cancelled", f"The task was cancelled on the agent's side. {reason}", executed="unknown")
        if task.state == "rejected" and not (self._worked or task.artifacts):
            raise Declined(f"The agent rejected the task. {reason}")
        raise Failed(f"The agent's task ended as {task.state}. {reason}")

    async def _cancel(self, opening: asyncio.Task[Sent | CallError]) -> None:
        await opening
        if (task := self._task) and not task.ended:
            try:
                await self._rpc.request(self._later, "CancelTask", {"id": task.id}, Task)
            except CallError as error:
                log.warning("The remote task of trace %s may still be running: %s", self._call.trace_id, error.message)

    def _quoted(self, text: str) -> str:
        return excerpt(self._secrets.scrub(text))


def _lost(error: CallError) -> CallError:
    """Converts an error that came after the agent accepted the task, when no failure proves that nothing ran."""
    return error if error.executed == "yes" else Interrupted(f"The agent's task was lost from sight. {error.message}")
