"""Hosts' sessions, their context, and the tokens that stand for them."""

from collections.abc import Mapping
from typing import Any

from agentreach.core import limits
from agentreach.core.call import Statement
from agentreach.core.caller import Caller
from agentreach.core.clock import DAY
from agentreach.core.codec import JsonObject
from agentreach.storage.store import Store

IDLE_LIFETIME = DAY


class SessionTable:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("sessions")
        store.expires("tokens")

    async def open(self, caller: Caller, context: Mapping[str, Any] | None) -> JsonObject:
        """Starts or renews the session, and gives its context: the stored one, unless `context` replaces it."""
        if context:
            limits.check("context", dict(context))
        upsert, values = self._upsert(caller, context or {})
        replace = "" if context is None else ", context = excluded.context"
        _, rows = await self._store.database.write(
            ("DELETE FROM sessions WHERE scope = ? AND expires <= ?", (caller.scope, self._store.clock.now())),
            (f"{upsert}{replace} RETURNING context", values),
        )
        stored: JsonObject = self._store.vault.open(rows[0][0])
        return stored

    def renew(self, caller: Caller) -> Statement:
        return self._upsert(caller, caller.context)

    async def context(self, scope: str) -> JsonObject | None:
        rows = await self._store.database.look_up(
            "SELECT context FROM sessions WHERE scope = ? AND expires > ?", scope, self._store.clock.now()
        )
        return self._store.vault.open(rows[0][0]) if rows else None

    async def add_token(self, token_hash: str, scope: str, issuer: str | None, expires: float) -> None:
        await self._store.database.change("INSERT INTO tokens VALUES (?, ?, ?, ?)", token_hash, scope, issuer, expires)

    async def by_token(self, token_hash: str) -> tuple[Caller, str | None] | None:
        """The token's caller, and the hash of the host key that asked for it."""
        rows = await self._store.database.look_up(
            "SELECT agent, id, context, issuer FROM tokens JOIN sessions USING (scope) "
            "WHERE hash = ? AND tokens.expires > ?",
            token_hash,
            self._store.clock.now(),
        )
        for agent, session, context, issuer in rows:
            return Caller(agent, session, context=self._store.vault.open(context)), issuer
        return None

    def _upsert(self, caller: Caller, context: Mapping[str, Any]) -> Statement:
        expires = self._store.clock.now() + IDLE_LIFETIME
        return (
            "INSERT INTO sessions VALUES (?, ?, ?, ?, ?) ON CONFLICT (scope) DO UPDATE SET expires = excluded.expires",
            (caller.scope, caller.agent, caller.session, self._store.vault.seal(dict(context)), expires),
        )
