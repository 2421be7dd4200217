"""The operators' routes for the audit, keys, agents, sessions, and writes whose outcome is unknown."""

from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from agentreach.access.identity import KeyKind
from agentreach.access.principal import SUBJECT
from agentreach.approvals.approver import Approver
from agentreach.audit.fates import SETTLEMENT
from agentreach.audit.reader import Ended, Mark, StoredAudit
from agentreach.audit.usage import recorded_usage
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.results.store import Variable
from agentreach.server.auth import OPERATORS, interface_of
from agentreach.server.http import Request
from agentreach.server.routes import Routes, operators, per_tenant
from agentreach.storage.audit import AuditPage, AuditQuery
from agentreach.storage.audit_readers import SessionPage, SessionQuery
from agentreach.storage.results import Usage

routes = Routes()


class Holder(Struct, forbid_unknown_fields=True):
    """The holder of a key."""

    kind: KeyKind
    name: str


class Rotation(Holder):
    """A request to replace a holder's key."""

    grace: Annotated[float, Meta(ge=0)] = 0
    """Seconds for which the old key still works."""


class Following(Struct, forbid_unknown_fields=True):
    """A request for the calls that ended after a position in the audit."""

    query: AuditQuery = field(default_factory=AuditQuery)
    """Only its filters count."""
    after: Mark | None = None


class NewKey(Struct):
    """A key that was just made."""

    key: str


@routes.add("GET", "/healthz", None)
async def health(request: Request) -> JsonObject:
    """Check that the process answers."""
    return {"status": "ok"}


@routes.add("GET", "/v1/admin/audit", per_tenant(operators("auditor")))
async def audit(request: Request, query: AuditQuery) -> AuditPage:
    """Read the audit, newest first."""
    return await request.reach.audit.query(_confined(request, query))


@routes.add("POST", "/v1/admin/audit/follow", per_tenant(operators("auditor")))
async def follow_audit(request: Request, body: Following) -> Ended:
    """Read the calls that have ended after a mark, and get the next mark. With none, get the mark of the present."""
    return await StoredAudit(request.reach.engine.store).ended(_confined(request, body.query), body.after)


def _confined(request: Request, query: AuditQuery) -> AuditQuery:
    return replace(query, tenant=tenant_of(request, query.tenant))


def tenant_of(request: Request, asked: str | None) -> str | None:
    """Returns the tenant that a request is about. A tenant's operator may leave it out, and cannot name another."""
    own = request.principal.tenant
    if own is not None and asked not in (None, own):
        raise CallError("forbidden", f"You operate only the tenant '{own}'.")
    return asked if own is None else own


@routes.add("POST", "/v1/admin/keys/rotate", operators())
async def rotate_key(request: Request, body: Rotation) -> NewKey:
    """Replace a key. The new one is shown only in this answer."""
    key = await request.reach.identity.rotate(body.kind, body.name, grace=body.grace, by=request.principal.name)
    return NewKey(key)


@routes.add("POST", "/v1/admin/keys/revoke", operators())
async def revoke_key(request: Request, body: Holder) -> Holder:
    """End every key of one holder, and the session tokens that they asked for."""
    await request.reach.identity.revoke(body.kind, body.name, by=request.principal.name)
    return body


_LATEST_VARIABLES = 100
_LONGEST_HISTORY = 10_000


class Operator(Struct, omit_defaults=True):
    """An operator's name and roles, and the tenant to which the operator is confined."""

    name: str
    roles: list[str]
    tenant: str | None = None


class OfAgent(Struct, forbid_unknown_fields=True):
    """Names the agent that a request is about."""

    agent: str | None = None
    """Absent for the owner."""


class SessionState(Struct):
    """A session's context keys, variables and token use."""

    context: list[str]
    """The names of what the host has set. The values are the host's own business."""
    variables: list[Variable] | None
    """The latest 100. Null past 10,000 calls, where numbering them would hold up other calls."""
    usage: Usage


@routes.add("GET", "/v1/admin/me", per_tenant(OPERATORS))
async def me(request: Request) -> Operator:
    """See whose key this is."""
    return Operator(request.principal.name, list(request.principal.roles), request.principal.tenant)


@routes.add("GET", "/v1/admin/sessions", per_tenant(operators("auditor")))
async def sessions(request: Request, query: SessionQuery) -> SessionPage:
    """List the sessions that made the latest calls."""
    stats = request.reach.engine.stats
    await stats.refresh()
    return await stats.index.sessions(query, request.principal.tenant)


