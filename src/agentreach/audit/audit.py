"""The audit stage: every call is on record, refused ones too, before its answer leaves."""

import asyncio
import random
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentreach.audit.otlp import TRACING_SDK
from agentreach.audit.record import Concealer, audit_row, change_row, unrecorded_row
from agentreach.core import lockstep
from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.errors import StoreError
from agentreach.core.outcome import Outcome
from agentreach.core.steps import stem
from agentreach.core.traces import incoming
from agentreach.storage.audit import AuditPage, AuditQuery, AuditTable
from agentreach.storage.database import Row
from agentreach.storage.store import Store

if TYPE_CHECKING:
    from agentreach.audit.spans import CallSpan

_ARREARS_ROWS = 1000
_ARREARS_BYTES = 16_000_000


class Audit:
    def __init__(self, store: Store, concealer: Concealer, failure: Callable[[Call, Exception], Outcome]) -> None:
        self._store = store
        self._clock = store.clock
        self._table = AuditTable(store)
        self._concealer = concealer
        self._failure = failure
        self._random = random.Random().getrandbits
        self._watchers: list[Callable[[Call, Row], None]] = []
        self._arrears: dict[asyncio.Task[None], int] = {}

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        call.started = self._clock.now()
        call.mark("gate")
        busy = self._store.database.expect()
        call.trace_id = call.trace_id or self._trace_id(stem(call))
        if traceparent := incoming.get():
            call.facts["traceparent"] = traceparent
        span, row, outcome = _span(call) if TRACING_SDK in sys.modules else None, None, None
        try:
            try:
                if busy:
                    await lockstep.others()
                outcome = await proceed(call)
                if busy:
                    await lockstep.others()
            except asyncio.CancelledError:
                row = audit_row(call, outcome.status if outcome else "cancelled", outcome, self._concealer)
                with suppress(StoreError):
                    await self._table.add(row, call)
                raise
            except Exception as error:
                outcome = self._failure(call, error)
            try:
                row = audit_row(call, outcome.status, outcome, self._concealer)
                await self._table.add(row, call)
            except Exception as error:
                row, executed, outcome = None, outcome.executed, self._failure(call, error)
                assert outcome.error
                outcome.error.executed = executed
                if isinstance(error, StoreError) and self._store.database.outage:
                    self._record_later(call, audit_row(call, "error", outcome, self._concealer))
            return outcome
        finally:
            row = row or unrecorded_row(call, self._clock.now())
            if span:
                span.end(row)
            for watcher in self._watchers:
                watcher(call, row)

    def watch(self, watcher: Callable[[Call, Row], None]) -> None:
        """`watcher` is given each call that ends, with its row. The answer waits for it."""
        self._watchers.append(watcher)

    def opening_row(self, call: Call) -> Statement:
        """What is on record of a write while it runs."""
        return self._table.put(audit_row(call, "running", None, self._concealer))

    async def change(self, operator: str, action: str, target: str, detail: Mapping[str, Any] | None = None) -> None:
        """Records what an operator did, as in `change("admin", "tool.rollback", "send_sms", {"version": 2})`."""
        said = {"operator": operator, "action": action, "target": target}
        row = change_row(self._trace_id(None), self._clock.now(), said, dict(detail or {}), self._concealer)
        await self._store.database.write(self._table.put(row), synced=True)

    async def query(self, query: AuditQuery) -> AuditPage:
        return await self._table.page(query)

    def _record_later(self, call: Call, row: Row) -> None:
        """Calls that ran are few, since none starts in an outage. Refused ones keep coming, so they have a limit."""
        size = 0 if call.attempts else max(len(row[-1]), _ARREARS_BYTES // _ARREARS_ROWS)
        if sum(self._arrears.values()) + size <= _ARREARS_BYTES:
            self._arrears[commit := self._store.insist(self._table.put(row))] = size
            commit.add_done_callback(self._arrears.pop)

    def _trace_id(self, parent: str | None) -> str:
        """Ordered by time, so that new rows go to the end of the index. A parent's id begins those beneath it."""
        if parent:
            return f"{parent}.{self._random(48):012x}"
        return (time.time_ns() << 64 | self._random(64)).to_bytes(16).hex()


def _span(call: Call) -> "CallSpan":
    from agentreach.audit.spans import CallSpan

    return CallSpan(call)
