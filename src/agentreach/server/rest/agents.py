"""Who uses Reach: operators, agents and their sessions."""

from typing import Annotated

from msgspec import Meta, Struct

from agentreach.audit.figures import Totals
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.results.memory import Variable
from agentreach.server.callers import OPERATORS
from agentreach.server.http import Request
from agentreach.server.routes import Routes, operators
from agentreach.storage.audit_index import SeenSession
from agentreach.storage.results import Usage

routes = Routes()

_NAMED_TOOLS = 50
_LATEST_VARIABLES = 100
_LONGEST_HISTORY = 10_000


class Operator(Struct):
    name: str
    roles: list[str]


class Agent(Struct):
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
    agents: list[Agent]


class SessionQuery(Struct, forbid_unknown_fields=True):
    agent: str | None = None
    id: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class Sessions(Struct):
    sessions: list[SeenSession]


class OfAgent(Struct, forbid_unknown_fields=True):
    agent: str | None = None
    """Absent for the owner."""


class SessionState(Struct):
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
    services, figures = request.reach.services, request.reach.figures
    await figures.freshen()
    week, listed = await figures.week("agent"), []
    for name, agent in services.grants.agents.items():
        grants = [*agent.grants, *(grant for role in agent.roles for grant in services.settings.roles[role].grants)]
        written = [grant.model_dump(mode="json", exclude_unset=True) for grant in grants]
        tools = sorted(services.grants.visible(Caller(name)))
        rate, session_rate = (str(rate) if rate else None for rate in (agent.rate, agent.session_rate))
        listed.append(Agent(name, written, rate, session_rate, len(tools), tools[:_NAMED_TOOLS], week.get(name)))
    return Agents(listed)


@routes.add("GET", "/v1/admin/sessions", operators("auditor"))
async def sessions(request: Request, query: SessionQuery) -> Sessions:
    """List the sessions that made the latest calls."""
    await request.reach.figures.freshen()
    return Sessions(await request.reach.figures.index.sessions(query.agent, query.id, query.limit))


@routes.add("GET", "/v1/admin/sessions/{id:path}", operators("auditor"))
async def session(request: Request, id: str, query: OfAgent) -> SessionState:
    """See a session's variables and token use. The audit has its calls."""
    services = request.reach.services
    caller = Caller(query.agent, id)
    context = await services.sessions.context(caller.scope)
    memory = services.results.memory
    usage = await memory.usage(caller)
    if context is None and not usage.calls:
        caller = Caller(query.agent, id, hosted=False)
        usage = await memory.usage(caller)
    variables = (await memory.variables(caller))[-_LATEST_VARIABLES:] if usage.calls <= _LONGEST_HISTORY else None
    return SessionState(list(context or ()), variables, usage)
