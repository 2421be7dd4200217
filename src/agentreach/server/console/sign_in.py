"""Signing in with the company's OpenID Connect provider, by the authorization code flow with PKCE.

A sign-in either logs an operator in to the console, or shows who has just connected an account. While the browser is
at the provider, the attempt is kept in an encrypted cookie. So only the browser that began a sign-in can finish it, on
any replica, and a visitor who has no account cannot make Reach store anything.

A login lasts 12 hours, and the audit names it `jwt→SUBJECT`. A change to `roles` applies at once, and a change at the
provider applies at the next sign-in. Set `client_auth: body` if the provider takes no HTTP Basic.

For a `user_oauth` credential with no `return_url`, Reach itself confirms who connected the account. After consent the
person signs in, and the ID token's `sub` and tenant must be the session's user and tenant. Entra ID gives each
application its own `sub`, so there, use one registration for both sign-in and access tokens.
"""

import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct
from starlette.requests import cookie_parser

from agentreach.accounts.table import User
from agentreach.core.clock import MINUTE
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, StoreError
from agentreach.reach import Reach
from agentreach.server.console.login import Logins
from agentreach.server.http import Request, Response
from agentreach.server.pages import flow_cookie, redirect, text_page
from agentreach.server.rest.connections import SIGN_IN_COOKIE, Callback
from agentreach.server.routes import Route

if TYPE_CHECKING:
    from agentreach.access.jwt import Jwts

CALLBACK_PATH = "/login/callback"
_LIFETIME = 10 * MINUTE


class Purpose(Struct):
    """What a sign-in is for."""

    next: Annotated[str, Meta(max_length=1000)] = ""
    """The console's page to show afterwards."""
    connect: bool = False
    """Whether the sign-in confirms the connection that this browser has just consented to."""


class Attempt(Struct, forbid_unknown_fields=True):
    """A sign-in that is under way."""

    state: str
    verifier: str
    nonce: str
    expires: float
    next: str
    connection: str | None


class SignIn:
    """The routes that send a browser to the provider, and take it back."""

    def __init__(self, reach: Reach, logins: Logins) -> None:
        self._reach = reach
        self._logins = logins
        self.routes = [
            Route("GET", "/login/methods", None, self.methods),
            Route("GET", "/login/start", None, self.start),
            Route("GET", CALLBACK_PATH, None, self.call_back),
        ]

    async def methods(self, request: Request) -> JsonObject:
        """Tells the login page whether to offer company sign-in."""
        return {"company": self._reach.engine.settings.has_sign_in}

    async def start(self, request: Request, query: Purpose) -> Response:
        """Sends the browser to the provider."""
        state, verifier, nonce = (secrets.token_urlsafe(48) for _ in range(3))
        # The id comes in a cookie, and not in the address, so that nobody can have another person confirm it.
        connection = _cookies(request).get(SIGN_IN_COOKIE, "") if query.connect else None
        attempt = Attempt(state, verifier, nonce, self._reach.engine.clock.now() + _LIFETIME, query.next, connection)
        try:
            url = await self._jwts().sign_in_url(self._base + CALLBACK_PATH, state, verifier, nonce)
        except CallError as error:
            return text_page(
                error.message, HTTPStatus.NOT_FOUND if error.code == "not_found" else HTTPStatus.BAD_GATEWAY
            )
        sealed = urlsafe_b64encode(self._reach.engine.store.vault.seal(attempt)).decode()
        return redirect(url, flow_cookie(self._base, _cookie_name(state), sealed, _LIFETIME))

    async def call_back(self, request: Request, query: Callback) -> Response:
        """Takes the provider's answer, and logs the operator in or confirms the connection."""
        attempt = self._attempt(request, query.state)
        if attempt is None:
            return text_page(
                "This sign-in has expired, or began in another browser. Start again.", HTTPStatus.FORBIDDEN
            )
        try:
            if query.error or not query.code:
                raise CallError("forbidden", "The identity provider did not sign you in.")
            claims = await self._jwts().signed_in(
                query.code, self._base + CALLBACK_PATH, attempt.verifier, attempt.nonce
            )
            if attempt.connection is None:
                response = await self._log_in(claims, attempt.next)
            else:
                response = await self._confirm(claims, attempt.connection)
        except CallError as error:
            response = text_page(error.message, HTTPStatus.BAD_GATEWAY if error.outage else HTTPStatus.FORBIDDEN)
        response.headers = [*response.headers, flow_cookie(self._base, _cookie_name(query.state), "", 0)]
        return response

    async def _log_in(self, claims: JsonObject, next: str) -> Response:
        self._jwts().operator(claims)
        token, headers = await self._logins.add(claims, secure=self._base.startswith("https"))
        return redirect(f"{self._base}/#/signed-in?{urlencode({'token': token, 'next': next})}", *headers)

    async def _confirm(self, claims: JsonObject, connection: str) -> Response:
        user = User(self._jwts().tenant(claims) or "", claims["sub"])
        await self._reach.engine.accounts.confirm_as(connection, user, "company sign-in")
        return text_page("Your account is connected. You can close this page.", HTTPStatus.OK)

    def _attempt(self, request: Request, state: str) -> Attempt | None:
        engine = self._reach.engine
        with suppress(KeyError, ValueError, StoreError, msgspec.MsgspecError):
            sealed = urlsafe_b64decode(_cookies(request)[_cookie_name(state)])
            attempt = msgspec.convert(engine.store.vault.open(sealed), Attempt)
            if attempt.state == state and attempt.expires > engine.clock.now():
                return attempt
        return None

    def _jwts(self) -> "Jwts":
        jwts = self._reach.identity.jwts
        if not (jwts and self._reach.engine.settings.has_sign_in):
            raise CallError("not_found", "This server has no company sign-in. Its operator can set `jwt.sign_in`.")
        return jwts

    @property
    def _base(self) -> str:
        return (self._reach.engine.settings.server.public_url or "").rstrip("/")


def _cookies(request: Request) -> dict[str, str]:
    return cookie_parser(request.header(b"cookie") or "")


def _cookie_name(state: str) -> str:
    """Returns a name that is unique to the attempt, so that sign-ins in two tabs do not undo each other."""
    return f"reach_sign_in_{state[:8]}"
