"""The journal stage: a write is on record before it is sent, and what a dead process left open is closed truthfully."""

import asyncio
from collections.abc import Awaitable, Callable

from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.idempotency.table import Entry, JournalTable
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background

_RECOVERY_SECONDS = 30.0
# By then the interface has handed the answer to the network. If the process dies sooner, the outcome counts as
# undelivered.
_DELIVERY_SECONDS = 0.025


class Journal:
    def __init__(self, store: Store, opening_row: Callable[[Call], Statement]) -> None:
        self.table = JournalTable(store)
        self._store = store
        self._opening_row = opening_row
        self._live: dict[str, Call] = {}
        self._sent: set[str] = set()
        self._adopted: dict[str, str] = {}
        self._uncommitted = store.owing
        self._unconfirmed: list[str] = []
        self._background = Background()
        self._confirmations = Background()
        self._closed = False

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        if call.tool.effect != "read":
            return self._send(call, proceed)
        return self._read_in_outage(call, proceed) if self._store.database.outage else proceed(call)

    async def claim(self, call: Call) -> Entry | None:
        """Takes the call's idempotency key, or gives the entry that has it."""
        await self._store.database.recheck()
        self._live[call.trace_id] = call
        return await self.table.claim(call)

    def has_entry(self, call: Call) -> bool:
        return call.trace_id in self._live

    def has_sent(self, call: Call) -> bool:
        """Says whether a write that is under way has its entry committed, so that a repeat would find it."""
        return call.trace_id in self._sent

    def is_abandoned(self, entry: Entry) -> bool:
        call = self._live.get(entry.trace_id)
        return bool(entry.undelivered or (call and call.abandoned) or entry.trace_id in self._uncommitted)

    def is_open_elsewhere(self, entry: Entry) -> bool:
        return entry.process != self._store.database.process and entry.state.is_open

    async def adopt(self, call: Call, entry: Entry) -> Outcome | None:
        """Takes an earlier call's owed outcome, for `call` to deliver."""
        self._adopted[call.trace_id] = entry.trace_id
        if (outcome := await self.table.adopt(entry.trace_id)) is None:
            del self._adopted[call.trace_id]
            return None
        call.facts["replay_of"] = entry.trace_id
        if call.abandoned:
            self.table.mark_undelivered(entry.trace_id)
        return outcome

    def abandon(self, call: Call) -> None:
        call.abandoned = True
        self.table.mark_undelivered(call.trace_id)
        if earlier := call.facts.get("replay_of"):
            self.table.mark_undelivered(earlier)

    def finished(self, call: Call, outcome: Outcome | None) -> None:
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
        """Closes the entry if nobody is working on it, and says whether it did."""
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
        await self._recover_all()
        self._background.every(_RECOVERY_SECONDS, self._store.clock, self._recover_all)

    async def close(self) -> None:
        self._closed = True
        await self._background.close()
        await self._confirmations.drain()

    async def _read_in_outage(self, call: Call, proceed: Proceed) -> Outcome:
        """A read is recorded only afterwards, so it must not start while that is known to be impossible."""
        await self._store.database.recheck()
        return await proceed(call)

    async def _send(self, call: Call, proceed: Proceed) -> Outcome:
        call.mark("journal")
        if self._closed:
            # Nothing waits for it any more, so the store would close under it.
            raise CallError("tool_offline", "Reach is shutting down, so the call was not sent. Call again.")
        await self._store.database.recheck()
        self._live[call.trace_id] = call
        if call.tool.idempotency == "key":
            call.upstream_key = call.facts["upstream_key"] = f"reach-{call.trace_id}"
        await self.table.send(call, self._opening_row(call))
        if call.abandoned and self._store.peers.divided and not (call.idempotency_key or call.decision):
            # Its repeat may have gone to another process, and found nothing in the journal.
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
        """Gathers finished calls for a while, then gives the last of them time to leave."""
        await asyncio.sleep(_DELIVERY_SECONDS)
        left, self._unconfirmed = self._unconfirmed, []
        await asyncio.sleep(_DELIVERY_SECONDS)
        # A repeat that has taken an outcome meanwhile confirms it for itself.
        left = [*{*left} - {*self._adopted.values(), *self._unconfirmed}]
        # Behind any `owe` that is still waiting for the database, or an owed outcome would be deleted.
        if uncommitted := [self._uncommitted[trace_id] for trace_id in left if trace_id in self._uncommitted]:
            self._background.spawn(self._delivered_after(uncommitted, left))
        else:
            self.table.mark_delivered(left)

    async def _delivered_after(self, uncommitted: list[asyncio.Task[None]], left: list[str]) -> None:
        await asyncio.wait(uncommitted)
        self.table.mark_delivered(left)


def caller_left_error() -> CallError:
    """The caller's repeat either runs in this call's place, or is told what became of an earlier one."""
    return CallError("cancelled", "The caller left before the call was sent.")
