"""The journal stage: it records a write before the write is sent, and recovers the entries of dead processes.

After a timeout, a lost connection or a 5xx once a write is sent, Reach answers `outcome_unknown`, with no retry and no
fallback. The same call within ten minutes is held for approval. The same holds if Reach dies between sending and
recording, and only a dead process's calls are recovered.

A held write that is made again, as without the `intent` that got it held, gets the same hold. One that was held only
for that doubt runs after the ten minutes, and its hold is withdrawn. One that is made again just as someone else
approves it waits, and gets the approved call's outcome.

If the caller disconnects, the write runs to its end, and that caller's next identical call within ten minutes gets its
outcome once, as a replay. That includes an approved call, with no second approval. If the caller has made another write
in between, the repeat is held, since the first outcome may no longer be true. A write that has not been sent is dropped
as `cancelled` if another identical call answers for it, or if other processes share the store.

A repeated idempotency key replays the stored outcome for 24 hours, also to a concurrent duplicate, with no second
approval. The key with other arguments gets `conflict`. A call that did not execute is not replayed.
"""

import asyncio
from collections.abc import Awaitable, Callable

from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.idempotency.table import Entry, JournalTable
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

_RECOVERY_SECONDS = 30.0
# By then the interface has handed the answer to the network. If the process dies sooner, the outcome counts as
# undelivered.
_DELIVERY_SECONDS = 0.025


