"""Whose request this is."""

from agentreach.core.call import Door
from agentreach.core.caller import Caller
from agentreach.core.errors import CallError
from agentreach.server.http import Request
from agentreach.server.routes import Audience
from agentreach.sessions.session import Session

LONGEST_SESSION_ID = 256
CONSOLE_HEADER = b"reach-console"
OPERATORS = Audience("an operator's key", lambda who: who.kind == "operator")


def bearer(request: Request) -> str:
    scheme, _, secret = (request.header(b"authorization") or "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise CallError("unauthenticated", "Send a key or token as `Authorization: Bearer …`.")
    return secret.strip()


def from_console(request: Request) -> bool:
    """Whether a console login, and no key, stands behind the request."""
    return CONSOLE_HEADER in request.headers and b"authorization" not in request.headers


def door_of(request: Request) -> Door:
    return "console" if from_console(request) else "rest"


async def session_of(request: Request, door: Door) -> Session:
    """A token is its own session. Beside a key, `Reach-Session` names one: the host's only for the host."""
    principal, services = request.principal, request.reach.services
    caller, id = principal.caller, request.header(b"reach-session")
    assert caller
    if id and principal.kind != "token":
        if len(id) > LONGEST_SESSION_ID:
            raise CallError("invalid_params", f"Reach-Session has at most {LONGEST_SESSION_ID} characters.")
        caller = Caller(caller.agent, id, hosted=principal.kind == "host")
        if caller.hosted:
            caller.context = await services.sessions.context(caller.scope) or {}
    return Session(services, caller, "console" if from_console(request) else door)
