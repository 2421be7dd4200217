"""Deletes audit records that are past their retention, in small batches, once every reader has processed them.

Retention runs every minute and deletes 500 records at a time. It keeps a write that is running, one whose unknown
outcome nobody has settled, and whatever an export has not sent; the log names that export. If you remove an export that
is behind, its unsent records are deleted like any others, and the log says so.
"""

import asyncio
import logging
from collections.abc import Collection

from agentreach.audit.exports import CURSOR_PREFIX
from agentreach.core.clock import DAY
from agentreach.storage.audit import AuditRetentionTable
from agentreach.storage.audit_readers import AuditCursor
from agentreach.storage.store import Store

log = logging.getLogger("agentreach")

# The pause between batches leaves the store's single writer free for calls most of the time.
_PAUSE_SECONDS = 0.02


class Retention:
    """Applies `audit.retention_days` to a store."""

    def __init__(self, store: Store, days: float, readers: Collection[str]) -> None:
        """Takes the days to keep, and `readers`, the names of the cursors that must pass a record first."""
        self._store = store
        self._days = days
        self._readers = readers
        self._rows = AuditRetentionTable(store)
        self._said: set[str] = set()

    async def apply(self) -> int:
        """Deletes the expired records, and returns how many were deleted."""
        before, deleted = self._store.clock.now() - self._days * DAY, 0
        former = {name for name in await self._rows.cursors() if name.startswith(CURSOR_PREFIX)} - {*self._readers}
        places = {name: await AuditCursor(self._store, name).place() for name in (*self._readers, *former)}
        spared = {seq for name in self._readers for seq in places[name].waiting}
        async for stretch in self._rows.ranges(before):
            behind = {name: place.seq for name, place in places.items() if place.seq < stretch[-1]}
            stop = min((seq + 1 for name, seq in behind.items() if name not in former), default=stretch.stop)
            deleted += await self._rows.delete(range(stretch.start, stop), before, spared)
            for name, seq in behind.items():
                if name in former and seq + 1 < stop:
                    self._say("Retention is deleting records that %s never sent. It is no longer configured.", name)
                elif name not in former and name.startswith(CURSOR_PREFIX):
                    self._say("Records past their retention are kept until %s has sent them.", name)
            if stop < stretch.stop:
                return deleted
            await asyncio.sleep(_PAUSE_SECONDS)
        self._said.clear()
        return deleted

    def _say(self, message: str, name: str) -> None:
        if name not in self._said:
            self._said.add(name)
            log.warning(message, name)
