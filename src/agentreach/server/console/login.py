"""A browser's login, which stands for an operator's key and ends with it.

A login has two halves, and each request needs both. One is a cookie that no script can read. The other is a token that
the page sends in a header, so another site cannot forge a request, nor can a server on another port, which browsers
also give the cookie to, make use of it.
"""

import hashlib
import secrets

from msgspec import Struct
from starlette.requests import cookie_parser

from agentreach.access.identity import Principal
from agentreach.core.clock import HOUR
from agentreach.core.errors import CallError
from agentreach.reach import Reach
from agentreach.server.auth import CONSOLE_HEADER
from agentreach.server.http import Request, Response
from agentreach.server.routes import Route
from agentreach.storage.keys import LoginTable

LIFETIME = 12 * HOUR


class Credentials(Struct, forbid_unknown_fields=True):
    """The body of a login request."""

    key: str


class Logins:
    """The login and logout routes, and the check of a console request's login."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._table = LoginTable(reach.engine.store)
        self.routes = [Route("POST", "/login", None, self.log_in), Route("POST", "/logout", None, self.log_out)]

    async def principal(self, request: Request) -> Principal:
        """Returns the operator whose login the request carries, or raises `unauthenticated`."""
        key_hash = await self._table.key_hash(_presented(request))
        if principal := key_hash and self._reach.identity.by_hash(key_hash):
            return principal
        raise CallError("unauthenticated", "The login has ended. Log in again.")

    async def log_in(self, request: Request, body: Credentials) -> Response:
        """Exchanges an operator's key for a login cookie and a token."""
        who = self._reach.identity.by_key(body.key.strip())
        if who is None or who.kind != "operator" or who.key_hash is None:
            raise CallError("unauthenticated", "This is not an operator's key, or it was revoked.")
        token, cookie = secrets.token_hex(32), secrets.token_hex(32)
        await self._table.add(_hash(token, cookie), who.key_hash, LIFETIME)
        return Response.json({"token": token}, headers=_setting(request, token, cookie, LIFETIME))

    async def log_out(self, request: Request) -> Response:
        """Ends the request's login, and clears its cookie."""
        await self._table.remove(_presented(request))
        return Response.json({}, headers=_setting(request, _token(request), "", 0))


def _token(request: Request) -> str:
    return request.header(CONSOLE_HEADER) or ""


def _presented(request: Request) -> str:
    cookies = cookie_parser(request.header(b"cookie") or "")
    return _hash(_token(request), cookies.get(_cookie_name(_token(request)), ""))


def _hash(token: str, cookie: str) -> str:
    return hashlib.sha256(f"{token}\n{cookie}".encode()).hexdigest()


def _cookie_name(token: str) -> str:
    """Returns a cookie name that is unique to the login, because servers on one host's ports share cookies."""
    return f"reach_{_hash(token, '')[:8]}"


def _setting(request: Request, token: str, value: str, lifetime: float) -> list[tuple[bytes, bytes]]:
    # Behind a proxy that ends TLS, only the browser knows the scheme.
    secure = "; Secure" if (request.header(b"origin") or request.scope["scheme"]).startswith("https") else ""
    cookie = f"{_cookie_name(token)}={value}; Max-Age={lifetime:.0f}; Path=/; HttpOnly; SameSite=Strict{secure}"
    return [(b"set-cookie", cookie.encode()), (b"cache-control", b"no-store")]
