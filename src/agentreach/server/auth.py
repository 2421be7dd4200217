"""Works out who sent a request, and which session the request belongs to.

This module also checks the Host and Origin headers, and serves the RFC 9728 metadata that tells an MCP client how to
sign in.

Beside an agent's key, `Reach-Session` names a session that has no context and is never the host's. Beside a host key it
names the host's own. The routes under `/v1/session` act on the session so named. Write an id that is not plain ASCII as
`UTF-8''` and then its percent-encoding.

A host key and the admin's key can also do what agents do. The admin calls as the owner, names sessions as a host does,
and with `Reach-Agent: NAME` acts as that agent. An unknown or repeated query parameter is refused.
"""

from collections.abc import Awaitable
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

from agentreach.access.principal import SUBJECT
from agentreach.config.access import JwtSettings
from agentreach.config.settings import ServerSettings
from agentreach.core import limits
from agentreach.core.call import Call, Interface, Proceed
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.model import suggest
from agentreach.core.outcome import Outcome
from agentreach.server.http import Request
from agentreach.server.routes import Audience, Routes
from agentreach.sessions.session import Session
from agentreach.util.headers import from_header

CONSOLE_HEADER = b"reach-console"
OPERATORS = Audience("an operator's key", lambda who: who.kind == "operator")
HOSTING = Audience("an agent's host key or the admin's key", lambda who: who.kind == "host" or "admin" in who.roles)


class _OnBehalf(Session):
    """An agent's session that the admin is using. The audit names the operator on each call."""

    def submit(self, call: Call, through: Proceed | None = None) -> Awaitable[Outcome]:
        call.record.facts["operator"] = self.operator
        return super().submit(call, through)


def bearer(request: Request) -> str:
    """Returns the key or token in the Authorization header, or raises `unauthenticated`."""
    scheme, _, secret = request.headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        raise CallError("unauthenticated", "Send a key or token as `Authorization: Bearer …`.")
    return secret


def from_console(request: Request) -> bool:
    """Returns whether the request relies on a console login instead of a key."""
    return CONSOLE_HEADER in request.headers and b"authorization" not in request.headers


def interface_of(request: Request) -> Interface:
    """Returns the interface that the audit names for a REST request: `console` or `rest`."""
    return "console" if from_console(request) else "rest"


async def session_of(request: Request, interface: Interface) -> Session:
    """Returns the session of an authenticated request.

    A session token identifies its own session. With a key, the `Reach-Session` header names the session, and only a
    host's or admin's key reaches a session that a host opened.
    """
    principal, engine, headers = request.principal, request.reach.engine, request.headers
    caller = principal.caller
    assert caller
    if b"reach-agent" in headers and (agent := from_header(request.header(b"reach-agent"))) not in (None, caller.agent):
        caller = _other_agent(request, agent)
    if b"reach-session" in headers and principal.kind != "token":
        caller = await _in_named_session(request, caller)
    if principal.kind != "token":
        caller.holder = "agent" if principal.kind == "agent" else "host"
    interface = "console" if from_console(request) else interface
    if principal.kind != "operator" or caller.agent is None:
        return Session(engine, caller, interface)
    session = _OnBehalf(engine, caller, interface)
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
    return (await request.reach.engine.sessions.find(caller) if caller.hosted else None) or caller


def _other_agent(request: Request, agent: str) -> Caller:
    if "admin" not in request.principal.roles:
        raise CallError("forbidden", f"This key is for '{request.principal.name}'. Only the admin's acts as another.")
    if agent not in (agents := request.reach.engine.grants.agents):
        raise CallError("not_found", f"There is no agent named '{agent[:100]}'. {suggest(agent[:100], agents)}")
    return Caller(agent)


class Origins:
    """Checks the Host and Origin headers, so that a web page cannot reach a server on its visitor's own network."""

    def __init__(self, settings: ServerSettings) -> None:
        self._hosts = {_hostname(f"//{host}") for host in settings.hosts}
        self._origins = {origin.rstrip("/").lower() for origin in settings.origins}
        public = urlsplit((settings.public_url or "").lower())
        self._public_host = public.hostname
        if settings.public_url:
            self._origins.add(f"{public.scheme}://{public.netloc}")
        self._refusal = lru_cache(256)(self._judge)

    def check(self, request: Request) -> None:
        """Raises `forbidden` if the request's host or origin is not allowed."""
        headers = request.headers
        if refusal := self._refusal(
            headers.get(b"host", b""), headers.get(b"origin"), (request.scope.get("server") or "?")[0]
        ):
            raise CallError("forbidden", refusal)

    def _judge(self, host_header: bytes, origin_header: bytes | None, local_address: str) -> str | None:
        host = host_header.decode("latin-1").lower()
        name = _hostname(f"//{host}")
        # DNS rebinding needs a host name, so plain addresses pass. A server that is not on loopback does not know its
        # own names, so it checks them only if `server.hosts` lists some.
        guarded = self._hosts or _is_loopback(local_address)
        if guarded and not (name in ("localhost", self._public_host) or name in self._hosts or _is_address(name)):
            return f"This server does not answer to the host '{name}'. Add it to server.hosts."
        if origin_header is None:
            return None
        origin = origin_header.decode("latin-1").lower()
        neighbours = _is_loopback(name) and _is_loopback(_hostname(origin))
        if origin in self._origins or origin.partition("://")[2] == host or neighbours:
            return None
        return f"The origin '{origin}' may not call this server. Add it to server.origins."


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _is_loopback(name: str) -> bool:
    return name == "localhost" or (_is_address(name) and ip_address(name).is_loopback)


_METADATA = "/.well-known/oauth-protected-resource"

routes = Routes()


@routes.add("GET", _METADATA, None)
async def server_metadata(request: Request) -> JsonObject:
    """Learn who issues tokens for this server."""
    return _metadata(request, "")


@routes.add("GET", f"{_METADATA}/mcp", None)
async def mcp_metadata(request: Request) -> JsonObject:
    """Learn who issues tokens for the MCP endpoint."""
    return _metadata(request, "/mcp")


def challenge(request: Request, error: str = "invalid_token") -> str:
    """Returns the WWW-Authenticate header for a refusal, which points to the sign-in metadata if there is any."""
    fields = {"error": error} if request.header(b"authorization") else {}
    if settings := request.reach.engine.config.settings.jwt:
        resource = "/mcp" if request.scope["path"].rstrip("/").endswith("/mcp") else ""
        fields["resource_metadata"] = f"{_base(request, settings)}{_METADATA}{resource}"
        if settings.scopes:
            fields["scope"] = " ".join(settings.scopes)
    return ("Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items())).rstrip()


def _metadata(request: Request, path: str) -> JsonObject:
    settings = request.reach.engine.config.settings.jwt
    if settings is None:
        raise CallError("not_found", "This server has no identity provider. Send a key as `Authorization: Bearer …`.")
    return {
        "resource": _base(request, settings) + path,
        "resource_name": "Agent-Reach",
        "authorization_servers": [settings.issuer],
        "bearer_methods_supported": ["header"],
        **({"scopes_supported": settings.scopes} if settings.scopes else {}),
    }


def _base(request: Request, settings: JwtSettings) -> str:
    scope = request.scope
    public_url = settings.public_url or request.reach.engine.config.settings.server.public_url
    url = public_url or f"{scope['scheme']}://{request.header(b'host')}{scope.get('root_path', '')}"
    return quote(url.rstrip("/"), safe=":/[]%")
