"""The routes for sessions: their context, tokens, variables and approvals.

Only a host can open a session, set its context or approve its calls. A model's key cannot.
"""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from agentreach.approvals.approver import Approver
from agentreach.core import limits
from agentreach.core.builtin_names import READ
from agentreach.core.call import Call
from agentreach.core.caveats import messages
from agentreach.core.clock import as_datetime
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Approval, Outcome
from agentreach.discovery.listing import Definition
from agentreach.results.store import Variable
from agentreach.server.auth import HOSTING, interface_of, session_of
from agentreach.server.http import Request
from agentreach.server.routes import CALLERS, DECIDERS, HOSTS, Audience, Routes, per_tenant
from agentreach.sessions.session import HostSession, Session
from agentreach.storage.results import PastCall, Usage
from agentreach.util.headers import Opened

routes = Routes()


class Update(Struct, forbid_unknown_fields=True):
    """What a host adds to a session."""

    context: JsonObject | None = None
    user_message: str | None = None
    """What the user really said, for the request guard."""
    check_tools: bool = True
    """With false, the request guard checks only addresses against the message."""


class SessionBody(Update):
    """The session to start or continue, and its context."""

    id: Annotated[str, Meta(min_length=1, max_length=limits.SESSION_ID)] | None = None
    user: str | None = None
    """The end user's id. It is set when the session starts, and never changes."""
    tenant: str | None = None
    """The id of the user's organisation, which never changes either."""


class SessionToken(Struct):
    """A token that calls as one session, and when the token expires."""

    id: str | None
    token: str
    expires_at: datetime


class Context(Struct, forbid_unknown_fields=True):
    """Values of a session's context."""

    context: JsonObject


class Ruling(Struct, forbid_unknown_fields=True):
    """A decision on a held call."""

    approve: bool
    reason: str = ""


class DecisionBody(Ruling):
    """A decision on a held call, and who delivers its outcome to the model."""

    by: Annotated[str, Meta(min_length=1, max_length=256)] | None = None
    """The person for whom the host decides. The audit has it as `on_behalf_of`, beside the authenticated decider."""
    deliver: bool = False
    """The host hands this answer to the model itself, so the model's next identical call is a new one."""


class WaitingList(Struct):
    """The calls that wait for approval."""

    approvals: list[Approval]


@routes.add("POST", "/v1/sessions", HOSTS)
async def open_session(request: Request, body: SessionBody) -> SessionToken:
    """Start or continue a session, and get a token for it. A `context` replaces the one it had."""
    session = await request.reach.session(
        body.id, agent=request.principal.name, user=body.user, tenant=body.tenant, context=body.context
    )
    await _pass_on_message(session, body)
    return await token_for(request, session)


@routes.add("PATCH", "/v1/sessions/{id:path}", HOSTS)
async def update_session(request: Request, id: str, body: Update) -> Context:
    """Add a user's message to a session, or values to its context. Null removes a value."""
    session = await request.reach.session(id, agent=request.principal.name)
    await _update(session, body)
    return Context(dict(session.context))


@routes.add("DELETE", "/v1/sessions/{id:path}", HOSTING)
async def end_session(request: Request, id: str) -> JsonObject:
    """End a session, and erase its context, tokens, results, holds, lessons and the content of its audit rows."""
    session = await session_of(request, "rest")
    by = request.principal.name if request.principal.kind == "operator" else session.decider("rest").name
    if not await request.reach.end_session(id, agent=session.agent, by=by):
        raise CallError("not_found", f"There is no session '{id[:100]}'.")
    return {"id": id}


@routes.add("GET", "/v1/approvals", per_tenant(DECIDERS))
async def held_calls(request: Request) -> WaitingList:
    """List the held calls that this key may decide on."""
    decider = decider_of(request, deliver=False)
    holds = await request.reach.engine.approvals.pending()
    return WaitingList([hold.approval() for hold in holds if decider.sees(hold) and decider.may(hold, approve=False)])


@routes.add("POST", "/v1/approvals/{id}", per_tenant(DECIDERS))
async def decide(request: Request, id: str, body: DecisionBody) -> Outcome:
    """Approve or reject a held call, and get its Outcome."""
    decider = replace(decider_of(request, deliver=body.deliver), on_behalf_of=body.by)
    return await request.watching(request.reach.engine.approvals.decide(id, body.approve, decider, body.reason))


async def token_for(request: Request, session: Session) -> SessionToken:
    """Issues a token for a session, on behalf of the request's key."""
    token, expires = await request.reach.identity.issue_token(session.caller, request.principal)
    return SessionToken(session.id, token, as_datetime(expires))


def decider_of(request: Request, *, deliver: bool) -> Approver:
    """Returns the request's host or operator as an approver. `deliver` says that a host passes on the outcome."""
    who = request.principal
    if who.kind == "host":
        return Approver(f"host of {who.name}", "rest", host_of=who.caller, whole_agent=True, is_caller=deliver)
    return Approver(who.name, interface_of(request), roles=who.roles, tenant=who.tenant)


class Opening(Struct, forbid_unknown_fields=True):
    """The context to open a session with."""

    context: JsonObject | None = None
    """Replaces the one that it had."""
    renewing: bool = False
    """Use `context` only if the session has expired."""
    user: str | None = None
    tenant: str | None = None


class Feedback(Struct, forbid_unknown_fields=True):
    """A request in plain words, and the tool that it meant."""

    text: str
    tool: str


