"""The routes for trying a request as one of the agents, and for correcting what routing has learned."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.model import suggest
from agentreach.core.options import CallOptions
from agentreach.core.outcome import Outcome, ToolView
from agentreach.routing.explanation import Learned, Reason
from agentreach.server.auth import interface_of
from agentreach.server.http import Request
from agentreach.server.rest.admin import OfAgent
from agentreach.server.routes import Routes, operators
from agentreach.sessions.session import Session

routes = Routes()


class Wish(OfAgent, kw_only=True):
    """A request in plain words to rank tools for."""

    text: str
    hint: str | None = None
    limit: Annotated[int, Meta(ge=1, le=50)] = 5


class Ranked(Struct):
    """A candidate tool, and the reason for its rank."""

    tool: ToolView
    reason: Reason


class Ranking(Struct):
    """The candidates for a request, best first."""

    candidates: list[Ranked]
    probability: float
    """The probability that the first candidate is right."""
    confident: bool
    fused: bool
    """Whether vectors were used as well as words."""


class Trial(OfAgent, kw_only=True):
    """A call to make as an agent."""

    tool: str
    arguments: Any = None
    intent: str | None = None
    context: JsonObject = field(default_factory=dict)
    """What a host would have set."""


class Correction(OfAgent, kw_only=True):
    """A request in plain words, and the tool that it should find."""

    text: str
    tool: str


class Forgetting(OfAgent):
    """Says which of an agent's learned routes to reset."""

    tool: str | None = None
    """Absent for all tools."""


@routes.add("POST", "/v1/admin/playground/explain", operators())
async def explain(request: Request, body: Wish) -> Ranking:
    """Rank an agent's tools for a request, and see why. Nothing is learned from it."""
    engine = request.reach.engine
    session = Session(engine, _caller(request, body))
    await engine.registry.wait_for_sources()
    found = await engine.router.explain(session.caller, body.text, body.limit, body.hint)
    ranked = [
        Ranked(tool, reason)
        for reason in found.reasons
        if (tool := await session.engine.discovery.describe(session.caller, reason.name))
    ]
    confident = bool(ranked) and found.probability >= engine.settings.routing.confidence
    return Ranking(ranked, found.probability, confident, found.fused)


@routes.add("POST", "/v1/admin/playground/call", operators())
async def try_call(request: Request, body: Trial) -> Outcome:
    """Call a tool's current version as an agent, under its grants and approvals. The audit names the operator."""
    operator, interface = request.principal.name, interface_of(request)
    agent = _caller(request, body).agent
    # Each context has a session of its own, so that a held call keeps its context whatever is tried next.
    name = f"(playground of {operator})" + (f" {codec.digest(body.context)[:8]}" if body.context else "")
    session = await request.reach.session(name, agent=agent, context=body.context, interface=interface)
    arguments = {} if body.arguments is None else body.arguments
    call = Call(session.caller, body.tool, arguments, CallOptions(intent=body.intent), interface)
    call.record.facts["operator"] = operator
    # The session lasts, and would otherwise stay pinned to the version that it first called.
    call.version = tool.version if (tool := request.reach.engine.registry.named(body.tool)) else None
    return await request.calling(body.tool, session.submit(call))


@routes.add("GET", "/v1/admin/learned", operators())
async def learned(request: Request, query: OfAgent) -> Learned:
    """See what routing has learned from one agent."""
    return await request.reach.engine.router.learned(_caller(request, query).agent)


@routes.add("POST", "/v1/admin/learned", operators())
async def teach(request: Request, body: Correction) -> Learned:
    """Teach routing that, for this agent, this request means this tool."""
    reach = request.reach
    await reach.engine.router.feedback(_caller(request, body), body.text, body.tool, for_agent=True)
    await reach.audit.change(request.principal.name, "routing.teach", body.tool, {"for": body.agent, "text": body.text})
    return await learned(request, body)


@routes.add("POST", "/v1/admin/learned/forget", operators())
async def forget(request: Request, body: Forgetting) -> Learned:
    """Reset what routing has learned from one agent: all of it, or what points to one tool."""
    await request.reach.engine.router.forget(_caller(request, body).agent, body.tool)
    await request.reach.audit.change(request.principal.name, "routing.forget", body.tool or "*", {"for": body.agent})
    return await learned(request, body)


def _caller(request: Request, given: OfAgent) -> Caller:
    agents = request.reach.engine.grants.agents
    if given.agent is not None and given.agent not in agents:
        raise CallError("not_found", f"There is no agent named '{given.agent[:100]}'. {suggest(given.agent, agents)}")
    return Caller(given.agent)
