"""The audit stage: every call is on record, refused ones too, before its answer leaves.

A call and its outcome, as an audit row.
"""

import asyncio
import random
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, Protocol

from agentreach.core import codec
from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.errors import StoreError
from agentreach.core.outcome import Outcome
from agentreach.core.trace import incoming, stem
from agentreach.storage.audit import AuditPage, AuditQuery, AuditTable, measured
from agentreach.storage.database import Row
from agentreach.storage.store import Store
from agentreach.telemetry.setup import TRACING_SDK
from agentreach.util import concurrency

if TYPE_CHECKING:
    from agentreach.audit.tracing import CallSpan


RESULT_HEAD_BYTES = 8 * 1024

_LONGEST_NAME = 512


class Concealer(Protocol):
    """Hides from the record what must not be in it."""

    def recorded_result(self, call: Call, outcome: Outcome) -> bytes:
        """The result's JSON."""

    def recorded_head(self, head: bytes) -> bytes:
        """The start of that JSON."""

    def recorded_detail(self, call: Call, detail: JsonObject) -> bytes:
        """The rest of the row as JSON. `detail` has `arguments`, `intent` and `error` among its keys."""


def audit_row(call: Call, status: str, outcome: Outcome | None, concealer: Concealer) -> Row:
    """In the order of the table's columns."""
    now = end = perf_counter_ns()
    stages: dict[str, int] = {}
    for stage, start in reversed(call.marks):
        stages[stage] = stages.get(stage, 0) + (end - start) // 1000
        end = start
    detail = {
        "version": call.tool.version if call.resolved else None,
        "door": call.interface,
        "route": call.route,
        "decision_id": call.decision_id,
        "intent": call.intent,
        "arguments": call.arguments,
        "attempts": call.attempts,
        "stages": stages,
        **call.facts,
    }
    if call.idempotency_key:
        detail["idempotency_key"] = call.idempotency_key[:_LONGEST_NAME]
    head = _describe(call, outcome, concealer, detail) if outcome else None
    return (
        call.trace_id,
        call.started,
        (now - end) // 1000,
        call.caller.agent,
        call.caller.session,
        call.tool.name if call.resolved else _asked_name(call, concealer),
        status,
        outcome.error.code if outcome and outcome.error else None,
        head,
        concealer.recorded_detail(call, detail),
    )


def unrecorded_row(call: Call, now: float) -> Row:
    """Stands in, for metrics and traces, where a call's own row could not be made or stored."""
    microseconds, tool = max(int((now - call.started) * 1e6), 0), call.tool.name if call.resolved else ""
    return call.trace_id, call.started, microseconds, call.caller.agent, None, tool, "error", "internal", None, b"{}"


def change_row(trace_id: str, now: float, said: dict[str, str], detail: JsonObject, concealer: Concealer) -> Row:
    """It names no tool and no agent, so that a filter on either finds only calls."""
    about = Call(Caller(), said["target"], detail)
    hidden = codec.decode(concealer.recorded_detail(about, {"detail": detail}))
    words = {key: codec.storable(value)[:_LONGEST_NAME] for key, value in said.items()}
    return trace_id, now, 0, None, None, "", "change", None, None, codec.encode(words | hidden)


def _asked_name(call: Call, concealer: Concealer) -> str:
    """A name that is no tool's is the model's own text, and could hold anything."""
    return str(codec.decode(concealer.recorded_detail(call, {"intent": call.name}))["intent"])[:_LONGEST_NAME]


def _describe(call: Call, outcome: Outcome, concealer: Concealer, detail: JsonObject) -> bytes | None:
    """Adds the outcome to `detail`, and gives the head of its result."""
    if outcome.error:
        detail["error"] = outcome.error
    if outcome.warnings:
        detail["warnings"] = outcome.warnings
    if outcome.caveats:
        # The messages are among the warnings.
        detail["caveats"] = sorted({caveat.kind for caveat in outcome.caveats})
    if outcome.handle:
        detail["handle"] = outcome.handle
    if outcome.data is None and not outcome.ok:
        return None
    result = concealer.recorded_result(call, outcome)
    if (head := concealer.recorded_head(result[:RESULT_HEAD_BYTES])) != result:
        detail["result"] = measured(result)
    return head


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
                    await concurrency.others()
                outcome = await proceed(call)
                if busy:
                    await concurrency.others()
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
    from agentreach.audit.tracing import CallSpan

    return CallSpan(call)
