"""The audit stage, and the rows that it writes. Every call is recorded before its answer leaves, even if refused.

Lookups are recorded under the names `find_tools`, `describe_tool` and `read_result`, whether a model or a program makes
them. A search's `result` names the tools found. A read's has the `text` that was answered, or only its `length` where
the stored result may hold a value that is masked from the record. No figure or metric counts a lookup as a call.

Of requests with no valid key, 60 a minute are recorded, so that a stranger cannot fill the disk.

The status `cancelled` is a read whose caller left. The code `cancelled` is a call that was stopped, or one with a key
that was dropped before it began. `stages` has each stage that had work to do, and `gate` is all the checks. `shortened`
has the size and start of each long field that a call which ran nothing does not keep. A record also has
`idempotency_key`, `upstream_key`, `replay_of`, `identical_hold`, `fallback`, `answered_by`, `queued_seconds` and
`traceparent` where they apply.

What an operator changes is a record too, with the status `change`. It has `operator`, `action` (such as `key.rotate`),
`target` and `detail`. It names no `tool` or `agent`, and no figure or metric counts it as a call.
"""

import asyncio
import random
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, Protocol

from agentreach.core import codec, limits
from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.caller import Caller, current_caller
from agentreach.core.codec import JsonObject
from agentreach.core.errors import StoreError
from agentreach.core.outcome import Outcome
from agentreach.core.request_budget import RequestBudget
from agentreach.core.secret_matcher import to_bytes
from agentreach.core.trace import TRACING_SDK, attach, incoming
from agentreach.storage.audit import SHORT_DETAIL_BYTES, AuditPage, AuditQuery, AuditTable, measured, shortened
from agentreach.storage.database import Row
from agentreach.storage.store import Store
from agentreach.util.cohorts import load, yield_to_other_calls
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from agentreach.audit.tracing import CallSpan


RESULT_HEAD_BYTES = 8 * 1024

_LONGEST_NAME = 512

_STATE = {
    "traceparent": "traceparent",
    "identical_hold": "identical_hold",
    "task": "task_id",
    "cancelled": "cancelled",
    "mcp_error": "mcp_error",
    "replay_of": "replay_of",
    "cached": "cached",
    "masked_as": "masked_as",
}
"""The fields of a call that its row shows once they are set, by their keys in the row."""
_state_of = attrgetter(*_STATE.values())
_UNSET_STATE = _state_of(Call(Caller(), "", {}))


class Concealer(Protocol):
    """Removes secrets and masked values from what the audit records."""

    def is_slow(self, call: Call) -> bool:
        """Says whether masking the call's record could take long enough to need a thread."""

    def recorded_result(self, call: Call, outcome: Outcome) -> bytes:
        """Returns the result as the JSON that may be recorded."""

    def recorded_text(self, call: Call, outcome: Outcome, is_masked: bool) -> str | None:
        """Returns the text that the model reads, or None if it could show what the record must not."""

    def recorded_head(self, head: bytes) -> bytes:
        """Returns the start of the result's JSON as it may be recorded."""

    def recorded_detail(self, call: Call, detail: JsonObject) -> bytes:
        """Returns the rest of the row as JSON. The keys of `detail` include `arguments`, `intent` and `error`."""


def audit_row(call: Call, status: str, outcome: Outcome | None, concealer: Concealer) -> Row:
    """Returns the audit row for a call and its outcome, in the order of the table's columns."""
    now = end = perf_counter_ns()
    stages: dict[str, int] = {}
    for stage, start in reversed(call.record.marks):
        stages[stage] = stages.get(stage, 0) + (end - start) // 1000
        end = start
    detail = {
        "version": call.tool.version if call.resolved else None,
        "door": call.interface,
        "route": call.route,
        "decision_id": call.options.decision_id,
        "intent": call.options.intent,
        "arguments": call.arguments,
        "attempts": call.attempts,
        "stages": stages,
        **call.record.facts,
    }
    if (state := _state_of(call)) != _UNSET_STATE:
        detail |= {key: value for key, value, unset in zip(_STATE, state, _UNSET_STATE, strict=True) if value != unset}
    if call.options.idempotency_key:
        detail["idempotency_key"] = call.options.idempotency_key[:_LONGEST_NAME]
    head = _describe(call, outcome, concealer, detail) if outcome else None
    recorded = concealer.recorded_detail(call, detail)
    if len(recorded) > SHORT_DETAIL_BYTES and outcome and _ran_nothing(call, outcome):
        recorded = shortened(recorded)
    return (
        call.trace_id,
        call.started,
        (now - end) // 1000,
        call.caller.agent,
        call.caller.session,
        call.tool.name if call.resolved else _asked_name(call, concealer),
        status,
        outcome.error.code if outcome and outcome.error else None,
        call.caller.user,
        call.caller.tenant,
        head,
        recorded,
    )


