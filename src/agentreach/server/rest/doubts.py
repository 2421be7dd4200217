"""Writes with unknown outcomes, for a person to settle."""

from msgspec import Struct

from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.server.callers import OPERATORS, door_of
from agentreach.server.http import Request
from agentreach.server.routes import Routes

routes = Routes()

_CONFIRMED = "A person checked, and this call took effect. Its result was lost."


class UnknownWrites(Struct):
    records: list[JsonObject]
    """As in the audit."""


class Settlement(Struct, forbid_unknown_fields=True):
    took_effect: bool
    reason: str = ""


@routes.add("GET", "/v1/admin/unknown", OPERATORS)
async def unknown_writes(request: Request) -> UnknownWrites:
    """List the latest writes that may or may not have taken effect, and that this operator may settle."""
    return UnknownWrites([record for record in await request.reach.doubts.unsettled() if _may_settle(request, record)])


@routes.add("POST", "/v1/admin/unknown/{trace_id}", OPERATORS)
async def settle(request: Request, trace_id: str, body: Settlement) -> Settlement:
    """Say whether such a write took effect. An identical call is then no longer held for approval on its account."""
    reach = request.reach
    for record in await reach.doubts.unsettled(trace_id):
        if not _may_settle(request, record):
            raise CallError("forbidden", "This needs the role admin or approver, or the one that approves the tool.")
        confirmed = Outcome(text=_CONFIRMED, tool=record["tool"], version=record["version"])
        if await reach.doubts.settle(trace_id, confirmed if body.took_effect else None):
            detail = {"tool": record["tool"], "took_effect": body.took_effect, "reason": body.reason}
            await reach.audit.change(
                request.principal.name, "write.settle", trace_id, detail | {"via": door_of(request)}
            )
            return body
    raise CallError("not_found", "No write with this trace id is in doubt. It may have been settled already.")


def _may_settle(request: Request, record: JsonObject) -> bool:
    tool = request.reach.registry.named(record["tool"])
    return bool({"admin", "approver", tool and tool.spec.approver} & set(request.principal.roles))
