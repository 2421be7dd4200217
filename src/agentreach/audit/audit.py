"""The audit stage: every call is on record, refused ones too, before its answer leaves."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentreach.audit.record import Concealer, audit_row
from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.errors import StoreError
from agentreach.core.outcome import Outcome
from agentreach.storage.audit import AuditPage, AuditQuery, AuditTable
from agentreach.storage.store import Store


class Audit:
    def __init__(self, store: Store, concealer: Concealer, failure: Callable[[Call, Exception], Outcome]) -> None:
        self._clock = store.clock
        self._table = AuditTable(store)
        self._concealer = concealer
        self._failure = failure
        self._random = random.Random().getrandbits

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        call.started = self._clock.now()
        call.trace_id = call.trace_id or self._trace_id(call.parent)
        try:
            outcome = await proceed(call)
        except asyncio.CancelledError:
            with suppress(StoreError):
                await self._record(call, "cancelled", None)
            raise
        except Exception as error:
            outcome = self._failure(call, error)
        try:
            await self._record(call, outcome.status, outcome)
        except Exception as error:
            executed, outcome = outcome.executed, self._failure(call, error)
            assert outcome.error
            outcome.error.executed = executed
        return outcome

    def opening_row(self, call: Call) -> Statement:
        """What is on record of a write while it runs."""
        return self._table.put(audit_row(call, "running", None, self._concealer))

    async def query(self, query: AuditQuery) -> AuditPage:
        return await self._table.page(query)

    def _record(self, call: Call, status: str, outcome: Outcome | None) -> Awaitable[object]:
        return self._table.add(audit_row(call, status, outcome, self._concealer), call)

    def _trace_id(self, parent: Call | None) -> str:
        """Ordered by time, so that new rows go to the end of the index. A parent's id begins those beneath it."""
        if parent:
            return f"{parent.trace_id}.{self._random(48):012x}"
        return f"{time.time_ns() << 64 | self._random(64):032x}"
