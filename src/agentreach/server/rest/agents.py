"""The operators' routes for agents and their access: what each agent is granted, and who can call a tool."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct

from agentreach.access.grants import unmatched
from agentreach.core.clock import as_datetime
from agentreach.core.codec import JsonObject
from agentreach.core.grant import Grant
from agentreach.engine import Engine
from agentreach.server.http import Request
from agentreach.server.routes import Routes, operators, per_tenant
from agentreach.telemetry.stats import Totals

routes = Routes()

_ADMINS, _READERS = operators(), operators("auditor")
_GRANTS = "/v1/admin/agents/{agent:path}/grants"
_NAMED_TOOLS = 50
_VERSIONS_SHOWN = 50


class Agent(Struct):
    """An agent's grants and limits, and its statistics for the last seven days."""

    name: str
    grants: list[JsonObject]
    """Its own in the config, then those of its roles, then the stored ones. Empty for a tenant's operator."""
    rate: str | None
    session_rate: str | None
    tool_count: int
    tools: list[str]
    """The first 50 that its grants reach. Empty for a tenant's operator."""
    week: Totals | None
    unmatched: list[str]
    """The names, globs and `#tags` in its grants that match no tool."""


class Agents(Struct):
    """The agents in the config."""

    agents: list[Agent]


class GrantView(Struct):
    """One of an agent's grants, and where it is defined."""

    agent: str
    grant: JsonObject
    home: Literal["config", "api"]
    role: str | None
    """The role in the config through which the agent has the grant."""
    id: str | None
    """Only a stored grant has an id, and can be withdrawn."""
    unmatched: list[str]
    """The names, globs and `#tags` that match no tool."""


class GrantChange(Struct):
    """One version of an agent's stored grants, as its difference from the version before."""

    version: int
    created: datetime
    by: str
    added: list[JsonObject]
    withdrawn: list[JsonObject]


class Access(Struct):
    """An agent's grants in the order in which they are tried, and the latest 50 changes, newest first."""

    grants: list[GrantView]
    versions: list[GrantChange]


class Granted(Struct):
    """The stored grant that was added or withdrawn."""

    agent: str
    id: str


class OfTool(Struct, forbid_unknown_fields=True):
    """Names the tool that a request is about."""

    tool: str


class Callers(Struct):
    """The grants that apply to one tool."""

    grants: list[GrantView]


@routes.add("GET", "/v1/admin/agents", per_tenant(_READERS))
async def agents(request: Request) -> Agents:
    """List the agents, what each may do, and how its calls went in the last seven days.

    A tenant's operator gets only the agents that served the tenant in that time, with that tenant's figures. Grants are
    left out, since they are shared and may name other tenants.
    """
    engine, tenant = request.reach.engine, request.principal.tenant
    await engine.stats.refresh()
    await engine.stored_grants.load()
    week, listed = await engine.stats.of(tenant).week("agent"), []
    for name, agent in engine.grants.agents.items():
        if tenant is None or name in week:
            views = [_view(engine, *each) for each in _grants_of(engine, name)] if tenant is None else []
            tools = sorted(engine.grants.granted(name)) if tenant is None else []
            rate, session_rate = (str(rate) if rate else None for rate in (agent.rate, agent.session_rate))
            written, idle = [view.grant for view in views], [each for view in views for each in view.unmatched]
            listed.append(
                Agent(name, written, rate, session_rate, len(tools), tools[:_NAMED_TOOLS], week.get(name), idle)
            )
    return Agents(listed)


@routes.add("GET", _GRANTS, _READERS)
async def agent_grants(request: Request, agent: str) -> Access:
    """List an agent's grants, from the config and from this API, and the versions of the latter."""
    engine = request.reach.engine
    engine.stored_grants.require_agent(agent)
    await engine.stored_grants.load()
    versions = await engine.stored_grants.table.versions(agent, _VERSIONS_SHOWN + 1)
    held = {each.number: each.grants for each in versions}
    changes = [
        GrantChange(
            number,
            as_datetime(created),
            by,
            added=[grant for id, grant in grants.items() if id not in held.get(number - 1, {})],
            withdrawn=[grant for id, grant in held.get(number - 1, {}).items() if id not in grants],
        )
        for number, by, created, grants in versions[:_VERSIONS_SHOWN]
    ]
    return Access([_view(engine, *each) for each in _grants_of(engine, agent)], changes)


@routes.add("POST", _GRANTS, _ADMINS)
async def add_grant(request: Request, agent: str, body: JsonObject) -> Granted:
    """Give an agent a grant, written as in reach.yaml. Giving the same grant again changes nothing."""
    return Granted(agent, await request.reach.engine.stored_grants.add(agent, body, by=request.principal.name))


@routes.add("DELETE", _GRANTS + "/{id}", _ADMINS)
async def withdraw_grant(request: Request, agent: str, id: str) -> Granted:
    """Withdraw a grant that was given here."""
    await request.reach.engine.stored_grants.withdraw(agent, id, by=request.principal.name)
    return Granted(agent, id)


@routes.add("GET", "/v1/admin/callers", _READERS)
async def callers(request: Request, query: OfTool) -> Callers:
    """List the agents that can call a tool, each with the grants that apply."""
    engine = request.reach.engine
    tool = await request.reach.admin.reports.current(query.tool)
    await engine.stored_grants.load()
    found = []
    for agent in engine.grants.agents:
        covering = engine.grants.covering(agent, tool)
        found += [_view(engine, *each) for each in _grants_of(engine, agent) if each[1] in covering]
    return Callers(found)


def _grants_of(engine: Engine, agent: str) -> Iterator[tuple[str, Grant, str | None, str | None]]:
    """Yields the agent's name with each of its grants, the role that gives the grant, and a stored grant's id."""
    settings = engine.grants.agents[agent]
    yield from ((agent, grant, None, None) for grant in settings.grants)
    yield from ((agent, grant, role, None) for role in settings.roles for grant in engine.settings.roles[role].grants)
    if latest := engine.stored_grants.current.get(agent):
        stored = zip(engine.grants.stored[agent], latest.grants, strict=True)
        yield from ((agent, grant, None, id) for grant, id in stored)


def _view(engine: Engine, agent: str, grant: Grant, role: str | None, id: str | None) -> GrantView:
    names, tags = unmatched(grant, engine.registry.everything)
    written = engine.secrets.redact(grant.model_dump(mode="json", exclude_unset=True))
    return GrantView(agent, written, "api" if id else "config", role, id, [*names, *(f"#{tag}" for tag in tags)])
