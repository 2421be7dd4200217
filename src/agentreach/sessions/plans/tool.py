"""`run_plan`, the model's way to several calls in one turn."""

from typing import TYPE_CHECKING

from agentreach.core.call import Call
from agentreach.core.outcome import Outcome
from agentreach.sessions.builtin import Builtin, takes
from agentreach.sessions.plans.steps import RUN_PLAN

if TYPE_CHECKING:
    from agentreach.sessions.session import Session


async def _run(session: "Session", call: Call) -> Outcome:
    return await session.submit(call, session.services.plans.run)


RUN_PLAN_TOOL = Builtin(
    RUN_PLAN,
    'Several calls at once. steps: [{id,tool,arguments}]. An argument may be {"$from":"<id>.path"}.',
    takes("steps", steps={"type": "array", "items": {"type": "object"}}, preview={"type": "boolean"}),
    read_only=False,
    run=_run,
)
