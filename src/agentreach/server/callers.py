"""Whose request this is."""

from collections.abc import Awaitable

from agentreach.core import limits
from agentreach.core.call import Call, Door, Proceed
from agentreach.core.caller import Caller
from agentreach.core.errors import CallError
from agentreach.core.hosting import from_header
from agentreach.core.model import suggest
from agentreach.core.outcome import Outcome
from agentreach.gate.principal import SUBJECT
from agentreach.server.http import Request
from agentreach.server.routes import Audience
from agentreach.sessions.session import Session

CONSOLE_HEADER = b"reach-console"
OPERATORS = Audience("an operator's key", lambda who: who.kind == "operator")
HOSTING = Audience("an agent's host key or the admin's key", lambda who: who.kind == "host" or "admin" in who.roles)


class _OnBehalf(Session):
    """An agent's session in the admin's hands. The audit says whose."""

    def submit(self, call: Call, through: Proceed | None = None) -> Awaitable[Outcome]:
        call.facts["operator"] = self.operator
        return super().submit(call, through)


def bearer(request: Request) -> str:
    scheme, _, secret = request.headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        raise CallError("unauthenticated", "Send a key or token as `Authorization: Bearer …`.")
    return secret


def from_console(request: Request) -> bool:
    """Whether a console login, and no key, stands behind the request."""
    return CONSOLE_HEADER in request.headers and b"authorization" not in request.headers


def door_of(request: Request) -> Door:
    return "console" if from_console(request) else "rest"


async def session_of(request: Request, door: Door) -> Session:
    """A token is its own session. Beside a key, `Reach-Session` names one: the host's only for the host."""
    principal, services, headers = request.principal, request.reach.services, request.headers
    caller = principal.caller
    assert caller
    if b"reach-agent" in headers and (agent := from_header(request.header(b"reach-agent"))) not in (None, caller.agent):
        caller = _other_agent(request, agent)
    if b"reach-session" in headers and principal.kind != "token":
        caller = await _in_named_session(request, caller)
    if principal.kind != "token":
        caller.holder = "agent" if principal.kind == "agent" else "host"
    door = "console" if from_console(request) else door
    if principal.kind != "operator" or caller.agent is None:
        return Session(services, caller, door)
    session = _OnBehalf(services, caller, door)
    session.operator = principal.name
    return session


async def _in_named_session(request: Request, caller: Caller) -> Caller:
    if not (id := from_header(request.header(b"reach-session"))):
        return caller
    if id.startswith(SUBJECT):
        raise CallError("forbidden", "This session belongs to a signed-in user, and needs that user's token.")
    if len(id) > limits.SESSION_ID:
        raise CallError("invalid_params", f"Reach-Session has at most {limits.SESSION_ID} characters.")
    caller = Caller(caller.agent, id, hosted=HOSTING.admits(request.principal))
    if caller.hosted:
        caller.context = await request.reach.services.sessions.context(caller.scope) or {}
    return caller


def _other_agent(request: Request, agent: str) -> Caller:
    if "admin" not in request.principal.roles:
        raise CallError("forbidden", f"This key is for '{request.principal.name}'. Only the admin's acts as another.")
    if agent not in (agents := request.reach.services.grants.agents):
        raise CallError("not_found", f"There is no agent named '{agent[:100]}'. {suggest(agent[:100], agents)}")
    return Caller(agent)
