"""From an identity provider's token to an agent's session, or to an operator."""

import math
from collections.abc import Collection
from contextlib import suppress

import jwt
from cachetools import TTLCache

from agentreach.config.jwt import JwtSettings
from agentreach.core import codec
from agentreach.core.caller import Caller
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.gate.conditions import ABSENT, lookup
from agentreach.gate.jwks import SigningKeys
from agentreach.gate.principal import SUBJECT, Principal


class Jwts:
    def __init__(self, settings: JwtSettings, agents: Collection[str], clock: Clock) -> None:
        self._settings = settings
        self._agents = agents
        self._clock = clock
        self._keys = SigningKeys(settings, clock)
        # Checking a signature takes longer than a whole call.
        self._verified: TTLCache[str, JsonObject] = TTLCache(4096, MINUTE, clock.now)

    async def principal(self, token: str, token_hash: str) -> Principal:
        claims = self._verified.get(token_hash)
        if claims is None:
            claims = self._verified[token_hash] = await self._verify(token)
        # On Reach's clock, which the library cannot be given.
        now, leeway = self._clock.now(), self._settings.leeway
        if now - leeway >= claims["exp"]:
            raise _refused("it has expired")
        if now + leeway < claims.get("nbf", -math.inf):
            raise _refused("it is not valid yet")
        granted = {scope for name in ("scope", "scp") for text in _texts(claims, name) for scope in text.split()}
        if missing := [scope for scope in self._settings.scopes if scope not in granted]:
            raise _refused(f"it lacks the scope {' '.join(missing)}")
        return self._holder(claims)

    async def _verify(self, token: str) -> JsonObject:
        settings = self._settings
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in settings.algorithms:
                raise _refused(f"it must be signed with one of {', '.join(settings.algorithms)}")
            for key in await self._keys.matching(header.get("kid"), header["alg"]):
                with suppress(jwt.InvalidSignatureError):
                    return self._claims(token, key)
        except jwt.PyJWTError as error:
            raise _refused(str(error)[:200].rstrip(".")) from None
        raise _refused("none of the identity provider's keys signed it")

    def _claims(self, token: str, key: jwt.PyJWK) -> JsonObject:
        claims: JsonObject = jwt.decode(
            token,
            key,
            self._settings.algorithms,
            {"require": ["exp", "sub"], "verify_exp": False, "verify_nbf": False, "verify_iat": False},
            audience=self._settings.audience,
            issuer=self._settings.issuer,
        )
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
        """Never both an agent and an operator, so that no token can approve the calls of the agent that holds it."""
        settings, subject = self._settings, claims["sub"]
        named = _texts(claims, settings.agent_claim) if settings.agent_claim else []
        table = settings.agents or {name: name for name in named if name in self._agents}
        agents = {table[value] for value in named if value in table}
        roles = {role for value in _texts(claims, settings.roles_claim) for role in settings.roles.get(value, ())}
        if len(agents) > 1:
            raise CallError("forbidden", f"The token's `{settings.agent_claim}` stands for several agents.")
        if roles and not agents:
            return Principal.operator(SUBJECT + subject, roles)
        agent = agents.pop() if agents else settings.agent
        if agent is None or agent not in self._agents:
            raise CallError("forbidden", "The token is valid, but its claims stand for no agent and no operator role.")
        return Principal("token", agent, Caller(agent, SUBJECT + subject, hosted=False, context=self._context(claims)))


def _texts(claims: JsonObject, name: str) -> list[str]:
    value = lookup(claims, name)
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _refused(reason: str) -> CallError:
    return CallError("unauthenticated", f"The token was refused: {reason}. Sign in again.")
