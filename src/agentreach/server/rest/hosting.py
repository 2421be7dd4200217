"""What a host can do, and a model cannot: open sessions, set their context, and decide on held calls."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from agentreach.core import limits
from agentreach.core.clock import as_datetime
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Approval, Outcome
from agentreach.gate.decider import Decider
from agentreach.server.callers import door_of
from agentreach.server.http import Request
from agentreach.server.routes import DECIDERS, HOSTS, Routes
from agentreach.sessions.session import Session

routes = Routes()


class SessionBody(Struct, forbid_unknown_fields=True):
    id: Annotated[str, Meta(min_length=1, max_length=limits.SESSION_ID)] | None = None
    context: JsonObject | None = None


class SessionToken(Struct):
    id: str | None
    token: str
    expires_at: datetime


class Context(Struct, forbid_unknown_fields=True):
    context: JsonObject


class Ruling(Struct, forbid_unknown_fields=True):
    approve: bool
    reason: str = ""


class DecisionBody(Ruling):
    deliver: bool = False
    """The host hands this answer to the model itself, so the model's next identical call is a new one."""


class WaitingList(Struct):
    approvals: list[Approval]


@routes.add("POST", "/v1/sessions", HOSTS)
async def open_session(request: Request, body: SessionBody) -> SessionToken:
    """Start or continue a session, and get a token for it. A `context` replaces the one it had."""
    session = await request.reach.session(body.id, agent=request.principal.name, context=body.context)
    return await token_for(request, session)


@routes.add("PATCH", "/v1/sessions/{id:path}", HOSTS)
async def update_session(request: Request, id: str, body: Context) -> Context:
    """Add values to a session's context. Null removes one."""
    session = await request.reach.session(id, agent=request.principal.name)
    await session.update(body.context)
    return Context(dict(session.context))


@routes.add("GET", "/v1/approvals", DECIDERS)
async def held_calls(request: Request) -> WaitingList:
    """List the held calls that this key may decide on."""
    decider = decider_of(request, deliver=False)
    holds = await request.reach.approvals.pending()
    return WaitingList([hold.approval() for hold in holds if decider.sees(hold) and decider.may(hold, approve=False)])


@routes.add("POST", "/v1/approvals/{id}", DECIDERS)
async def decide(request: Request, id: str, body: DecisionBody) -> Outcome:
    """Approve or reject a held call, and get its Outcome."""
    decider = decider_of(request, deliver=body.deliver)
    return await request.watching(request.reach.approvals.decide(id, body.approve, decider, body.reason))


async def token_for(request: Request, session: Session) -> SessionToken:
    token, expires = await request.reach.identity.issue_token(session.caller, request.principal)
    return SessionToken(session.id, token, as_datetime(expires))


def decider_of(request: Request, *, deliver: bool) -> Decider:
    who = request.principal
    if who.kind == "host":
        return Decider(f"host of {who.name}", "rest", host_of=who.caller, whole_agent=True, is_caller=deliver)
    return Decider(who.name, door_of(request), roles=who.roles)
