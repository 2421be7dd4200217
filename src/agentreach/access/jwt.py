"""JWT authentication: from an identity provider's token to an agent's session or to an operator.

A token is an agent's if its `agent_claim` names one, otherwise an operator's if it has a listed role, and otherwise
`agent`'s. It is never both, so a client cannot approve its own calls with it. Each subject has its own session, shown
in the audit as `jwt→SUBJECT`, which no key can enter.

Signing keys are fetched again after ten minutes or on an unknown key id, at most once in 30 seconds. While the provider
is down, known keys serve for a day; with none, requests get 503. Reach does not ask the provider whether a token was
revoked, so keep tokens short-lived.

A token with no `aud`, as Cognito issues, needs its `client_id` in `audience`.
"""

import asyncio
import logging
import math
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import jwt
import msgspec
from cachetools import TTLCache
from jwt import PyJWK, PyJWTError
from pyreqwest.exceptions import PyreqwestError, StatusError

from agentreach.access.conditions import ABSENT, lookup
from agentreach.access.principal import SUBJECT, InsufficientScope, Principal
from agentreach.config.access import JwtSettings, is_secure
from agentreach.core import codec, limits
from agentreach.core.caller import Caller
from agentreach.core.clock import DAY, MINUTE, Clock
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ReachError
from agentreach.util.http import cancellation_check, client_builder, is_loopback, read_body
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from agentreach.oauth import OAuthClient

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
    """Fetches and caches an identity provider's signing keys."""

    def __init__(self, settings: JwtSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._keys: list[JsonObject] = []
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def matching(self, key_id: str | None, algorithm: str) -> list[PyJWK]:
        """Returns the keys that could have signed a token, fetching the keys again if they are stale or unknown."""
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
                url = self._settings.jwks_url or await self._discover()
                keys = msgspec.json.decode(await _get(url), type=_KeySet).keys
            except (PyreqwestError, CallError, msgspec.DecodeError, ValueError) as error:
                log.warning("The keys of %s could not be fetched: %s", self._settings.issuer, error)
            else:
                self._keys, self._fetched = [key for key in keys if key.get("use", "sig") == "sig"], self._clock.now()

    async def _discover(self) -> str:
        """Finds the URL of the keys by OpenID Connect Discovery, or else by RFC 8414."""
        issuer = self._settings.issuer
        parts = urlsplit(issuer.rstrip("/"))
        try:
            body = await _get(f"{parts.geturl()}/.well-known/openid-configuration")
        except StatusError:
            body = await _get(parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl())
        metadata = msgspec.json.decode(body, type=_Metadata)
        if metadata.issuer != issuer or not is_secure(metadata.jwks_uri):
            raise ValueError(f"its metadata must name the same issuer and an https jwks_uri, but has {metadata}")
        return metadata.jwks_uri


async def _get(url: str) -> bytes:
    builder = client_builder(direct=is_loopback(url)).timeout(_TIMEOUT).error_for_status(True)
    async with await run_in_thread(builder.build) as client:
        return await read_body(await client.get(url).build().send(), cancellation_check())


class Jwts:
    """Verifies JWTs, and maps their claims to an agent or an operator."""

    def __init__(self, settings: JwtSettings, agents: Collection[str], clock: Clock) -> None:
        self._settings = settings
        self._agents = agents
        self._clock = clock
        self._keys = SigningKeys(settings, clock)
        # Checking a signature takes longer than a whole call.
        self._verified: TTLCache[str, JsonObject] = TTLCache(4096, MINUTE, clock.now)

    async def principal(self, token: str, token_hash: str) -> Principal:
        """Returns the holder of a token. Raises `CallError` if the token is not valid or stands for nobody."""
        claims = self._verified.get(token_hash)
        if claims is None:
            claims = self._verified[token_hash] = await self._verify(token, self._settings.audience)
        self._check_times(claims)
        if missing := [scope for scope in self._settings.scopes if not _has_scope(claims, scope)]:
            raise InsufficientScope("forbidden", f"The token lacks the scope {' '.join(missing)}. Sign in again.")
        return self._holder(claims)

    async def sign_in_url(self, redirect_uri: str, state: str, verifier: str, nonce: str) -> str:
        """Returns the provider's address at which a person signs in. The settings must have `sign_in`."""
        assert self._settings.sign_in
        scope = list(dict.fromkeys(["openid", *self._settings.sign_in.scope]))
        return await self._client.authorization_url(
            redirect_uri, scope=scope, state=state, verifier=verifier, params={"nonce": nonce}
        )

    async def signed_in(self, code: str, redirect_uri: str, verifier: str, nonce: str) -> JsonObject:
        """Trades the code that a browser brought back for the verified claims of the person's ID token."""
        token = (await self._client.exchange(code, redirect_uri, verifier)).get("id_token")
        if not isinstance(token, str):
            raise _refused("the provider sent no ID token")
        claims = await self._verify(token, [self._client.client_id])
        self._check_times(claims)
        if claims.get("nonce") != nonce or claims.get("azp", self._client.client_id) != self._client.client_id:
            raise _refused("it was issued for another sign-in")
        return claims

    def operator(self, claims: JsonObject) -> Principal:
        """Returns the operator whom verified claims stand for under the current settings, or raises `forbidden`."""
        settings, tenant = self._settings, self.tenant(claims)
        if claims["iss"] != settings.issuer or not (roles := self._roles(claims)):
            raise CallError("forbidden", f"You are signed in, but your `{settings.roles_claim}` give no operator role.")
        # Without this, a claim that the provider left out would open every tenant's calls to the operator.
        if settings.tenant_claim and tenant is None:
            raise CallError("forbidden", f"An operator's token must name a tenant in `{settings.tenant_claim}`.")
        return Principal.operator(SUBJECT + claims["sub"], roles, tenant=tenant)

    @cached_property
    def _client(self) -> "OAuthClient":
        from agentreach.oauth import OAuthClient

        sign_in = self._settings.sign_in
        assert sign_in
        return OAuthClient(sign_in.client_id, sign_in.client_secret, self._settings.issuer, {}, sign_in.client_auth)

    def _roles(self, claims: JsonObject) -> set[str]:
        settings = self._settings
        return {role for value in _texts(claims, settings.roles_claim) for role in settings.roles.get(value, ())}

    def _check_times(self, claims: JsonObject) -> None:
        # On Reach's clock, which the library cannot be given.
        now, leeway = self._clock.now(), self._settings.leeway
        if now - leeway >= claims["exp"]:
            raise _refused("it has expired")
        if now + leeway < claims.get("nbf", -math.inf):
            raise _refused("it is not valid yet")

    async def _verify(self, token: str, audience: list[str]) -> JsonObject:
        settings = self._settings
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in settings.algorithms:
                raise _refused(f"it must be signed with one of {', '.join(settings.algorithms)}")
            for key in await self._keys.matching(header.get("kid"), header["alg"]):
                with suppress(jwt.InvalidSignatureError):
                    return self._claims(token, key, audience)
        except jwt.PyJWTError as error:
            raise _refused(str(error)[:200].rstrip(".")) from None
        raise _refused("none of the identity provider's keys signed it")

    def _claims(self, token: str, key: jwt.PyJWK, audience: list[str]) -> JsonObject:
        claims: JsonObject = jwt.decode(
            token,
            key,
            self._settings.algorithms,
            {
                "require": ["exp", "sub"],
                "verify_exp": False,
                "verify_nbf": False,
                "verify_iat": False,
                "verify_aud": False,
            },
            issuer=self._settings.issuer,
        )
        # Amazon Cognito's access tokens have no `aud`, and name the application in `client_id`.
        if not set(_texts(claims, "aud" if "aud" in claims else "client_id")) & set(audience):
            raise _refused("it is for another audience")
        times = claims["exp"], claims.get("nbf", 0)
        if not (claims["sub"] and all(type(time) in (int, float) and abs(time) < math.inf for time in times)):
            raise _refused("its `sub` is empty, or its times are not numbers")
        try:
            codec.encode([claims["sub"], self._context(claims)])
        except (ValueError, RecursionError):
            raise _refused("its `sub` or a claim for the context is not valid text") from None
        return claims

    def _context(self, claims: JsonObject) -> JsonObject:
        found = {key: lookup(claims, name) for key, name in self._settings.context.items()}
        return {key: value for key, value in found.items() if value is not ABSENT}

    def _holder(self, claims: JsonObject) -> Principal:
        """Maps claims to an agent or an operator, but never both, so that no token can approve its own calls."""
        settings, subject = self._settings, claims["sub"]
        named = _texts(claims, settings.agent_claim) if settings.agent_claim else []
        table = settings.agents or {name: name for name in named if name in self._agents}
        agents = {table[value] for value in named if value in table}
        if len(agents) > 1:
            raise CallError("forbidden", f"The token's `{settings.agent_claim}` stands for several agents.")
        tenant = self.tenant(claims)
        if self._roles(claims) and not agents:
            return self.operator(claims)
        agent = agents.pop() if agents else settings.agent
        if agent is None or agent not in self._agents:
            raise CallError("forbidden", "The token is valid, but its claims stand for no agent and no operator role.")
        caller = Caller(agent, SUBJECT + subject, False, self._context(claims), user=subject, tenant=tenant)
        return Principal("token", agent, caller)

    def tenant(self, claims: JsonObject) -> str | None:
        """Returns the tenant that verified claims name, or None."""
        name = self._settings.tenant_claim
        if name is None or (value := lookup(claims, name)) is ABSENT:
            return None
        tenant: str | None = str(value) if type(value) is int else value
        try:
            limits.check_id("tenant", tenant)
        except ReachError:
            raise _refused(f"its `{name}` is not the id of one tenant") from None
        return tenant


def _texts(claims: JsonObject, name: str) -> list[str]:
    value = lookup(claims, name)
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _has_scope(claims: JsonObject, scope: str) -> bool:
    """Says whether a token has a scope. Entra ID is asked for `api://APP/x`, and then puts only `x` in `scp`."""
    scopes, scp = ({each for text in _texts(claims, name) for each in text.split()} for name in ("scope", "scp"))
    return scope in scopes | scp or ("://" in scope and scope.rpartition("/")[2] in scp)


def _refused(reason: str) -> CallError:
    return CallError("unauthenticated", f"The token was refused: {reason}. Sign in again.")