def unrecorded_row(call: Call, now: float) -> Row:
    """Returns a minimal row for metrics and traces, when a call's own row could not be built or stored."""
    microseconds, tool = max(int((now - call.started) * 1e6), 0), call.tool.name if call.resolved else ""
    start = call.trace_id, call.started, microseconds, call.caller.agent, None, tool
    return *start, "error", "internal", None, None, None, b"{}"


def change_row(
    trace_id: str, now: float, said: dict[str, str], detail: JsonObject, concealer: Concealer, caller: Caller
) -> Row:
    """Returns the row for an operator's change. It names no tool or agent, so those filters find only calls."""
    about = Call(Caller(), said["target"], detail)
    hidden = codec.decode(concealer.recorded_detail(about, {"detail": detail}))
    words = {key: codec.storable(value)[:_LONGEST_NAME] for key, value in said.items()}
    return (
        trace_id,
        now,
        0,
        None,
        caller.session,
        "",
        "change",
        None,
        caller.user,
        caller.tenant,
        None,
        codec.encode(words | hidden),
    )


def _ran_nothing(call: Call, outcome: Outcome) -> bool:
    """Returns whether the call was refused, held, or answered with an earlier call's outcome."""
    return outcome.executed == "no" or bool(call.replay_of or call.cached)


def _asked_name(call: Call, concealer: Concealer) -> str:
    """Returns an unknown tool name with secrets removed. The model wrote the name, so it could hold anything."""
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
    result = None if outcome.data is None and not outcome.ok else concealer.recorded_result(call, outcome)
    is_masked = result is not None and result != outcome.payload()
    # The usual text is the result itself, which is not stored twice. A step or a fallback has no text of its own.
    if call.parent:
        detail["shown"] = ""
    elif is_masked or not (outcome.text is outcome.data or to_bytes(outcome.text) == result):
        detail["shown"] = concealer.recorded_text(call, outcome, is_masked)
    if result is None:
        return None
    if (head := concealer.recorded_head(result[:RESULT_HEAD_BYTES])) != result:
        detail["result"] = measured(result)
    return head


_DEFERRED_ROWS = 1000
_DEFERRED_BYTES = 16_000_000


