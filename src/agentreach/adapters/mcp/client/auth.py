"""Authenticates to an MCP server, with an OAuth sign-in or with a named credential.

The SDK runs the OAuth flow and renews the tokens, which Reach keeps encrypted in its store.
"""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial

import httpx2
from mcp.client.oauth import (
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)
from mcp.shared._httpx_utils import SERVER_URL_EXTENSION

from agentreach.adapters.credentials import Authenticator, authenticator
from agentreach.adapters.mcp.client.server_client import Attempt, Authorize, Send, login_advice
from agentreach.adapters.mcp.exchange import connected_as, current
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.adapters.transport.request import Request, Tls
from agentreach.core.account import Account
from agentreach.core.adapter import Environment, Source
from agentreach.core.codec import Json
from agentreach.core.errors import ReachError, Unreachable


async def authorization(source: Source[McpSettings]) -> tuple[Authorize | None, Tls | None]:
    """Returns how a new connection authenticates: with the source's credential, its saved sign-in, or not at all."""
    account = connected_as.get()
    if name := (None if account else source.settings.list_credential) or source.settings.credential:
        credential = authenticator(source.environment, name, source.settings.url)
        return partial(_send_with_credential, credential, account), credential.tls
    return await SignIn(source).saved_auth() if source.settings.signs_in else None, None


class SignIn:
    """The OAuth sign-in of one source."""

    def __init__(self, source: Source[McpSettings]) -> None:
        self._source = source

    async def saved_auth(self) -> Authorize | None:
        """Returns the auth that sends the saved tokens, or None if nobody has signed in.

        None spares a server that needs no sign-in a read of the store for each request.
        """
        auth = self._auth()
        return None if (await auth.status()).state == "not_authorized" else partial(self._send, auth)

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

    async def _send(self, auth: UserAuth, request: Request, send: Send) -> Attempt:
        """Sends a request with the saved token, which the SDK renews. The SDK speaks in the types of httpx2."""
        name, extensions = self._source.name, {SERVER_URL_EXTENSION: self._source.settings.url}
        plain = httpx2.Request(request.method, request.url, headers=request.headers, extensions=extensions)
        try:
            async with aclosing(auth.async_auth_flow(plain)) as flow:
                signed = await anext(flow)
                while True:
                    headers = request.headers | _token_header(signed)
                    response, said = attempt = await send(Request(request.method, request.url, headers, request.body))
                    kept = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]
                    try:
                        signed = await flow.asend(
                            httpx2.Response(response.status, headers=kept, content=said, request=signed)
                        )
                    except StopAsyncIteration:
                        return attempt
                    except BaseException:
                        response.release()
                        raise
        except OAuthUnavailableError as error:
            raise Unreachable(f"The sign-in to {name} could not be renewed: {error}.") from None
        except OAuthError as error:
            raise Unreachable(f"{error}. {login_advice(name)}") from None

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


def _token_header(request: httpx2.Request) -> dict[str, str]:
    return {"authorization": token} if (token := request.headers.get("authorization")) else {}


async def _send_with_credential(
    credential: Authenticator, own: Account | None, request: Request, send: Send
) -> Attempt:
    """Sends a request with a named credential. `own` is the account of a connection that serves only one user."""
    call = current.get().call
    account = call.accounts[credential.name] if call and call.accounts else own
    # The second attempt is for a token that was rejected and has been replaced.
    for is_last in (False, True):
        await credential.apply(signed := request.copy(), call.caller.context if call else {}, account)
        attempt = await send(signed)
        if attempt.response.status == 401 and account:
            if is_last:
                raise await account.needs_auth()
            await account.renew()
        elif attempt.response.status != 401 or not credential.rejected(signed):
            break
    return attempt
