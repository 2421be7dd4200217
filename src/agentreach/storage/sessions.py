"""The tables of sessions: their context, their tokens, and what Reach remembers for them."""

from collections.abc import Mapping
from typing import Any
from zlib import crc32

from agentreach.core import codec, limits
from agentreach.core.call import Statement
from agentreach.core.caller import Caller
from agentreach.core.clock import DAY
from agentreach.core.codec import Json, JsonObject
from agentreach.storage.quota import SESSION_BYTES, Quota
from agentreach.storage.store import Store

IDLE_LIFETIME = DAY


class SessionTable:
    """Stores hosts' sessions, their encrypted context, and the hashes of their tokens."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("sessions")
        store.expires("tokens")
        self._quota = Quota(store, SESSION_BYTES, "sessions", "LENGTH(context)")
        self._token_quota = Quota(store, SESSION_BYTES, "tokens", key="hash")

    async def open(self, caller: Caller, context: Mapping[str, Any] | None) -> JsonObject:
        """Starts or renews a session, and returns its context. The stored context stays unless `context` is given."""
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
        """Returns the statement that postpones a session's expiry."""
        return self._upsert(caller, caller.context)

    async def context(self, scope: str) -> JsonObject | None:
        """Returns a session's context, or None if the session is unknown or has expired."""
        rows = await self._store.database.look_up(
            "SELECT context FROM sessions WHERE scope = ? AND expires > ?", scope, self._store.clock.now()
        )
        return self._store.vault.open(rows[0][0]) if rows else None

    async def add_token(self, token_hash: str, scope: str, issuer: str | None, expires: float) -> None:
        """Stores the hash of a session's token. `issuer` is the hash of the host key that asked for the token."""
        self._token_quota.add(scope)
        await self._store.database.change("INSERT INTO tokens VALUES (?, ?, ?, ?)", token_hash, scope, issuer, expires)

    async def by_token(self, token_hash: str) -> tuple[Caller, str | None] | None:
        """Returns a valid token's caller, and the hash of the host key that asked for the token."""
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
        self._quota.add(caller.scope, len(sealed := self._store.vault.seal(dict(context))))
        return (
            "INSERT INTO sessions VALUES (?, ?, ?, ?, ?) ON CONFLICT (scope) DO UPDATE SET expires = excluded.expires",
            (caller.scope, caller.agent, caller.session, sealed, expires),
        )


def notes_quota(store: Store) -> Quota:
    """Returns a quota on sessions' notes, for one of the tables that keep their rows among the notes."""
    return Quota(store, SESSION_BYTES, "session_notes", "LENGTH(note)")


class SessionNotes:
    """Stores what Reach remembers for a session between its requests, encrypted, by topic."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("session_notes")
        self._quota = notes_quota(store)

    async def get(self, caller: Caller, topic: str) -> Json | None:
        """Returns the caller's note on a topic, or None if there is none or it has expired."""
        rows = await self._store.database.read(
            "SELECT note FROM session_notes WHERE scope = ? AND topic = ? AND expires > ?",
            caller.scope,
            topic,
            self._store.clock.now(),
        )
        return self._store.vault.open(rows[0][0]) if rows else None

    async def put(self, caller: Caller, topic: str, note: Json, lifetime: float) -> None:
        """Stores a note for `lifetime` seconds, unless the caller has no session: many users may share its key."""
        if caller.session is not None:
            self._quota.add(caller.scope, len(sealed := self._store.vault.seal(note)))
            await self._store.database.change(
                "INSERT INTO session_notes VALUES (?, ?, ?, ?) "
                "ON CONFLICT (scope, topic) DO UPDATE SET note = excluded.note, expires = excluded.expires",
                caller.scope,
                topic,
                sealed,
                self._store.clock.now() + lifetime,
            )

    async def drop(self, caller: Caller, topic: str) -> None:
        """Deletes the caller's note on a topic."""
        await self._store.database.change(
            "DELETE FROM session_notes WHERE scope = ? AND topic = ?", caller.scope, topic
        )


_SLOTS = 4096
"""The most rows on one topic. A new row replaces whichever row has its slot, which bounds a busy caller's share."""
_MOST_READ = 500


class PlaceholderTable:
    """Records where each caller has been shown a placeholder, as sets of numbers by topic.

    The sets are kept among the session's notes. Unlike other notes, they are also kept for a caller with no session.
    """

    def __init__(self, store: Store, lifetime: float) -> None:
        self._store = store
        self._lifetime = lifetime
        self._quota = notes_quota(store)

    def add(self, scope: str, topic: str, numbers: set[int]) -> Statement:
        """Returns the statement that adds a set to a topic, or renews it if it is there."""
        listed = sorted(numbers)
        slot = crc32(codec.encode(listed)) % _SLOTS
        self._quota.add(scope, len(sealed := self._store.vault.seal(listed)))
        return (
            "INSERT INTO session_notes VALUES (?, ?, ?, ?) "
            "ON CONFLICT (scope, topic) DO UPDATE SET note = excluded.note, expires = excluded.expires",
            (scope, f"{topic} {slot}", sealed, self._store.clock.now() + self._lifetime),
        )

    async def get(self, scope: str, topic: str) -> set[int] | None:
        """Returns the union of a topic's latest sets, or None if the topic has none."""
        rows = await self._store.database.read(
            "SELECT note FROM session_notes WHERE scope = ? AND topic LIKE ? AND expires > ? "
            f"ORDER BY expires DESC LIMIT {_MOST_READ}",
            scope,
            f"{topic} %",
            self._store.clock.now(),
        )
        return {number for (note,) in rows for number in self._store.vault.open(note)} if rows else None
