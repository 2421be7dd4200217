"""The client of an OAuth 2 or OpenID Connect provider: discovery, the code flow with PKCE, refreshing and revoking.

Authlib speaks the protocol. It is slow to import, so import this module only where a provider is configured.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import httpx2
from authlib.integrations.httpx_client import AsyncOAuth2Client, OAuthError
from authlib.oauth2.rfc8414 import get_well_known_url

from agentreach.core.codec import JsonObject
from agentreach.core.errors import Declined, Unreachable
from agentreach.util.http import is_loopback
from agentreach.util.threads import run_in_thread

TIMEOUT = 10.0

_trusted_certificates = cache(httpx2.create_ssl_context)


class GrantRefused(Declined):
    """The provider answered with an OAuth error, such as `invalid_grant`, which `reason` holds."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The provider refused with '{reason[:100]}'.")
        self.reason = reason


@dataclass
class OAuthClient:
    """One application's registration with a provider.

    The methods raise `GrantRefused` for an OAuth error, and `Unreachable` if the provider gives no usable answer.

    Args:
        client_id: The application's id.
        client_secret: The application's secret, or None for a public client.
        issuer: The provider's address, under which its metadata is discovered.
        endpoints: Metadata that takes the place of what is discovered, such as `token_endpoint`.
        client_auth: Where the token endpoint expects the client's id and secret.
    """

    client_id: str
    client_secret: str | None = field(default=None, repr=False)
    issuer: str | None = None
    endpoints: Mapping[str, str] = field(default_factory=dict)
    client_auth: Literal["basic", "body"] = "basic"
    _discovered: JsonObject | None = field(default=None, init=False)

    async def metadata(self) -> JsonObject:
        """Returns the provider's metadata, such as `jwks_uri`. It is fetched once."""
        if self.issuer and self._discovered is None:
            self._discovered = await self._discover(self.issuer)
        return {**(self._discovered or {}), **self.endpoints}

    async def authorization_url(
        self, redirect_uri: str, *, scope: Sequence[str], state: str, verifier: str, params: Mapping[str, str]
    ) -> str:
        """Returns the address at which a person gives consent.

        Args:
            redirect_uri: Where the provider sends the browser afterwards.
            scope: The scopes to ask for.
            state: An unguessable value that comes back with the browser.
            verifier: The PKCE verifier, of 43 to 128 characters. Only its hash is in the address.
            params: Further query parameters, such as `nonce`.
        """
        endpoint = await self._endpoint("authorization_endpoint")
        async with self._connected(endpoint) as client:
            asked = {**params, "redirect_uri": redirect_uri, "scope": " ".join(scope) or None}
            return str(client.create_authorization_url(endpoint, state, verifier, **asked)[0])

    async def exchange(self, code: str, redirect_uri: str, verifier: str) -> JsonObject:
        """Trades an authorization code for the provider's answer, which has an `access_token`.

        Args:
            code: The code that the browser brought back.
            redirect_uri: The address that was given to `authorization_url`.
            verifier: The verifier that was given to `authorization_url`.
        """
        endpoint = await self._endpoint("token_endpoint")
        async with self._connected(endpoint) as client:
            grant = {"code": code, "redirect_uri": redirect_uri, "code_verifier": verifier}
            return _checked(await client.fetch_token(endpoint, grant_type="authorization_code", **grant))

    async def refresh(self, refresh_token: str) -> JsonObject:
        """Trades a refresh token for new tokens. The answer keeps the old refresh token unless the provider rotates it.

        Args:
            refresh_token: The latest refresh token.
        """
        endpoint = await self._endpoint("token_endpoint")
        async with self._connected(endpoint) as client:
            return _checked(await client.refresh_token(endpoint, refresh_token))

    async def revoke(self, access_token: str, refresh_token: str | None) -> bool:
        """Ends tokens at the provider, or returns False if the provider has no revocation endpoint.

        Args:
            access_token: The latest access token.
            refresh_token: The latest refresh token, if there is one.
        """
        name = "revocation_endpoint"
        if not isinstance(endpoint := self.endpoints.get(name) or (await self.metadata()).get(name), str):
            return False
        kind, token = ("refresh_token", refresh_token) if refresh_token else ("access_token", access_token)
        async with self._connected(endpoint) as client:
            if not (response := await client.revoke_token(endpoint, token, kind)).is_success:
                raise Unreachable(f"The provider's revocation endpoint answered HTTP {response.status_code}.")
            # Some providers end the access token with its refresh token, and then refuse this request.
            if refresh_token:
                await client.revoke_token(endpoint, access_token, "access_token")
        return True

    async def _endpoint(self, name: str) -> str:
        if not isinstance(url := self.endpoints.get(name) or (await self.metadata()).get(name), str):
            raise Unreachable(f"The provider's metadata has no {name}.")
        return url

    async def _discover(self, issuer: str) -> JsonObject:
        base = issuer.rstrip("/")
        async with self._connected(issuer) as client:
            for url in (f"{base}/.well-known/openid-configuration", get_well_known_url(base, external=True)):
                if (response := await client.request("GET", url, withhold_token=True)).is_success:
                    found: JsonObject = response.json()
                    if str(found.get("issuer")).rstrip("/") != base:
                        raise Unreachable(f"The metadata at {url} is for another issuer. Check `issuer`.")
                    return found
        raise Unreachable(f"{issuer} publishes no OAuth or OpenID Connect metadata. Check `issuer`.")

    @asynccontextmanager
    async def _connected(self, url: str) -> AsyncIterator[Any]:
        """Yields a client for one exchange, because Authlib's client keeps the tokens that it is given."""
        method = "client_secret_basic" if self.client_auth == "basic" else "client_secret_post"
        method = method if self.client_secret else "none"
        client = AsyncOAuth2Client(
            self.client_id,
            self.client_secret,
            method,
            revocation_endpoint_auth_method=method,
            code_challenge_method="S256",
            verify=await run_in_thread(_trusted_certificates),
            trust_env=not is_loopback(url),
            timeout=None,
        )
        try:
            async with asyncio.timeout(TIMEOUT), client:
                yield client
        except OAuthError as error:
            raise GrantRefused(str(error.error)) from None
        except (httpx2.HTTPError, TimeoutError, ValueError, TypeError, AttributeError) as error:
            # The error's text is left out, because it may quote a token.
            host = httpx2.URL(url).host
            raise Unreachable(f"The provider at {host} gave no usable answer ({type(error).__name__}).") from None


def _checked(answer: JsonObject) -> JsonObject:
    if not (isinstance(token := answer.get("access_token"), str) and token.strip() and token.isprintable()):
        raise Unreachable("The provider's answer holds no access_token.")
    return dict(answer)