class Journal:
    """The stage that commits a write's SENT entry and opening audit row before the request leaves.

    It needs the final arguments, and comes after approval. It sets `call.upstream_key` for a back end that accepts
    idempotency keys. The class also tracks which entries this process is working on.

    Args:
        store: The store that holds the journal.
        opening_row: Gives the statement that inserts a call's audit row with the status `running`.
        is_slow: Says whether that statement takes so long to build that it needs a thread.
    """

    def __init__(self, store: Store, opening_row: Callable[[Call], Statement], is_slow: Callable[[Call], bool]) -> None:
        self.table = JournalTable(store)
        self._store = store
        self._opening_row = opening_row
        self._is_slow = is_slow
        self._live: dict[str, Call] = {}
        """The running calls that have tried to write an entry, by trace id."""
        self._sent: set[str] = set()
        self._adopted: dict[str, str] = {}
        """For each repeat that is delivering an earlier call's outcome, the earlier call's trace id."""
        self._uncommitted = store.uncommitted
        self._unconfirmed: list[str] = []
        """Finished calls whose entries have yet to be marked as delivered."""
        self._background = Background()
        self._confirmations = Background()
        self._closed = False

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        if call.tool.effect != "read":
            return self._send(call, proceed)
        return self._read_in_outage(call, proceed) if self._store.database.outage else proceed(call)

    async def claim(self, call: Call) -> Entry | None:
        """Reserves the call's idempotency key and returns None, or returns the entry that already has the key."""
        await self._store.database.recheck()
        self._live[call.trace_id] = call
        return await self.table.claim(call)

    def has_entry(self, call: Call) -> bool:
        """Says whether the call has tried to write an entry, which must then be completed or deleted."""
        return call.trace_id in self._live

    def has_sent(self, call: Call) -> bool:
        """Says whether a running write has its entry committed, so that a repeat would find the entry."""
        return call.trace_id in self._sent

    def is_abandoned(self, entry: Entry) -> bool:
        """Says whether the entry's caller has left without the outcome, even if that is not committed yet."""
        call = self._live.get(entry.trace_id)
        return bool(entry.undelivered or (call and call.abandoned) or entry.trace_id in self._uncommitted)

    def is_open_elsewhere(self, entry: Entry) -> bool:
        """Says whether another process is responsible for the entry."""
        return entry.process != self._store.database.process and entry.state.is_open

    async def adopt(self, call: Call, entry: Entry) -> Outcome | None:
        """Takes an earlier call's undelivered outcome for `call` to deliver, or returns None if it is gone."""
        self._adopted[call.trace_id] = entry.trace_id
        if (outcome := await self.table.adopt(entry.trace_id)) is None:
            del self._adopted[call.trace_id]
            return None
        call.replay_of = entry.trace_id
        if call.abandoned:
            self.table.mark_undelivered(entry.trace_id)
        return outcome

    def abandon(self, call: Call) -> None:
        """Records that the caller has left, so that the call's outcome is kept for a repeat."""
        call.abandoned = True
        self.table.mark_undelivered(call.trace_id)
        if earlier := call.replay_of:
            self.table.mark_undelivered(earlier)

    def finished(self, call: Call, outcome: Outcome | None) -> None:
        """Releases a call that has left the pipeline, and schedules its entry to be marked as delivered.

        After an internal error the caller lacks the real outcome, so the entry is closed as undelivered instead.
        """
        failure = outcome.error if outcome and outcome.error and outcome.error.code == "internal" else None
        if adopted := self._adopted.pop(call.trace_id, None):
            if failure:
                self.table.mark_undelivered(adopted)
            self._confirm_soon(adopted)
        self._sent.discard(call.trace_id)
        if self._live.pop(call.trace_id, None):
            if failure:
                self.table.close_failed(call, ran=failure.executed != "no")
            else:
                self._confirm_soon(call.trace_id)

    async def recover(self, entry: Entry) -> bool:
        """Closes the entry if no live process is working on it, and says whether the entry was closed."""
        database = self._store.database
        if entry.process == database.process:
            # Only a failure of the store leaves one of our own entries open after its call.
            orphan = entry.state.is_running and entry.trace_id not in self._live
        else:
            orphan = entry.state.is_open and not await database.alive(entry.process)
        if orphan:
            await self.table.recover(entry)
        return orphan

    async def open(self) -> None:
        """Recovers the entries of dead processes, now and at intervals."""
        await self._recover_all()
        self._background.every(_RECOVERY_SECONDS, self._store.clock, self._recover_all)

    async def close(self) -> None:
        """Refuses further writes, and waits until finished calls are marked as delivered."""
        self._closed = True
        await self._background.close()
        await self._confirmations.drain()

    async def _read_in_outage(self, call: Call, proceed: Proceed) -> Outcome:
        """Runs a read only if the store is back, because a read that cannot be audited must not start."""
        await self._store.database.recheck()
        return await proceed(call)

    async def _send(self, call: Call, proceed: Proceed) -> Outcome:
        call.mark("journal")
        if self._closed:
            # Shutdown no longer waits for new calls, so the store could close in the middle of this write.
            raise CallError("tool_offline", "Reach is shutting down, so the call was not sent. Call again.")
        await self._store.database.recheck()
        self._live[call.trace_id] = call
        if call.tool.idempotency == "key":
            call.upstream_key = call.record.facts["upstream_key"] = f"reach-{call.trace_id}"
        row = (
            await run_in_thread(self._opening_row, call, heavy=True) if self._is_slow(call) else self._opening_row(call)
        )
        await self.table.send(call, row)
        if call.cancelled:
            raise caller_left_error()
        is_unkeyed = not (call.options.idempotency_key or call.decision)
        if call.abandoned and is_unkeyed and (self._store.peers.divided or await self._store.database.is_shared()):
            # The caller's repeat may have gone to another process, and found nothing in the journal.
            raise caller_left_error()
        self._sent.add(call.trace_id)
        arguments, carrier = call.arguments, call.tool.spec.idempotency_key.argument
        if carrier and call.upstream_key:
            call.arguments = {**arguments, carrier: call.upstream_key}
        try:
            return await proceed(call)
        finally:
            call.arguments = arguments

    def _confirm_soon(self, trace_id: str) -> None:
        if not self._unconfirmed:
            self._confirmations.spawn(self._confirm_delivery())
        self._unconfirmed.append(trace_id)

    async def _recover_all(self) -> None:
        await asyncio.gather(*map(self.recover, await self.table.open_entries()))

    async def _confirm_delivery(self) -> None:
        """Marks a batch of finished calls as delivered, once the last answer has had time to reach the network."""
        await asyncio.sleep(_DELIVERY_SECONDS)
        left, self._unconfirmed = self._unconfirmed, []
        await asyncio.sleep(_DELIVERY_SECONDS)
        # A repeat that has taken an outcome meanwhile confirms the delivery itself.
        left = [*{*left} - {*self._adopted.values(), *self._unconfirmed}]
        # Wait for any uncommitted `mark_undelivered`, or an undelivered outcome would be deleted.
        if uncommitted := [self._uncommitted[trace_id] for trace_id in left if trace_id in self._uncommitted]:
            self._background.spawn(self._delivered_after(uncommitted, left))
        else:
            self.table.mark_delivered(left)

    async def _delivered_after(self, uncommitted: list[asyncio.Task[None]], left: list[str]) -> None:
        await asyncio.wait(uncommitted)
        self.table.mark_delivered(left)


def caller_left_error() -> CallError:
    """Returns the error for a call that is dropped unsent because its caller has left.

    Nothing is lost: the caller's repeat either runs in the dropped call's place, or gets an earlier call's outcome.
    """
    return CallError("cancelled", "The caller left before the call was sent.")
