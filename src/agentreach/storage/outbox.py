"""Events that the webhook has yet to deliver, and the audit rows that give rise to them."""

from typing import NamedTuple

from agentreach.core.call import Statement
from agentreach.core.clock import DAY
from agentreach.core.codec import JsonObject
from agentreach.storage.audit import AuditTable
from agentreach.storage.audit_readers import Batch
from agentreach.storage.store import Store

LIFETIME = 3 * DAY

_EVENTFUL = "(status = 'needs_approval' OR code = 'outcome_unknown' OR trace_id LIKE '%.approval')"


class QueuedEvent(NamedTuple):
    """One event that awaits delivery."""

    id: str
    body: bytes
    failures: int
    expires: float


class Outbox:
    """Queues webhook events in the store, so that the events survive a restart."""

    def __init__(self, store: Store) -> None:
        self._clock = store.clock
        self._database = store.database
        self._audit = AuditTable(store)
        store.sweeps(self._forget)

    async def eventful(self, batch: Batch) -> list[JsonObject]:
        """Returns the batch's recent audit records that give rise to an event."""
        recent = self._clock.now() - LIFETIME
        return await self._audit.where(f"{batch.test} AND {_EVENTFUL} AND started > ? ORDER BY seq", recent)

    def add(self, id: str, body: bytes) -> Statement:
        """Returns the statement that queues an event, unless an event with this id is already known."""
        now = self._clock.now()
        insert = "INSERT INTO outbox (id, body, failures, due, expires) VALUES (?, ?, 0, ?, ?) ON CONFLICT DO NOTHING"
        return insert, (id, body, now, now + LIFETIME)

    async def due(self, limit: int) -> list[QueuedEvent]:
        """Returns the events that are due, fewest failures first, so that a refused event holds up no other."""
        select = f"SELECT id, body, failures, expires FROM outbox WHERE due <= ? ORDER BY failures, seq LIMIT {limit}"
        return [QueuedEvent(*row) for row in await self._database.read(select, self._clock.now())]

    async def postpone(self, event: QueuedEvent, until: float) -> None:
        """Counts a failed delivery, and sets the time of the next attempt."""
        await self._database.change("UPDATE outbox SET due = ?, failures = failures + 1 WHERE id = ?", until, event.id)

    async def finish(self, event: QueuedEvent) -> None:
        """Takes an event off the queue. Its id is kept, so that the event is not queued again."""
        await self._database.change("UPDATE outbox SET due = NULL, body = ? WHERE id = ?", b"", event.id)

    async def waiting(self) -> int:
        """Returns the number of events that await delivery."""
        return int((await self._database.read("SELECT COUNT(*) FROM outbox WHERE due IS NOT NULL"))[0][0])

    async def _forget(self, now: float) -> None:
        """Deletes expired events that are finished. An event that is given up must be logged first."""
        await self._database.change("DELETE FROM outbox WHERE expires <= ? AND due IS NULL", now)
