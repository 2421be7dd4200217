"""Following a task or a held call."""

from typing import Annotated

from msgspec import Meta, Struct

from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Outcome
from agentreach.execution.tasks.wording import so_far
from agentreach.server.callers import session_of
from agentreach.server.http import Request
from agentreach.server.rest.hosting import decider_of
from agentreach.server.routes import CALLERS, DECIDERS, Audience, Routes, operators
from agentreach.sessions.following import running_task

routes = Routes()

_LONGEST_WAIT = 30
_APPROVERS = operators("approver")
_FOLLOWERS = Audience(
    f"{CALLERS.description}, or {_APPROVERS.description}", lambda who: CALLERS.admits(who) or _APPROVERS.admits(who)
)


class TaskQuery(Struct):
    wait: Annotated[float, Meta(ge=0)] = 0
    """Seconds to wait for a running task's end or question, of which 30 count."""


class AnswersBody(Struct, forbid_unknown_fields=True):
    answers: dict[str, JsonObject]


@routes.add("GET", "/v1/tasks/{id}", _FOLLOWERS)
async def task(request: Request, id: str, query: TaskQuery) -> Outcome:
    """See what has become of a task, or of a held call by its approval id."""
    who, wait = request.principal, min(query.wait, _LONGEST_WAIT)
    if who.caller:
        outcome = await (await session_of(request, "rest")).task(id, wait=wait)
        if outcome.task or not (outcome.error and outcome.error.code == "not_found" and DECIDERS.admits(who)):
            return outcome
    held = await request.reach.approvals.status(id, decider_of(request, deliver=False))
    if running := running_task(held):
        return so_far(await request.reach.services.tasks.wait(running, None, wait))
    return held


@routes.add("POST", "/v1/tasks/{id}/cancel", CALLERS)
async def cancel_task(request: Request, id: str) -> Outcome:
    """Stop a task, and get its Outcome."""
    return await (await session_of(request, "rest")).cancel(id)


@routes.add("POST", "/v1/tasks/{id}/answers", CALLERS)
async def answer_task(request: Request, id: str, body: AnswersBody) -> Outcome:
    """Give the user's answers to a task's questions, by their keys."""
    return await (await session_of(request, "rest")).answer(id, body.answers)