class Named(Struct, forbid_unknown_fields=True):
    """A tool's name."""

    tool: str


class Reference(Struct, forbid_unknown_fields=True):
    """A `$from` reference to a stored result."""

    reference: str | JsonObject


class Value(Struct, omit_defaults=True):
    """The value that a reference stands for."""

    value: Any
    warnings: list[str] = []
    """The caveats of the result that the value is from."""


class Assignment(Struct, forbid_unknown_fields=True):
    """A variable's name and value."""

    value: Any
    name: str


@routes.add("POST", "/v1/feedback", CALLERS)
async def feedback(request: Request, body: Feedback) -> Feedback:
    """Teach routing that this request meant this tool: for the agent with a host's key, or else for the session."""
    await (await session_of(request, "rest")).feedback(body.text, tool=body.tool)
    return body


@routes.add("POST", "/v1/ready", Audience("any key", lambda _: True))
async def wait_until_ready(request: Request) -> JsonObject:
    """Wait for slow sources, and for the search index to catch up."""
    await request.reach.ready()
    return {"status": "ready"}


@routes.add("PUT", "/v1/session", CALLERS)
async def enter_session(request: Request, body: Opening) -> Opened:
    """Start or continue the session, and learn whose it is. Only a host gives a user, tenant or context."""
    caller = (await session_of(request, "rest")).caller
    sets_nothing = body.context is None and body.user is None and body.tenant is None
    if sets_nothing and not (HOSTING.admits(request.principal) and caller.session):
        return Opened(caller.session, caller.agent, None, caller.user, caller.tenant)
    alive = body.renewing and await request.reach.engine.sessions.context(caller) is not None
    return _opened(await _hosted(request, None if alive else body.context, body.user, body.tenant))


@routes.add("PATCH", "/v1/session", HOSTING)
async def update_context(request: Request, body: Update) -> Opened:
    """Add a user's message to the session, or values to its context. Null removes a value."""
    session = await _hosted(request)
    await _update(session, body)
    return _opened(session)


@routes.add("POST", "/v1/session/token", HOSTING)
async def session_token(request: Request) -> SessionToken:
    """Get a token for the session."""
    return await token_for(request, await _hosted(request))


@routes.add("POST", "/v1/session/approvals/{id}", HOSTING)
async def decide_own(request: Request, id: str, body: Ruling) -> Outcome:
    """Approve or reject one of this session's held calls, and get its Outcome to hand to the model."""
    decider = (await session_of(request, "rest")).decider("rest")
    return await request.watching(request.reach.engine.approvals.decide(id, body.approve, decider, body.reason))


@routes.add("GET", "/v1/session/tools", CALLERS)
async def offered_tools(request: Request) -> list[Definition]:
    """List what to hand the model."""
    return await (await session_of(request, "rest")).tools()


@routes.add("POST", "/v1/session/is-read", CALLERS)
async def is_read(request: Request, body: Named) -> bool:
    """Learn whether a granted tool only reads, as a client must in order to keep its writes in order."""
    return await (await session_of(request, "rest")).is_read(body.tool)


@routes.add("GET", "/v1/session/variables", CALLERS)
async def variables(request: Request) -> list[Variable]:
    """List the session's variables, oldest first."""
    return await (await session_of(request, "rest")).variables()


@routes.add("POST", "/v1/session/variables", HOSTING)
async def set_variable(request: Request, body: Assignment) -> list[str]:
    """Make a variable, and get any warnings."""
    return await (await _hosted(request)).set(body.name, body.value)


@routes.add("POST", "/v1/session/value", CALLERS)
async def value(request: Request, body: Reference) -> Value:
    """Get the value that a `$from` reference stands for."""
    session = await session_of(request, "rest")
    call = Call(session.caller, READ, {})
    await session.engine.pipeline.rate_limit.count_read(call)
    found = await session.engine.results.fetch(call, body.reference, {})
    return Value(found.value, messages(found.caveats))


@routes.add("GET", "/v1/session/calls", CALLERS)
async def past_calls(request: Request) -> list[PastCall]:
    """List the session's calls."""
    return await (await session_of(request, "rest")).calls()


@routes.add("GET", "/v1/session/usage", CALLERS)
async def usage(request: Request) -> Usage:
    """Count the tokens of the session's results: as they came, and as the model was shown them."""
    return await (await session_of(request, "rest")).usage()


async def _hosted(
    request: Request, context: JsonObject | None = None, user: str | None = None, tenant: str | None = None
) -> HostSession:
    if not HOSTING.admits(request.principal):
        raise CallError("forbidden", f"Setting a session's context, user or tenant needs {HOSTING.description}.")
    caller = (await session_of(request, "rest")).caller
    if caller.session is None:
        raise CallError("invalid_params", "Name the session in a Reach-Session header.")
    return await request.reach.session(caller.session, agent=caller.agent, user=user, tenant=tenant, context=context)


async def _update(session: HostSession, body: Update) -> None:
    if body.context is None and body.user_message is None:
        raise CallError("invalid_params", "Give `context`, `user_message` or both.")
    if body.context is not None:
        await session.update(body.context)
    await _pass_on_message(session, body)


async def _pass_on_message(session: HostSession, body: Update) -> None:
    if body.user_message is not None:
        await session.user_message(body.user_message, check_tools=body.check_tools)


def _opened(session: HostSession) -> Opened:
    return Opened(session.id, session.agent, dict(session.context), session.user, session.tenant)