class Audit:
    """The stage that records every call, and turns an exception from a later stage into an outcome.

    It needs only the call as it arrived, and sets `call.started` and `call.trace_id`. If the row cannot be stored, the
    caller gets an error that says whether the tool ran.
    """

    def __init__(self, store: Store, concealer: Concealer, failure: Callable[[Call, Exception], Outcome]) -> None:
        self._store = store
        self._clock = store.clock
        self._table = AuditTable(store)
        self._concealer = concealer
        self._failure = failure
        self._random = random.Random().getrandbits
        self._watchers: list[Callable[[Call, Row], None]] = []
        self._deferred: dict[asyncio.Task[None], int] = {}

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        call.started = self._clock.now()
        call.arrived = call.arrived or perf_counter_ns()
        call.mark("gate")
        self._store.database.expect()
        call.trace_id = call.trace_id or self._trace_id(attach(call))
        if traceparent := incoming.get():
            call.traceparent = traceparent
        span, row, outcome = _span(call) if TRACING_SDK in sys.modules else None, None, None
        outer_caller = current_caller.get()
        current_caller.set(call.caller)
        try:
            try:
                if load.is_high:
                    await yield_to_other_calls()
                outcome = await proceed(call)
                if load.is_high:
                    await yield_to_other_calls()
                if self._concealer.is_slow(call) or outcome.large_payload():
                    row = await self._row_in_thread(call, outcome)
            except asyncio.CancelledError:
                row = audit_row(call, outcome.status if outcome else "cancelled", outcome, self._concealer)
                with suppress(StoreError):
                    await self._table.add(row, call)
                raise
            except Exception as error:
                outcome = self._failure(call, error)
            try:
                row = row or audit_row(call, outcome.status, outcome, self._concealer)
                await self._table.add(row, call)
            except Exception as error:
                row, executed, outcome = None, outcome.executed, self._failure(call, error)
                assert outcome.error
                outcome.error.executed = executed
                if isinstance(error, StoreError) and self._store.database.outage:
                    self._record_later(call, audit_row(call, "error", outcome, self._concealer))
            return outcome
        finally:
            current_caller.set(outer_caller)
            call.end_request()
            row = row or unrecorded_row(call, self._clock.now())
            if span:
                span.end(row)
            for watcher in self._watchers:
                watcher(call, row)

    def watch(self, watcher: Callable[[Call, Row], None]) -> None:
        """Registers a function that is given each finished call and its row.

        The call's answer waits for the function.
        """
        self._watchers.append(watcher)

    def opening_row(self, call: Call) -> Statement:
        """Returns the statement that records a write as running, before the write is sent."""
        return self._table.put(audit_row(call, "running", None, self._concealer))

    async def change(
        self,
        operator: str,
        action: str,
        target: str,
        detail: Mapping[str, Any] | None = None,
        caller: Caller | None = None,
        beneath: str | None = None,
    ) -> None:
        """Records what an operator did, as in `change("admin", "tool.rollback", "send_sms", {"version": 2})`.

        A change that concerns a `caller` is shown to its tenant's operators, and erased with its session or user.
        A change that concerns one call is recorded `beneath` that call's trace id.
        """
        said = {"operator": operator, "action": action, "target": target}
        row = change_row(
            self._trace_id(beneath), self._clock.now(), said, dict(detail or {}), self._concealer, caller or Caller()
        )
        await self._store.database.write(self._table.put(row), synced=True)

    async def query(self, query: AuditQuery) -> AuditPage:
        """Returns one page of the records that match the query."""
        return await self._table.page(query)

    async def _row_in_thread(self, call: Call, outcome: Outcome) -> Row | None:
        """Builds a row with a large result or slow masks. Once the time is up, masks hide each text whole."""
        rows: list[Row] = []
        # Any other failure happens again when the row is built on the event loop, where it is handled.
        with suppress(Exception):
            await RequestBudget().run(
                partial(run_in_thread, heavy=True),
                limits.CHECK_SECONDS,
                lambda: rows.append(audit_row(call, outcome.status, outcome, self._concealer)),
            )
        return rows[0] if rows else None

    def _record_later(self, call: Call, row: Row) -> None:
        """Queues a row to be written when the store's outage ends.

        Calls that ran are always queued. They are few, because no call starts during an outage. Refused calls keep
        arriving, so their rows have a limit.
        """
        size = 0 if call.attempts else max(len(row[-1]), _DEFERRED_BYTES // _DEFERRED_ROWS)
        if sum(self._deferred.values()) + size <= _DEFERRED_BYTES:
            self._deferred[commit := self._store.commit_eventually(self._table.put(row))] = size
            commit.add_done_callback(self._deferred.pop)

    def _trace_id(self, parent: str | None) -> str:
        """Ordered by time, so that new rows go to the end of the index. A parent's id begins those beneath it."""
        if parent:
            return f"{parent}.{self._random(48):012x}"
        return (time.time_ns() << 64 | self._random(64)).to_bytes(16).hex()


def _span(call: Call) -> "CallSpan":
    from agentreach.audit.tracing import CallSpan

    return CallSpan(call)
