"""Follows, cancels and answers a call that has not ended: a task, or a held call that may become a task."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import wraps
from typing import ParamSpec

import msgspec

from agentreach.approvals.outcomes import store_down
from agentreach.base_session import BaseSession
from agentreach.core.codec import Json
from agentreach.core.elicitation import Answer
from agentreach.core.errors import CallError, StoreError
from agentreach.core.outcome import Outcome
from agentreach.plans.plan import TASK_PREFIX
from agentreach.results.view import with_caveats
from agentreach.storage.tasks import CANCEL
from agentreach.tasks.outcomes import PREFIX, running_task, task_outcome
from agentreach.util.concurrency import Polling

_STOPPING_SECONDS = 5.0


P = ParamSpec("P")


def _always_answering(request: Callable[P, Awaitable[Outcome]]) -> Callable[P, Awaitable[Outcome]]:
    """Has a request return an outcome, instead of raising, when the store is down."""

    @wraps(request)
    async def answering(*arguments: P.args, **keywords: P.kwargs) -> Outcome:
        try:
            return await request(*arguments, **keywords)
        except StoreError as error:
            return store_down(error, "unknown")

    return answering


@_always_answering
async def status(session: BaseSession, id: str, wait: float | None) -> Outcome:
    """Returns the present outcome of a task or a held call, waiting up to `wait` seconds for a running task.

    One call may pass through several ids, because a held call can become a task and a task can end in a held call.
    """
    engine, now = session.engine, asyncio.get_running_loop().time
    until, polling = None if wait is None else now() + wait, Polling()
    while True:
        left = None if until is None else max(until - now(), 0)
        if id.startswith(PREFIX):
            try:
                stored = task_outcome(await engine.tasks.wait(id, session.caller.scope, left))
            except CallError as error:
                return Outcome.refusal(error)
            outcome = await engine.approvals.refresh_outcome(stored)
            outcome.task = outcome.task or stored.task
        elif id.startswith(TASK_PREFIX):
            outcome = await engine.plans.paused.status(id, session.caller)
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


@_always_answering
async def cancel(session: BaseSession, id: str) -> Outcome:
    """Asks a running task to stop, and waits briefly for its outcome. A call that has ended is returned as it is."""
    if id.startswith(TASK_PREFIX):
        await session.engine.plans.paused.status(id, session.caller, cancel=True)
    outcome, tasks = await session.task(id), session.engine.tasks
    if task := running_task(outcome):
        await tasks.send(task, {CANCEL: True})
        return task_outcome(await tasks.wait(task, session.caller.scope, _STOPPING_SECONDS, asking=False))
    if outcome.status in ("pending", "needs_approval"):
        return Outcome.refusal(CallError("conflict", f"Only a running task can be cancelled. {outcome.text}"))
    return outcome


@_always_answering
async def answer(session: BaseSession, id: str, answers: Mapping[str, Json]) -> Outcome:
    """Passes the user's answers to a running task, and warns of any answer that no question waits for."""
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
