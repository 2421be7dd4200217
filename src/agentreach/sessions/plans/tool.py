"""`run_plan`, the model's way to several calls in one turn."""

from typing import TYPE_CHECKING

from agentreach.core.call import Call
from agentreach.core.outcome import Outcome
from agentreach.sessions.builtin import TEXT, Builtin, takes
from agentreach.sessions.plans.steps import RUN_PLAN

if TYPE_CHECKING:
    from agentreach.sessions.session import Session


async def _run(session: "Session", call: Call) -> Outcome:
    return await session.submit(call, session.services.plans.run)


_FLAG = {"type": "boolean"}
_STEP = takes("tool", id=TEXT, tool=TEXT, arguments={"type": "object"}, after={"type": "array", "items": TEXT})

RUN_PLAN_TOOL = Builtin(
    RUN_PLAN,
    'Several calls. An argument may be {"$from":"<id>.path"}. '
    "Writes run in order and stop at a failed one, unless parallel.",
    takes("steps", steps={"type": "array", "items": _STEP}, preview=_FLAG, parallel=_FLAG),
    read_only=False,
    run=_run,
    # The plan's own parser checks each step. It reads null as absent, and its errors show an example.
    accepts=takes("steps", steps={"type": "array"}, preview=_FLAG, parallel=_FLAG),
)
