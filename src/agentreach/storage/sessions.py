"""The tables of sessions: their context, their tokens, and what Reach remembers for them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from zlib import crc32

from agentreach.core import codec, limits
from agentreach.core.call import Statement
from agentreach.core.caller import Caller
from agentreach.core.clock import DAY
from agentreach.core.codec import Json
from agentreach.core.errors import ReachError
from agentreach.storage.quota import SESSION_BYTES, Quota
from agentreach.storage.store import Store

IDLE_LIFETIME = DAY

_CALLER = "agent, id, context, user_id, tenant"

# A held call may have postponed its session's expiry by more than a renewal does.
_LATER = "CASE WHEN sessions.expires > excluded.expires THEN sessions.expires ELSE excluded.expires END"


class SessionTable:
    """Stores hosts' sessions, their users and encrypted context, and the hashes of their tokens."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("sessions")
        store.expires("tokens")
        self._quota = Quota(store, SESSION_BYTES, "sessions", "LENGTH(context)", tenant="tenant")
        tenant = "(SELECT tenant FROM sessions WHERE sessions.scope = tokens.scope)"
        self._token_quota = Quota(store, SESSION_BYTES, "tokens", key="hash", tenant=tenant)

    async def open(self, caller: Caller, context: Mapping[str, Any] | None, *, inherit: bool = False) -> Caller:
        """Starts or renews a session, and returns its caller as the store has it.

        Args:
            caller: The session, with its user and tenant.
            context: Replaces the stored context, unless it is None.
            inherit: Takes the stored user or tenant where `caller` has none.

        Raises:
            ReachError: If the session has another user or tenant.
        """
        if context:
            limits.check("context", dict(context))
        upsert, values = self._upsert(caller, context or {}, replacing=context is not None, inherit=inherit)
        key = caller.session_key
        *_, rows = await self._store.database.write(
            ("DELETE FROM sessions WHERE scope = ? AND expires <= ?", (key, self._store.clock.now())),
            # A token must not outlive its session, because the id may now go to another user.
            ("DELETE FROM tokens WHERE scope = ? AND NOT EXISTS (SELECT 1 FROM sessions WHERE scope = ?)", (key, key)),
            (f"{upsert} RETURNING {_CALLER}", values),
        )
        if not rows:
            raise ReachError(
                f"The session '{caller.session}' was started with another user or tenant, and these never change. "
                "Start a new session."
            )
        return replace(self._caller(*rows[0]), holder=caller.holder)

    def renew(self, caller: Caller) -> Statement:
        """Returns the statement that postpones a session's expiry."""
        return self._upsert(caller, caller.context)

    async def find(self, named: Caller) -> Caller | None:
        """Returns the live session with this agent and id, with its user, tenant and context, or else None."""
        rows = await self._store.database.look_up(
            f"SELECT {_CALLER} FROM sessions WHERE scope = ? AND expires > ?",
            named.session_key,
            self._store.clock.now(),
        )
        return self._caller(*rows[0]) if rows else None

    async def context(self, caller: Caller) -> Mapping[str, Any] | None:
        """Returns a session's context, or None if the session is unknown, has expired or is now another user's."""
        stored = await self.find(caller)
        return stored.context if stored and stored.scope == caller.scope else None

    async def add_token(self, token_hash: str, caller: Caller, issuer: str | None, expires: float) -> None:
        """Stores the hash of a session's token. `issuer` is the hash of the host key that asked for the token."""
        self._token_quota.add(caller.session_key)
        await self._store.database.change(
            "INSERT INTO tokens VALUES (?, ?, ?, ?)", token_hash, caller.session_key, issuer, expires
        )

    async def by_token(self, token_hash: str) -> tuple[Caller, str | None] | None:
        """Returns a valid token's caller, and the hash of the host key that asked for the token."""
        rows = await self._store.database.look_up(
            f"SELECT {_CALLER}, issuer FROM tokens JOIN sessions USING (scope) WHERE hash = ? AND tokens.expires > ?",
            token_hash,
            self._store.clock.now(),
        )
        return (self._caller(*rows[0][:-1]), rows[0][-1]) if rows else None

    def _caller(self, agent: str | None, id: str, context: bytes, user: str | None, tenant: str | None) -> Caller:
        return Caller(agent, id, context=self._store.vault.open(context), user=user, tenant=tenant)

    def _upsert(
        self, caller: Caller, context: Mapping[str, Any], *, replacing: bool = False, inherit: bool = False
    ) -> Statement:
        """Returns the statement that stores a session. It changes nothing if the session is another user's."""
        same = " AND ".join(
            f"COALESCE(excluded.{name}, {f'sessions.{name}, ' if inherit else ''}'') = COALESCE(sessions.{name}, '')"
            for name in ("user_id", "tenant")
        )
        sealed, expires = self._store.vault.seal(dict(context)), self._store.clock.now() + IDLE_LIFETIME
        self._quota.add(caller.session_key, len(sealed))
        return (
            f"INSERT INTO sessions (scope, {_CALLER}, expires) VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (scope) DO "
            f"UPDATE SET expires = {_LATER}{', context = excluded.context' if replacing else ''} WHERE {same}",
            (caller.session_key, caller.agent, caller.session, sealed, caller.user, caller.tenant, expires),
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
