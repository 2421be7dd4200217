"""The operators' routes for the audit, keys, agents, sessions, and writes whose outcome is unknown."""

from typing import Annotated

from msgspec import Meta, Struct, field

from agentreach.access.identity import KeyKind
from agentreach.audit.reader import Ended, Mark, StoredAudit
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.results.store import Variable
from agentreach.server.auth import OPERATORS, interface_of
from agentreach.server.http import Request
from agentreach.server.routes import Routes, operators
from agentreach.storage.audit import AuditPage, AuditQuery
from agentreach.storage.audit_readers import SeenSession
from agentreach.storage.results import Usage
from agentreach.telemetry.stats import Totals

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


@routes.add("GET", "/v1/admin/audit", operators("auditor"))
async def audit(request: Request, query: AuditQuery) -> AuditPage:
    """Read the audit, newest first."""
    return await request.reach.audit.query(query)


@routes.add("POST", "/v1/admin/audit/follow", operators("auditor"))
async def follow_audit(request: Request, body: Following) -> Ended:
    """Read the calls that have ended after a mark, and get the next mark. With none, get the mark of the present."""
    return await StoredAudit(request.reach.engine.store).ended(body.query, body.after)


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


_NAMED_TOOLS = 50
_LATEST_VARIABLES = 100
_LONGEST_HISTORY = 10_000


class Operator(Struct):
    """An operator's name and roles."""

    name: str
    roles: list[str]


class Agent(Struct):
    """An agent's grants and limits, and its statistics for the last seven days."""

    name: str
    grants: list[JsonObject]
    """Its own, then those of its roles."""
    rate: str | None
    session_rate: str | None
    tool_count: int
    tools: list[str]
    """The first 50 that its grants reach."""
    week: Totals | None


class Agents(Struct):
    """The agents in the config."""

    agents: list[Agent]


class SessionQuery(Struct, forbid_unknown_fields=True):
    """The filters of a session listing."""

    agent: str | None = None
    id: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class Sessions(Struct):
    """The sessions that made the latest calls."""

    sessions: list[SeenSession]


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


@routes.add("GET", "/v1/admin/me", OPERATORS)
async def me(request: Request) -> Operator:
    """See whose key this is."""
    return Operator(request.principal.name, list(request.principal.roles))


@routes.add("GET", "/v1/admin/agents", operators("auditor"))
async def agents(request: Request) -> Agents:
    """List the agents, what each may do, and how its calls went in the last seven days."""
    engine, figures = request.reach.engine, request.reach.engine.stats
    await figures.refresh()
    week, listed = await figures.week("agent"), []
    for name, agent in engine.grants.agents.items():
        grants = [*agent.grants, *(grant for role in agent.roles for grant in engine.settings.roles[role].grants)]
        written = [grant.model_dump(mode="json", exclude_unset=True) for grant in grants]
        tools = sorted(engine.grants.visible(Caller(name)))
        rate, session_rate = (str(rate) if rate else None for rate in (agent.rate, agent.session_rate))
        listed.append(Agent(name, written, rate, session_rate, len(tools), tools[:_NAMED_TOOLS], week.get(name)))
    return Agents(listed)


@routes.add("GET", "/v1/admin/sessions", operators("auditor"))
async def sessions(request: Request, query: SessionQuery) -> Sessions:
    """List the sessions that made the latest calls."""
    await request.reach.engine.stats.refresh()
    return Sessions(await request.reach.engine.stats.index.sessions(query.agent, query.id, query.limit))


@routes.add("GET", "/v1/admin/sessions/{id:path}", operators("auditor"))
async def session(request: Request, id: str, query: OfAgent) -> SessionState:
    """See a session's variables and token use. The audit has its calls."""
    engine = request.reach.engine
    caller = Caller(query.agent, id)
    stored = await engine.sessions.find(caller)
    caller, context = (stored, stored.context) if stored else (caller, None)
    memory = engine.results.memory
    usage = await memory.usage(caller)
    if context is None and not usage.calls:
        caller = Caller(query.agent, id, hosted=False)
        usage = await memory.usage(caller)
    variables = (await memory.variables(caller))[-_LATEST_VARIABLES:] if usage.calls <= _LONGEST_HISTORY else None
    return SessionState(list(context or ()), variables, usage)


_CONFIRMED = "A person checked, and this call took effect. Its result was lost."


class UnknownWrites(Struct):
    """The writes that may or may not have taken effect."""

    records: list[JsonObject]
    """As in the audit."""


class Settlement(Struct, forbid_unknown_fields=True):
    """A person's finding on whether a write with an unknown outcome took effect."""

    took_effect: bool
    reason: str = ""


@routes.add("GET", "/v1/admin/unknown", OPERATORS)
async def unknown_writes(request: Request) -> UnknownWrites:
    """List the latest writes that may or may not have taken effect, and that this operator may settle."""
    return UnknownWrites(
        [record for record in await request.reach.engine.unknown_writes.unresolved() if _may_settle(request, record)]
    )


@routes.add("POST", "/v1/admin/unknown/{trace_id}", OPERATORS)
async def settle(request: Request, trace_id: str, body: Settlement) -> Settlement:
    """Say whether such a write took effect. An identical call is then no longer held for approval on its account."""
    reach = request.reach
    for record in await reach.engine.unknown_writes.unresolved(trace_id):
        if not _may_settle(request, record):
            raise CallError("forbidden", "This needs the role admin or approver, or the one that approves the tool.")
        confirmed = Outcome(text=_CONFIRMED, tool=record["tool"], version=record["version"])
        if await reach.engine.unknown_writes.resolve(trace_id, confirmed if body.took_effect else None):
            detail = {"tool": record["tool"], "took_effect": body.took_effect, "reason": body.reason}
            await reach.audit.change(
                request.principal.name, "write.settle", trace_id, detail | {"via": interface_of(request)}
            )
            return body
    raise CallError("not_found", "No write with this trace id is in doubt. It may have been settled already.")


def _may_settle(request: Request, record: JsonObject) -> bool:
    tool = request.reach.engine.registry.named(record["tool"])
    return bool({"admin", "approver", tool and tool.spec.approver} & set(request.principal.roles))
