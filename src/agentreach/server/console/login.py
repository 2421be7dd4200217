"""A browser's login, which stands for a company sign-in, or for an operator's key and ends with that key.

A login has two halves, and each request needs both. One is a cookie that no script can read. The other is a token that
the page sends in a header, so another site cannot forge a request, nor can a server on another port, which browsers
also give the cookie to, make use of it.

The cookie is `HttpOnly` and `SameSite=Strict`, and the header is `Reach-Console`. The browser does not keep the key. A
login works on every replica, and logging out ends it in every tab.
"""

import hashlib
import secrets
from contextlib import suppress

from msgspec import Struct
from starlette.requests import cookie_parser

from agentreach.access.identity import Principal
from agentreach.core.clock import HOUR
from agentreach.core.codec import JsonObject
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
        holder, identity = await self._table.holder(_presented(request)), self._reach.identity
        if isinstance(holder, str) and (principal := identity.by_hash(holder)):
            return principal
        if isinstance(holder, dict) and identity.jwts and self._reach.engine.settings.has_sign_in:
            # The claims are mapped anew, so a role that has left the config is lost at once.
            with suppress(CallError):
                return identity.jwts.operator(holder)
        raise CallError("unauthenticated", "The login has ended. Log in again.")

    async def log_in(self, request: Request, body: Credentials) -> Response:
        """Exchanges an operator's key for a login cookie and a token."""
        who = self._reach.identity.by_key(body.key.strip())
        if who is None or who.kind != "operator" or who.key_hash is None:
            raise CallError("unauthenticated", "This is not an operator's key, or it was revoked.")
        token, headers = await self.add(who.key_hash, secure=_is_https(request))
        return Response.json({"token": token}, headers=headers)

    async def add(self, holder: str | JsonObject, *, secure: bool) -> tuple[str, list[tuple[bytes, bytes]]]:
        """Starts a login for a key's hash or an ID token's claims, and returns its token and its cookie's headers."""
        token, cookie = secrets.token_hex(32), secrets.token_hex(32)
        await self._table.add(_hash(token, cookie), holder, LIFETIME)
        return token, _setting(token, cookie, LIFETIME, secure)

    async def log_out(self, request: Request) -> Response:
        """Ends the request's login, and clears its cookie."""
        await self._table.remove(_presented(request))
        return Response.json({}, headers=_setting(_token(request), "", 0, _is_https(request)))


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


def _is_https(request: Request) -> bool:
    # Behind a proxy that ends TLS, only the browser knows the scheme.
    return str(request.header(b"origin") or request.scope["scheme"]).startswith("https")


def _setting(token: str, value: str, lifetime: float, is_secure: bool) -> list[tuple[bytes, bytes]]:
    secure = "; Secure" if is_secure else ""
    cookie = f"{_cookie_name(token)}={value}; Max-Age={lifetime:.0f}; Path=/; HttpOnly; SameSite=Strict{secure}"
    return [(b"set-cookie", cookie.encode()), (b"cache-control", b"no-store")]
