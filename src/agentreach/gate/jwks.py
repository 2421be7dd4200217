"""An identity provider's signing keys."""

import asyncio
import logging
import math
from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlsplit

import msgspec
from jwt import PyJWK, PyJWTError
from pyreqwest.client import Client
from pyreqwest.exceptions import PyreqwestError, StatusError

from agentreach.config.jwt import JwtSettings, is_secure
from agentreach.core.bodies import client_builder, heeding, read_body
from agentreach.core.clock import DAY, MINUTE, Clock
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError

log = logging.getLogger("agentreach")

_FRESH_FOR = 10 * MINUTE
_USABLE_FOR = DAY
# Anyone can send a token with a new key id, and must not be able to make Reach flood the provider.
_BETWEEN_FETCHES = 30.0
_TIMEOUT = timedelta(seconds=5)


class _KeySet(msgspec.Struct):
    keys: list[JsonObject]


class _Metadata(msgspec.Struct):
    issuer: str
    jwks_uri: str


class SigningKeys:
    def __init__(self, settings: JwtSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._keys: list[JsonObject] = []
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def matching(self, key_id: str | None, algorithm: str) -> list[PyJWK]:
        stale = self._clock.now() - self._fetched >= _FRESH_FOR
        # While one request refreshes a known key, the others go on with the copy at hand.
        if not self._named(key_id) or (stale and not self._fetching.locked()):
            await self._refresh()
        if self._clock.now() - self._fetched >= _USABLE_FOR:
            message = "The identity provider's keys cannot be fetched, so no token can be checked. Try again later."
            raise CallError("tool_offline", message, retry_after=_BETWEEN_FETCHES)
        found = []
        for key in self._named(key_id):
            if key.get("alg", algorithm) == algorithm:
                with suppress(PyJWTError, ValueError, TypeError):
                    found.append(PyJWK(key, algorithm))
        return found

    def _named(self, key_id: str | None) -> list[JsonObject]:
        return [key for key in self._keys if key_id in (None, key.get("kid"))]

    async def _refresh(self) -> None:
        async with self._fetching:
            if self._clock.now() - self._tried < _BETWEEN_FETCHES:
                return
            self._tried = self._clock.now()
            try:
                async with await asyncio.to_thread(_client) as client:
                    url = self._settings.jwks_url or await self._discover(client)
                    keys = msgspec.json.decode(await _get(client, url), type=_KeySet).keys
            except (PyreqwestError, CallError, msgspec.DecodeError, ValueError) as error:
                log.warning("The keys of %s could not be fetched: %s", self._settings.issuer, error)
            else:
                self._keys, self._fetched = [key for key in keys if key.get("use", "sig") == "sig"], self._clock.now()

    async def _discover(self, client: Client) -> str:
        """By OpenID Connect Discovery, or else RFC 8414."""
        issuer = self._settings.issuer
        parts = urlsplit(issuer.rstrip("/"))
        try:
            body = await _get(client, f"{parts.geturl()}/.well-known/openid-configuration")
        except StatusError:
            body = await _get(
                client, parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl()
            )
        metadata = msgspec.json.decode(body, type=_Metadata)
        if metadata.issuer != issuer or not is_secure(metadata.jwks_uri):
            raise ValueError(f"its metadata must name the same issuer and an https jwks_uri, but has {metadata}")
        return metadata.jwks_uri


def _client() -> Client:
    """Building one reads the system's certificates from disk."""
    return client_builder().timeout(_TIMEOUT).error_for_status(True).build()


async def _get(client: Client, url: str) -> bytes:
    response = await client.get(url).build().send()
    return await read_body(response, heeding())
