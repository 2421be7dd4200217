"""A call and its outcome, as an audit row."""

from time import perf_counter_ns
from typing import Protocol

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Outcome
from agentreach.storage.audit import measured
from agentreach.storage.database import Row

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
        "door": call.door,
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
