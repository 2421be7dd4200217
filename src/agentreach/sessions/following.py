"""Following a call that has not ended: a task, or a held call that may become one."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.questions import Answer
from agentreach.execution.polling import Polling
from agentreach.execution.tasks.run import PREFIX
from agentreach.execution.tasks.wording import so_far
from agentreach.results.status import with_caveats
from agentreach.storage.tasks import CANCEL

if TYPE_CHECKING:
    from agentreach.sessions.session import Session

_STOPPING_SECONDS = 5.0


def running_task(outcome: Outcome) -> str | None:
    """The id of the task that this outcome promises."""
    task = outcome.task
    return task.id if task and outcome.status == "pending" and task.id.startswith(PREFIX) else None


async def status(session: "Session", id: str, wait: float | None) -> Outcome:
    """One call may pass through several ids: a held call can become a task, and a task end in a held call."""
    services, now = session.services, asyncio.get_running_loop().time
    until, polling = None if wait is None else now() + wait, Polling()
    while True:
        left = None if until is None else max(until - now(), 0)
        if id.startswith(PREFIX):
            try:
                stored = so_far(await services.tasks.wait(id, session.caller.scope, left))
            except CallError as error:
                return Outcome.refusal(error)
            outcome = await services.approvals.caught_up(stored)
            outcome.task = outcome.task or stored.task
        else:
            outcome = await services.approvals.status(id, session.decider(session.door))
        if outcome.status != "pending" or not outcome.task:
            outcome = await services.results.recall.outcome(session.caller, outcome)
            # A held call and a paused plan are stored without a view, which is what adds the caveats to a text.
            outcome.text = with_caveats(outcome)
            return outcome
        if outcome.task.id != id:
            id = outcome.task.id
        elif running_task(outcome) or left == 0:
            return outcome
        else:
            await polling.wait()


async def cancel(session: "Session", id: str) -> Outcome:
    outcome, tasks = await session.task(id), session.services.tasks
    if task := running_task(outcome):
        await tasks.send(task, {CANCEL: True})
        return so_far(await tasks.wait(task, session.caller.scope, _STOPPING_SECONDS, asking=False))
    if outcome.status in ("pending", "needs_approval"):
        return Outcome.refusal(CallError("conflict", f"Only a running task can be cancelled. {outcome.text}"))
    return outcome


async def answer(session: "Session", id: str, answers: Mapping[str, Json]) -> Outcome:
    outcome = await session.task(id)
    if not (outcome.task and running_task(outcome)):
        return outcome
    try:
        asked = {key: msgspec.convert(answers[key], Answer) for key in outcome.task.questions if key in answers}
    except msgspec.ValidationError as error:
        shape = '{"action": "accept", "content": {…}}, or the action decline or cancel'
        return Outcome.refusal(CallError("invalid_params", f"An answer is {shape}. {error}"))
    await session.services.tasks.send(outcome.task.id, asked)
    outcome = await session.task(outcome.task.id)
    outcome.warnings += [f"No question '{key[:100]}' is waiting for an answer." for key in answers if key not in asked]
    return outcome
