"""The OAuth2 client credentials grant.

All calls share one token and one request for the next, which is made shortly before the token expires. After a 401, the
request is sent once more with a new token. A call that gets no token ends with executed `no`.
"""

import asyncio
import math
from urllib.parse import quote_plus, urlencode

from agentreach.adapters.transport.client import client_for
from agentreach.adapters.transport.request import Request, Tls
from agentreach.config.credentials import Basic, OAuth2
from agentreach.core import codec
from agentreach.core.adapter import Environment
from agentreach.core.errors import CallError, Declined, Unreachable

_RENEW_EARLY = 60.0
_TIMEOUT = 10.0


class Tokens:
    """Caches the access token of one credential. All calls share the token, and the request that renews it."""

    def __init__(self, name: str, settings: OAuth2, tls: Tls | None, environment: Environment) -> None:
        self._name = name
        self._environment = environment
        self._client = client_for(environment, settings.token_url, tls)
        self._request = _token_request(settings, environment)
        self._token = ""
        self._renew_at = -math.inf
        self._fetching: asyncio.Task[str | CallError] | None = None

    async def current(self) -> str:
        """Returns a valid token, and fetches a new token if the cached token is about to expire."""
        if self._environment.clock.now() < self._renew_at:
            # The token is registered again on each use, so that newer secrets never push it out of the list.
            self._environment.secrets.add_passing(None, self._token)
            return self._token
        if not self._fetching or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        # One caller's timeout must not cancel the others' token.
        token = await asyncio.shield(self._fetching)
        if isinstance(token, CallError):
            # Each call gets a new error, because the shared error is about the token, and the call was never sent.
            failure = Unreachable if token.outage else Declined
            raise failure(f"The credential '{self._name}' could not get a token. {token.message}")
        return token

    def discard(self, token: str) -> None:
        """Discards a rejected token. Many calls may report the same token, and only the first causes a renewal."""
        if token == self._token:
            self._renew_at = -math.inf

    async def close(self) -> None:
        """Cancels any request for a token that is in flight."""
        if self._fetching:
            self._fetching.cancel()
            await asyncio.wait([self._fetching])

    async def _fetch(self) -> str | CallError:
        asked = self._environment.clock.now()
        try:
            async with asyncio.timeout(_TIMEOUT):
                reply = await self._client.send(self._request, _TIMEOUT)
            reply.raise_for_status()
            grant = codec.decode(reply.body)
            token: str = grant["access_token"].strip()
            lifetime = float(grant.get("expires_in") or math.inf)
        except CallError as error:
            return error
        except TimeoutError:
            return Unreachable("The token endpoint did not answer.")
        except (ValueError, LookupError, TypeError, AttributeError):
            return Declined("The answer holds no access_token. The operator should check `token_url`.")
        self._environment.secrets.add_passing(None, token)
        self._token, self._renew_at = token, asked + lifetime - min(_RENEW_EARLY, lifetime / 10)
        return token


def _token_request(settings: OAuth2, environment: Environment) -> Request:
    headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
    form = {"grant_type": "client_credentials", **settings.params}
    if scope := settings.scope:
        form["scope"] = scope if isinstance(scope, str) else " ".join(scope)
    if settings.client_auth == "body":
        form |= {"client_id": settings.client_id, "client_secret": settings.client_secret}
    else:
        encoded = Basic(username=quote_plus(settings.client_id), password=quote_plus(settings.client_secret)).encoded
        environment.secrets.add(encoded)
        headers["authorization"] = f"Basic {encoded}"
    return Request("POST", settings.token_url, headers, urlencode(form).encode())
