"""Where each caller has been shown a placeholder, kept among the session's notes."""

from zlib import crc32

from agentreach.core import codec
from agentreach.core.call import Statement
from agentreach.storage.store import Store

_SLOTS = 4096
"""The most rows on one topic. A new row replaces whichever row has its slot, which bounds a busy caller's share."""
_MOST_READ = 500


class PlaceholderTable:
    """Sets of numbers by caller and topic. Unlike other notes, they are also kept for a caller with no session."""

    def __init__(self, store: Store, lifetime: float) -> None:
        self._store = store
        self._lifetime = lifetime

    def add(self, scope: str, topic: str, numbers: set[int]) -> Statement:
        """Returns the statement that adds a set to a topic, or renews it if it is there."""
        listed = sorted(numbers)
        slot = crc32(codec.encode(listed)) % _SLOTS
        return (
            "INSERT INTO session_notes VALUES (?, ?, ?, ?) "
            "ON CONFLICT (scope, topic) DO UPDATE SET note = excluded.note, expires = excluded.expires",
            (scope, f"{topic} {slot}", self._store.vault.seal(listed), self._store.clock.now() + self._lifetime),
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
