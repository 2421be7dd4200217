"""The version of each tool that a session first saw."""

from collections.abc import Mapping
from itertools import chain

from agentreach.core.call import Statement
from agentreach.core.clock import HOUR
from agentreach.storage.sessions import IDLE_LIFETIME
from agentreach.storage.store import Store

RENEWAL = HOUR
"""A pin in use must be claimed again this often."""

_ROWS = 500


class PinTable:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.expires("tool_pins")

    def claim(self, scope: str, versions: Mapping[str, int]) -> Statement:
        """Pins the tools that have no pin yet, and renews the others."""
        now = self._store.clock.now()
        rows = [(scope, name, version, now + IDLE_LIFETIME + RENEWAL) for name, version in versions.items()]
        return (
            f"INSERT INTO tool_pins VALUES {','.join(['(?, ?, ?, ?)'] * len(rows))} "
            "ON CONFLICT (scope, name) DO UPDATE SET expires = excluded.expires, "
            "version = CASE WHEN tool_pins.expires > ? THEN tool_pins.version ELSE excluded.version END",
            (*chain.from_iterable(rows), now),
        )

    async def settle(self, scope: str, versions: Mapping[str, int]) -> dict[str, int]:
        """`claim`, giving each tool's pinned version."""
        # In one order, or two processes could each wait for the other's rows.
        pairs = sorted(versions.items())
        claims = [self.claim(scope, dict(pairs[start : start + _ROWS])) for start in range(0, len(pairs), _ROWS)]
        answers = await self._store.database.write(*((f"{sql} RETURNING name, version", row) for sql, row in claims))
        return {row[0]: row[1] for rows in answers for row in rows}

    async def drop(self, scope: str, name: str, version: int) -> None:
        await self._store.database.change(
            "DELETE FROM tool_pins WHERE scope = ? AND name = ? AND version = ?", scope, name, version
        )
