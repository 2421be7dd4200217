"""What Reach remembers for a session between its requests, encrypted, by topic."""

from agentreach.core.caller import Caller
from agentreach.core.codec import Json
from agentreach.storage.store import Store


class SessionNotes:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("session_notes")

    async def get(self, caller: Caller, topic: str) -> Json | None:
        rows = await self._store.database.read(
            "SELECT note FROM session_notes WHERE scope = ? AND topic = ? AND expires > ?",
            caller.scope,
            topic,
            self._store.clock.now(),
        )
        return self._store.vault.open(rows[0][0]) if rows else None

    async def put(self, caller: Caller, topic: str, note: Json, lifetime: float) -> None:
        """Keeps nothing for a caller without a session, since many users may share its key."""
        if caller.session is not None:
            await self._store.database.change(
                "INSERT INTO session_notes VALUES (?, ?, ?, ?) "
                "ON CONFLICT (scope, topic) DO UPDATE SET note = excluded.note, expires = excluded.expires",
                caller.scope,
                topic,
                self._store.vault.seal(note),
                self._store.clock.now() + lifetime,
            )

    async def drop(self, caller: Caller, topic: str) -> None:
        await self._store.database.change(
            "DELETE FROM session_notes WHERE scope = ? AND topic = ?", caller.scope, topic
        )
