"""The routes that say what became of held calls and unknown writes, and what an operator has decided."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from agentreach.audit.fates import DecisionPage, Fate, Fates
from agentreach.core.codec import storable
from agentreach.core.errors import CallError
from agentreach.server.auth import OPERATORS
from agentreach.server.http import Request
from agentreach.server.rest.admin import may_settle, tenant_of
from agentreach.server.rest.sessions import decider_of
from agentreach.server.routes import Routes, operators, per_tenant
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.audit import AuditPage, AuditQuery

routes = Routes()


class Paging(Struct, forbid_unknown_fields=True):
    """The page of a listing."""

    cursor: Annotated[int, Meta(ge=0, le=2**62)] | None = None


@routes.add("GET", "/v1/admin/calls", per_tenant(operators("auditor")))
async def calls(request: Request, query: AuditQuery) -> AuditPage:
    """Read the audit, with a `fate` on each record whose call was held, or was in doubt and has been settled."""
    page = await request.reach.audit.query(replace(query, tenant=tenant_of(request, query.tenant)))
    fates = Fates(request.reach.engine.store)
    for record in page.records:
        if fate := await fates.of_record(record):
            record["fate"] = fate
    return page


@routes.add("GET", "/v1/admin/approvals/{id}", per_tenant(OPERATORS))
async def held_call_fate(request: Request, id: str) -> Fate:
    """See what became of a held call on which this operator may decide."""
    store, decider = request.reach.engine.store, decider_of(request, deliver=False)
    hold = await ApprovalTable(store).get(id)
    if not (hold and decider.sees(hold) and decider.may(hold, approve=False)):
        raise CallError("not_found", f"There is no approval '{storable(id[:100])}'.")
    return await Fates(store).of_hold(hold)


@routes.add("GET", "/v1/admin/unknown/{trace_id}", per_tenant(OPERATORS))
async def unknown_write_fate(request: Request, trace_id: str) -> Fate:
    """See how a write with an unknown outcome was settled."""
    fates = Fates(request.reach.engine.store)
    record = await fates.record(storable(trace_id))
    is_own = record and request.principal.tenant in (None, record["tenant"]) and may_settle(request, record)
    if not (record and is_own and record["code"] == "outcome_unknown"):
        raise CallError("not_found", "No write with this trace id is in doubt.")
    return await fates.of_record(record) or Fate("pending")


@routes.add("GET", "/v1/admin/decisions", per_tenant(OPERATORS))
async def own_decisions(request: Request, query: Paging) -> DecisionPage:
    """List the calls that this operator has approved, rejected or settled, newest first."""
    who = request.principal
    return await Fates(request.reach.engine.store).decided_by(who.name, who.tenant, query.cursor)
