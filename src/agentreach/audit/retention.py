"""The operator's retention: old records go, a few at a time, but not before every reader has had them."""

import asyncio
import logging
from collections.abc import Collection

from agentreach.audit.exports import CURSOR_PREFIX
from agentreach.core.clock import DAY
from agentreach.storage.audit import OldRows
from agentreach.storage.audit_readers import AuditCursor
from agentreach.storage.store import Store

log = logging.getLogger("agentreach")

# Leaves the store's one writer to the calls for most of the time.
_PAUSE_SECONDS = 0.02


class Retention:
    def __init__(self, store: Store, days: float, readers: Collection[str]) -> None:
        """`readers` are the names of the cursors that are in use."""
        self._store = store
        self._days = days
        self._readers = readers
        self._rows = OldRows(store)
        self._said: set[str] = set()

    async def apply(self) -> int:
        """Gives the number of records deleted."""
        before, deleted = self._store.clock.now() - self._days * DAY, 0
        former = {name for name in await self._rows.cursors() if name.startswith(CURSOR_PREFIX)} - {*self._readers}
        places = {name: await AuditCursor(self._store, name).place() for name in (*self._readers, *former)}
        spared = {seq for name in self._readers for seq in places[name].waiting}
        async for stretch in self._rows.stretches(before):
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
