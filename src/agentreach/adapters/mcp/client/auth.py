"""Authenticates to an MCP server, with an OAuth sign-in or with a named credential.

The SDK runs the OAuth flow and renews the tokens, which Reach keeps encrypted in its store.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable

import httpx2
from mcp.client.oauth import (
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from agentreach.adapters.credentials import Authenticator
from agentreach.adapters.mcp.exchange import current
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.adapters.transport.request import Request
from agentreach.core.account import Account
from agentreach.core.adapter import Environment, Source
from agentreach.core.codec import Json
from agentreach.core.errors import ReachError


def login_advice(source: str) -> str:
    """Returns the message that tells the operator to sign in to a source."""
    return f"{source} needs a sign-in. The operator should run: reach login {source}"


class SignIn:
    """The OAuth sign-in of one source."""

    def __init__(self, source: Source[McpSettings]) -> None:
        self._source = source

    async def saved_auth(self) -> httpx2.Auth | None:
        """Returns the auth that sends the saved tokens, or None if nobody has signed in.

        None spares a server that needs no sign-in a read of the store for each request.
        """
        auth = self._auth()
        return None if (await auth.status()).state == "not_authorized" else auth

    async def login(self, open_url: Callable[[str], Awaitable[object]] | None) -> None:
        """Runs the authorization flow in the browser. Raises ReachError if the flow fails."""
        name = self._source.name
        try:
            await authorize_in_browser(self._auth(), open_url=open_url)
        except PreRegistrationRequiredError as error:
            raise ReachError(
                f"{error.issuer} does not register clients by itself. Register one there, "
                f"and give source {name} its `oauth.issuer`, `client_id` and `redirect_uri`."
            ) from None
        except (OAuthError, ValueError) as error:
            raise ReachError(f"The sign-in to {name} failed: {error}") from None

    async def logout(self) -> None:
        """Deletes the saved tokens."""
        await self._auth().delete_tokens()

    def _auth(self) -> UserAuth:
        url, given = self._source.settings.url or "", self._source.settings.oauth
        client = None
        if given.issuer and given.client_id:
            client = RegisteredClient(issuer=given.issuer, client_id=given.client_id, client_secret=given.client_secret)
        settings = ServerSettings(
            client=client,
            issuer=given.issuer,
            scopes=given.scopes,
            redirect_uri=given.redirect_uri,
            # With one trusted issuer, no other can be mistaken for it at the callback.
            allow_fixed_redirect_uri=given.issuer is not None,
        )
        app = OAuthApp("Agent-Reach", store=_Store(self._source.environment), server_settings={url: settings})
        return app.auth(url, user_id=self._source.name)


class _Store:
    """Implements the SDK's OAuthStore. Its atomic swap lets only one process spend a refresh token."""

    def __init__(self, environment: Environment) -> None:
        self._saved = environment.saved
        self._clock = environment.clock

    async def get(self, key: StoreKey, /) -> str | None:
        return self._live(await self._saved.get(f"mcp/{key}"))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        entry = await self._saved.get(f"mcp/{key}")
        new = {"value": value, "expires": None if ttl is None else self._clock.now() + ttl}
        return self._live(entry) == expected and await self._saved.swap(f"mcp/{key}", entry, new)

    def _live(self, entry: Json) -> str | None:
        return entry["value"] if entry and (entry["expires"] is None or entry["expires"] > self._clock.now()) else None


class CredentialAuth(httpx2.Auth):
    """Adds a named credential to each request to a server. `account` is set on one user's own connection."""

    def __init__(self, authenticator: Authenticator, account: Account | None) -> None:
        self._account = account
        self._authenticator = authenticator

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        call = current.get().call
        account = call.accounts[self._authenticator.name] if call and call.accounts else self._account
        plain = Request(request.method, str(request.url), dict(request.headers), await request.aread())
        # A credential may change the body.
        plain.headers.pop("content-length", None)
        # The second attempt is for a token that was rejected and has been replaced.
        for is_last in (False, True):
            await self._authenticator.apply(signed := plain.copy(), call.caller.context if call else {}, account)
            response = yield httpx2.Request(
                signed.method, signed.url, headers=signed.headers, content=signed.body, extensions=request.extensions
            )
            if response.status_code == 401 and account:
                if is_last:
                    raise await account.needs_auth()
                await account.renew()
            elif response.status_code != 401 or not self._authenticator.rejected(signed):
                return
