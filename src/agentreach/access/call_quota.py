"""Bounds what one agent's calls leave in the store in a day: audit records, tasks and outcomes kept for repeats.

None of these may be deleted early, since that would lose a record or let a write run twice. So past the quota, the
agent's new calls are refused instead. Each of an agent's tenants counts as an agent of its own.
"""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.clock import DAY
from agentreach.core.errors import CallError, StoreError
from agentreach.core.nesting import above
from agentreach.core.outcome import Outcome
from agentreach.storage.database import Row
from agentreach.storage.quota import ROW_BYTES, DailyBytesTable, Payer
from agentreach.storage.store import SWEEP_ROWS, Store
from agentreach.text.plurals import counted

_SAVES_PER_QUOTA = 256


@dataclass(slots=True)
class _Day:
    ends: float
    saved: int = 0
    """The total of all processes, when this process last heard it."""
    unsaved: int = 0
    watched_from: int = 0
    """The unsaved bytes at which the count is worth saving, or reaches the limit."""


class CallQuota:
    """Counts the bytes that each agent's calls store, in a day that begins with the first.

    A call only adds to a number in memory. The numbers are added up in the store in the background.

    Args:
        limit: The bytes that each agent's calls may store in a day.
        store: Holds the totals of all processes.
    """

    def __init__(self, limit: int, store: Store) -> None:
        self._limit = limit
        self._store = store
        self._table = DailyBytesTable(store)
        self._days: dict[Payer, _Day] = {}
        self._due: set[Payer] = set()
        self._saving = asyncio.Lock()
        self._reached = False
        """Whether any agent has ever reached the limit. Until then, no call needs to be looked up."""
        store.tends(self._save_due)
        store.sweeps(self._sweep)

    async def open(self) -> None:
        """Learns which agents have reached the limit through other processes."""
        for payer, saved, ends in await self._table.at_least(self._limit):
            self._heard(self._days.setdefault(payer, _Day(ends)), saved, ends)

    async def close(self) -> None:
        """Saves the counts, unless the store is down."""
        await self._save_all()

    def check(self, call: Call) -> None:
        """Raises `rate_limited` past the quota, unless the call was approved or belongs to a running write or task."""
        if not self._reached or call.decision or call.route == "poll":
            return
        if (outer := above(call)) and outer.tool.effect != "read":
            return
        day = self._days.get(payer := (call.caller.agent, call.caller.tenant))
        if not day or day.saved + day.unsaved < self._limit:
            return
        if (wait := day.ends - self._store.clock.now()) <= 0:
            del self._days[payer]
            return
        message = (
            f"This agent's calls have stored their {self._limit:,} bytes for the day. "
            f"Try again in {counted(math.ceil(wait), 'second')}, or ask the operator to raise `audit.quota`."
        )
        raise CallError("rate_limited", message, retry_after=wait)

    def count_record(self, call: Call, row: Row) -> None:
        """Counts a call's audit row, whose last columns are the head of its result and its details."""
        self._add(call, ROW_BYTES + len(row[-2] or b"") + len(row[-1]))

    def count_outcome(self, call: Call, outcome: Outcome) -> None:
        """Counts a call's outcome, if the outcome stays in the store for its task or for a repeat."""
        is_kept = call.options.idempotency_key or call.task_id or call.abandoned or outcome.executed == "unknown"
        if is_kept and not call.replay_of:
            media = len(codec.encode(outcome.media)) if outcome.media else 0
            self._add(call, len(outcome.payload()) + len(outcome.text) + media)

    def _add(self, call: Call, size: int) -> None:
        if not (day := self._days.get(payer := (call.caller.agent, call.caller.tenant))):
            day = self._days[payer] = _Day(self._store.clock.now() + DAY)
            self._heard(day, 0, day.ends)
        day.unsaved += size
        if day.unsaved >= day.watched_from:
            self._due.add(payer)
            self._reached |= day.saved + day.unsaved >= self._limit

    def _heard(self, day: _Day, saved: int, ends: float) -> None:
        day.saved, day.ends, day.watched_from = saved, ends, self._limit // _SAVES_PER_QUOTA
        if saved < self._limit:
            day.watched_from = min(day.watched_from, self._limit - saved)
        self._reached |= saved + day.unsaved >= self._limit

    async def _sweep(self, now: float) -> None:
        self._days = {payer: day for payer, day in self._days.items() if day.ends > now}
        await self._save_all()
        await self.open()

    async def _save_all(self) -> None:
        self._due.update(payer for payer, day in self._days.items() if day.unsaved)
        await self._save_due()

    async def _save_due(self) -> None:
        """Adds this process's counts to the store's. A count that cannot be saved now is saved later."""
        async with self._saving:
            while self._due and not self._store.database.outage:
                payers = [self._due.pop() for _ in range(min(len(self._due), SWEEP_ROWS))]
                days = {payer: day for payer in payers if (day := self._days.get(payer))}
                counts = [(payer, day.unsaved, day.ends) for payer, day in days.items()]
                with suppress(StoreError):
                    for (payer, size, _), (saved, ends) in zip(counts, await self._table.add(counts), strict=True):
                        days[payer].unsaved -= size
                        self._heard(days[payer], saved, ends)