@routes.add("GET", "/v1/admin/sessions/{id:path}", per_tenant(operators("auditor")))
async def session(request: Request, id: str, query: OfAgent) -> SessionState:
    """See a session's variables and token use. The audit has its calls."""
    engine = request.reach.engine
    caller = Caller(query.agent, id)
    stored = await engine.sessions.find(caller)
    caller, context = (stored, stored.context) if stored else (caller, None)
    memory = engine.results.memory
    usage = await memory.usage(caller)
    own = request.principal.tenant
    if context is None and not usage.calls:
        # A signed-in user's session is not stored, and neither is an expired one. Its latest call says whose it is.
        latest = (
            await request.reach.audit.query(
                AuditQuery(agent=query.agent, session=id, tenant=own, changes=False, limit=1)
            )
        ).records
        user, tenant = (latest[0]["user"], latest[0]["tenant"]) if latest else (None, None)
        hosted = not id.startswith(SUBJECT) and (user or tenant) is not None
        caller = Caller(query.agent, id, hosted, user=user, tenant=tenant)
        usage = await memory.usage(caller)
    if own not in (None, caller.tenant):
        raise CallError("not_found", f"The tenant '{own}' has no such session.")
    variables = (await memory.variables(caller))[-_LATEST_VARIABLES:] if usage.calls <= _LONGEST_HISTORY else None
    recorded = await recorded_usage(request.reach.audit, query.agent, id, own, _LONGEST_HISTORY)
    return SessionState(list(context or ()), variables, recorded if recorded.calls > usage.calls else usage)


class OfTenant(Struct, forbid_unknown_fields=True):
    """Names the tenant of the user that a request is about."""

    tenant: str | None = None
    """Absent for a user who has no tenant."""


class Erased(Struct):
    """The user who was erased."""

    user: str
    tenant: str | None
    records: int
    """The audit records whose personal content was removed."""


@routes.add("DELETE", "/v1/admin/users/{user:path}", per_tenant(operators()))
async def erase_user(request: Request, user: str, query: OfTenant) -> Erased:
    """Erase a user's sessions, results, holds, lessons and accounts, and the personal content of their audit rows."""
    tenant = tenant_of(request, query.tenant)
    return Erased(user, tenant, await request.reach.erase_user(user, tenant=tenant, by=request.principal.name))


_CONFIRMED = "A person checked, and this call took effect. Its result was lost."


class UnknownWrites(Struct):
    """The writes that may or may not have taken effect."""

    records: list[JsonObject]
    """As in the audit."""


class Settlement(Struct, forbid_unknown_fields=True):
    """A person's finding on whether a write with an unknown outcome took effect."""

    took_effect: bool
    reason: str = ""


@routes.add("GET", "/v1/admin/unknown", per_tenant(OPERATORS))
async def unknown_writes(request: Request) -> UnknownWrites:
    """List the latest writes that may or may not have taken effect, and that this operator may settle."""
    records = await request.reach.engine.unknown_writes.unresolved(tenant=request.principal.tenant)
    return UnknownWrites([record for record in records if may_settle(request, record)])


@routes.add("POST", "/v1/admin/unknown/{trace_id}", per_tenant(OPERATORS))
async def settle(request: Request, trace_id: str, body: Settlement) -> Settlement:
    """Say whether such a write took effect. If it did, its held repeats are withdrawn. New ones are not held."""
    reach = request.reach
    for record in await reach.engine.unknown_writes.unresolved(trace_id, request.principal.tenant):
        if not may_settle(request, record):
            raise CallError("forbidden", "This needs the role admin or approver, or the one that approves the tool.")
        confirmed = Outcome(text=_CONFIRMED, tool=record["tool"], version=record["version"])
        if await reach.engine.unknown_writes.resolve(trace_id, confirmed if body.took_effect else None):
            detail = {"tool": record["tool"], "took_effect": body.took_effect, "reason": body.reason}
            await reach.audit.change(
                request.principal.name,
                SETTLEMENT,
                trace_id,
                detail | {"via": interface_of(request)},
                Caller(tenant=record["tenant"]),
                beneath=trace_id,
            )
            if body.took_effect:
                await _withdraw_repeats(request, record)
            return body
    raise CallError("not_found", "No write with this trace id is in doubt. It may have been settled already.")


async def _withdraw_repeats(request: Request, record: JsonObject) -> None:
    """Rejects the calls that are held as repeats of a write, since approving one would make the write twice."""
    engine = request.reach.engine
    decider = Approver(request.principal.name, SETTLEMENT, roles=["approver"])
    tool, holds = engine.registry.everything.get(record["tool"]), await engine.approvals.pending()
    for hold in await engine.unknown_writes.repeats_among(holds, record, tool):
        await engine.approvals.decide(hold.id, False, decider, "an identical call has already taken effect")


def may_settle(request: Request, record: JsonObject) -> bool:
    """Says whether the request's operator has a role that may settle a write."""
    tool = request.reach.engine.registry.named(record["tool"])
    return bool({"admin", "approver", tool and tool.spec.approver} & set(request.principal.roles))
