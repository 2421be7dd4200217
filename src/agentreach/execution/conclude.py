"""The conclude stage: whatever happened beneath it becomes one Outcome that says what ran."""

import logging
from collections.abc import Callable

from agentreach.core.call import Call, Proceed
from agentreach.core.errors import CallError, Executed, StoreError
from agentreach.core.nesting import pass_up
from agentreach.core.outcome import Error, Outcome

log = logging.getLogger("agentreach")


class Conclude:
    def __init__(self, ended: Callable[[Call, Error | None], None], shown: Callable[[Call, Outcome], None]) -> None:
        self._ended = ended
        self._shown = shown

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        try:
            outcome = await proceed(call)
        except CallError as error:
            outcome = Outcome.failure(error)
        except Exception as error:
            outcome = internal_failure(call, error)
        if call.warnings:
            outcome.warnings = [*call.warnings, *outcome.warnings]
        sign(call, outcome)
        if outcome.caveats and outcome.data is not None and call.parent is None:
            pass_up(call, outcome.caveats, f"From {outcome.tool or call.name}")
        outcome.trace_id = call.trace_id
        self._ended(call, outcome.error)
        self._shown(call, outcome)
        return outcome


def sign(call: Call, outcome: Outcome) -> None:
    """Gives the outcome the call's caveats, and names what ran unless a fallback or an earlier call already has."""
    if call.caveats or outcome.caveats:
        outcome.add_caveats(call.caveats)
    if call.resolved and outcome.tool is None:
        outcome.tool, outcome.version = call.tool.name, call.tool.version


def internal_failure(call: Call, error: Exception) -> Outcome:
    unrecordable = isinstance(error, StoreError)
    log.error("Call %s failed: %s", call.trace_id, error, exc_info=None if unrecordable else error)
    cause = "Reach cannot use its store, and runs nothing off the record." if unrecordable else "Reach failed."
    message = f"{cause} Tell the operator the trace id {call.trace_id}."
    executed: Executed = "unknown" if call.sent else "no"
    retry_after = 1 if unrecordable and not call.sent else None
    outcome = Outcome.refusal(CallError("internal", message, executed=executed, retry_after=retry_after))
    outcome.trace_id = call.trace_id
    return outcome
