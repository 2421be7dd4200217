"""Following a call that has not ended: a task, or a held call that may become one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.questions import Answer
from agentreach.execution.tasks.run import PREFIX
from agentreach.execution.tasks.wording import so_far
from agentreach.storage.tasks import CANCEL

if TYPE_CHECKING:
    from agentreach.sessions.session import Session

_STOPPING_SECONDS = 5.0


def running_task(outcome: Outcome) -> str | None:
    """The id of the task that this outcome promises."""
    task = outcome.task
    return task.id if task and outcome.status == "pending" and task.id.startswith(PREFIX) else None


async def status(session: "Session", id: str, wait: float | None) -> Outcome:
    if not id.startswith(PREFIX):
        held = await session.services.approvals.status(id, session.decider(session.door))
        return await status(session, task, wait) if (task := running_task(held)) else held
    try:
        return so_far(await session.services.tasks.wait(id, session.caller.scope, wait))
    except CallError as error:
        return Outcome.refusal(error)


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
