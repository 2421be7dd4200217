"""Running a plan."""

from typing import Any

from msgspec import Struct

from agentreach.core.outcome import Outcome
from agentreach.server.callers import session_of
from agentreach.server.http import Request
from agentreach.server.rest.calls import Positive
from agentreach.server.routes import CALLERS, Routes

routes = Routes()


class RunBody(Struct, forbid_unknown_fields=True):
    steps: list[dict[str, Any]]
    preview: bool = False
    intent: str | None = None
    budget: Positive | None = None
    decision_id: str | None = None
    save_as: str | None = None


@routes.add("POST", "/v1/run", CALLERS)
async def run(request: Request, body: RunBody) -> Outcome:
    """Run a plan of steps, each with `id`, `tool` and `arguments`. It honours `Idempotency-Key`, as a call does."""
    session = await session_of(request, "rest")
    key = request.header(b"idempotency-key")
    running = session.run(
        body.steps,
        preview=body.preview,
        intent=body.intent,
        budget=body.budget,
        decision_id=body.decision_id,
        save_as=body.save_as,
        idempotency_key=key and key.strip('"'),
    )
    return await request.watching(running)
