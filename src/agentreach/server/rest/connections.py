"""The routes for users' own accounts: the two that a browser visits, and those of the host."""

from http import HTTPStatus

from msgspec import Struct

from agentreach.accounts.consent import CALLBACK_PATH, LINK_PATH, STEP_LIFETIME, with_query
from agentreach.accounts.table import User
from agentreach.core.account import Auth, Connection
from agentreach.core.caller import Caller
from agentreach.core.errors import CallError
from agentreach.server.auth import HOSTING, session_of
from agentreach.server.http import Request, Response
from agentreach.server.pages import flow_cookie, redirect, text_page
from agentreach.server.routes import Routes

routes = Routes()

SIGN_IN_COOKIE = "reach_connection"
"""Carries a connection's id to the company sign-in that confirms it."""


class Callback(Struct):
    """What a provider sends back with the browser."""

    state: str = ""
    code: str | None = None
    error: str | None = None


class SignedIn(Struct, forbid_unknown_fields=True):
    """Who is signed in to the host's site, in the browser that brought the connection's id."""

    user: str
    tenant: str | None = None


class TokenBody(Struct, forbid_unknown_fields=True):
    """Tokens that the host already has for its user."""

    token: str
    refresh_token: str | None = None
    expires_in: float | None = None


@routes.add("GET", LINK_PATH + "/{link}", None)
async def open_link(request: Request, link: str) -> Response:
    """Send the user's browser to the provider. A link works once."""
    try:
        return redirect(await request.reach.engine.accounts.consent.open(link))
    except CallError as error:
        return _refusal(error)


@routes.add("GET", CALLBACK_PATH, None)
async def call_back(request: Request, query: Callback) -> Response:
    """Take the provider's answer, and send the browser to the credential's `return_url`, or else to sign in."""
    try:
        url, fields = await request.reach.engine.accounts.consent.call_back(query.state, query.code, query.error)
    except CallError as error:
        return _refusal(error)
    if url:
        return redirect(with_query(url, fields))
    settings = request.reach.engine.settings
    if settings.has_sign_in and "error" in fields:
        return text_page("Nothing was connected, because consent was not given.", HTTPStatus.FORBIDDEN)
    if settings.has_sign_in:
        base = (settings.server.public_url or "").rstrip("/")
        cookie = flow_cookie(base, SIGN_IN_COOKIE, fields["connection"], STEP_LIFETIME)
        return redirect(f"{base}/login/start?connect=true", cookie)
    return text_page(
        "Nothing was connected: this credential has no `return_url`. Tell the operator.", HTTPStatus.CONFLICT
    )


@routes.add("POST", "/v1/connections/{id}", HOSTING)
async def confirm(request: Request, id: str, body: SignedIn) -> Connection:
    """Say who is signed in to the host's site. If the link was made for that user, the account is connected."""
    accounts, agent = request.reach.engine.accounts, (await _caller(request)).agent
    tenant = await accounts.implied_tenant(id, body.user) if body.tenant is None else body.tenant
    return await accounts.confirm(id, User(tenant, body.user), agent)


@routes.add("POST", "/v1/session/confirmations/{id}", HOSTING)
async def confirm_own(request: Request, id: str) -> Connection:
    """Confirm a connection as the session's user."""
    return await request.reach.engine.accounts.confirm_for(await _caller(request), id)


@routes.add("GET", "/v1/session/connections", HOSTING)
async def connections(request: Request) -> list[Connection]:
    """List the accounts of the session's user."""
    return await request.reach.engine.accounts.connections(await _caller(request))


@routes.add("POST", "/v1/session/connections/{credential}/link", HOSTING)
async def new_link(request: Request, credential: str) -> Auth:
    """Get a link at which the session's user connects an account."""
    return await request.reach.engine.accounts.link(await _caller(request), credential)


@routes.add("PUT", "/v1/session/connections/{credential}", HOSTING)
async def connect(request: Request, credential: str, body: TokenBody) -> Connection:
    """Store a token as an account of the session's user."""
    accounts, caller = request.reach.engine.accounts, await _caller(request)
    return await accounts.connect(caller, credential, body.token, body.refresh_token, body.expires_in)


@routes.add("DELETE", "/v1/session/connections/{credential}", HOSTING)
async def disconnect(request: Request, credential: str) -> bool:
    """Remove an account of the session's user, and learn whether there was one."""
    return await request.reach.engine.accounts.disconnect(await _caller(request), credential)


async def _caller(request: Request) -> Caller:
    return (await session_of(request, "rest")).caller


def _refusal(error: CallError) -> Response:
    return text_page(error.message, HTTPStatus.NOT_FOUND if error.code == "not_found" else HTTPStatus.BAD_GATEWAY)
