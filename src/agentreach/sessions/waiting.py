"""Following a call that has not ended: a task, or a held call that may become one.

A call as a series of events: its progress, then its Outcome.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Mapping

import msgspec

from agentreach.base_session import BaseSession
from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import Json
from agentreach.core.elicitation import Answer
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome, Progress
from agentreach.results.view import with_caveats
from agentreach.storage.tasks import CANCEL
from agentreach.tasks.outcomes import PREFIX, running_task, so_far
from agentreach.util.concurrency import Polling

_STOPPING_SECONDS = 5.0


async def status(session: BaseSession, id: str, wait: float | None) -> Outcome:
    """One call may pass through several ids: a held call can become a task, and a task end in a held call."""
    engine, now = session.engine, asyncio.get_running_loop().time
    until, polling = None if wait is None else now() + wait, Polling()
    while True:
        left = None if until is None else max(until - now(), 0)
        if id.startswith(PREFIX):
            try:
                stored = so_far(await engine.tasks.wait(id, session.caller.scope, left))
            except CallError as error:
                return Outcome.refusal(error)
            outcome = await engine.approvals.refresh_outcome(stored)
            outcome.task = outcome.task or stored.task
        else:
            outcome = await engine.approvals.status(id, session.decider(session.interface))
        if outcome.status != "pending" or not outcome.task:
            outcome = await engine.results.recall.outcome(session.caller, outcome)
            # A held call and a paused plan are stored without a view, which is what adds the caveats to a text.
            outcome.text = with_caveats(outcome)
            return outcome
        if outcome.task.id != id:
            id = outcome.task.id
        elif running_task(outcome) or left == 0:
            return outcome
        else:
            await polling.wait()


async def cancel(session: BaseSession, id: str) -> Outcome:
    outcome, tasks = await session.task(id), session.engine.tasks
    if task := running_task(outcome):
        await tasks.send(task, {CANCEL: True})
        return so_far(await tasks.wait(task, session.caller.scope, _STOPPING_SECONDS, asking=False))
    if outcome.status in ("pending", "needs_approval"):
        return Outcome.refusal(CallError("conflict", f"Only a running task can be cancelled. {outcome.text}"))
    return outcome


async def answer(session: BaseSession, id: str, answers: Mapping[str, Json]) -> Outcome:
    outcome = await session.task(id)
    if not (outcome.task and running_task(outcome)):
        return outcome
    try:
        asked = {key: msgspec.convert(answers[key], Answer) for key in outcome.task.questions if key in answers}
    except msgspec.ValidationError as error:
        shape = '{"action": "accept", "content": {…}}, or the action decline or cancel'
        return Outcome.refusal(CallError("invalid_params", f"An answer is {shape}. {error}"))
    await session.engine.tasks.send(outcome.task.id, asked)
    outcome = await session.task(outcome.task.id)
    outcome.warnings += [f"No question '{key[:100]}' is waiting for an answer." for key in answers if key not in asked]
    return outcome


BACKLOG_BYTES = 8 * 1024 * 1024
_BYTES_PER_EVENT = 200


class _Backlog:
    """A back end cannot be made to wait for a reader, so a reader who falls too far behind loses the oldest."""

    def __init__(self) -> None:
        self.events: deque[tuple[Progress, int]] = deque()
        self.stirred = asyncio.Event()
        self.skipped = self._bytes = 0

    def add(self, progress: Progress) -> None:
        size = len(codec.encode(progress)) + _BYTES_PER_EVENT
        while self.events and self._bytes + size > BACKLOG_BYTES:
            self.take()
            self.skipped += 1
        self.events.append((progress, size))
        self._bytes += size
        self.stirred.set()

    def take(self) -> Progress:
        progress, size = self.events.popleft()
        self._bytes -= size
        return progress


async def stream(session: BaseSession, call: Call) -> AsyncGenerator[Progress | Outcome]:
    backlog = _Backlog()
    call.on_progress, call.patient = backlog.add, True
    work = asyncio.create_task(_to_the_end(session, call))
    work.add_done_callback(lambda _: backlog.stirred.set())
    try:
        while backlog.events or not work.done():
            if backlog.events:
                yield backlog.take()
            else:
                backlog.stirred.clear()
                await backlog.stirred.wait()
        outcome = work.result()
        if backlog.skipped:
            outcome.warnings.append(f"The stream was read too slowly, so it skipped {backlog.skipped:,} events.")
        yield outcome
    finally:
        work.cancel()


async def _to_the_end(session: BaseSession, call: Call) -> Outcome:
    outcome = await session.submit(call)
    # A call that was approved on the way has been resumed as a new one, which is not patient.
    return await session.task(task, wait=None) if (task := running_task(outcome)) else outcome
