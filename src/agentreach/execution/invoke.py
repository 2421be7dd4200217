"""The two ends of running a call: one attempt on the adapter, and the stage that makes the final outcome."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from decimal import Decimal
from time import perf_counter_ns

import msgspec

from agentreach.core import codec, limits
from agentreach.core.call import Attempt, Call, Proceed
from agentreach.core.caveats import Caveat
from agentreach.core.errors import CallError, ErrorCode, Executed, Failed, Oversize, StoreError
from agentreach.core.nesting import pass_up
from agentreach.core.outcome import Error, Outcome
from agentreach.core.tool import Tool
from agentreach.util import large_json
from agentreach.util.large_json import encode_in_chunks
from agentreach.util.non_finite import non_finite_as_text
from agentreach.util.threads import run_outside_deadline

log = logging.getLogger("agentreach")

_LONG: dict[type, int] = {list: large_json.MANY_ROWS, str: large_json.SMALL}
"""The lengths past which a result is not encoded on the event loop."""


async def invoke(call: Call) -> Outcome:
    """Makes one attempt on the tool's adapter, and checks that the result is JSON within the limits.

    It needs the final arguments. It adds to `call.attempts`, and leaves `call.sent` true if any attempt may have
    reached the back end.
    """
    in_doubt, call.sent = call.sent, True
    code: ErrorCode | None = "timeout"
    warned, noted = len(call.warnings), len(call.caveats)
    call.record.marks.append(("adapter", started := perf_counter_ns()))
    try:
        if call.parent and call.route != "poll":
            # A call that has waited in a queue must not start once its request is past a limit.
            call.request_budget().count(0)
        outcome = await call.tool.adapter.call(call)
        if (kind := type(outcome.data)) is str and call.parent:
            call.received(len(outcome.data))
        is_long = kind in _LONG and len(outcome.data) > _LONG[kind]
        if is_large := is_long or len(payload := _payload(outcome)) > large_json.SMALL:
            await run_outside_deadline(call, _check_large, outcome)
        else:
            large_json.check_depth(payload)
        # A saved plan's outcome has a trace id, and its steps have been counted already.
        if (call.parent or is_large) and outcome.trace_id is None:
            call.received(len(outcome.payload()))
        if not call.tool.derived(_is_built_in) and b"null" in outcome.payload():
            await run_outside_deadline(call, _keep_non_finite, outcome)
    except CallError as error:
        call.received(0)
        code, call.sent = error.code, in_doubt or error.executed != "no"
        raise
    except asyncio.CancelledError:
        if _is_being_cancelled():
            raise
        # Nobody cancelled this call: the tool awaited something that was, which must not cancel its caller.
        code = "upstream_error"
        raise CallError(code, "The tool's own work was cancelled before it ended.", executed="unknown") from None
    except Exception as error:
        code = "internal"
        log.error("The adapter of %s failed (trace %s)", call.tool.name, call.trace_id, exc_info=error)
        raise CallError(code, f"The adapter failed with {type(error).__name__}.", executed="unknown") from error
    else:
        code = None
        if outcome.warnings or len(call.warnings) > warned or len(call.caveats) > noted:
            _attach_caveats(call, outcome, warned, noted)
        return outcome
    finally:
        call.attempts.append(Attempt((perf_counter_ns() - started) // 1000, code))


def _is_being_cancelled() -> bool:
    """Keeps the task out of `invoke`'s frame, where it would make a cycle that holds the result in memory."""
    return (task := asyncio.current_task()) is not None and task.cancelling() > 0


def _attach_caveats(call: Call, outcome: Outcome, warned: int, noted: int) -> None:
    """Makes everything that the adapter said during one attempt a caveat of its result.

    No adapter has to opt in, and the caveats are in the outcome before the cache or the journal keeps it. `warned` and
    `noted` are the numbers of warnings and caveats that the call had before the attempt.
    """
    said = call.warnings[warned:]
    # An outcome with a trace id has been through the pipeline, as a plan's has, so its warnings are already sorted.
    if outcome.trace_id is None:
        said, outcome.warnings = [*said, *outcome.warnings], []
    typed = [*call.caveats[noted:], *outcome.caveats]
    known = {caveat.message for caveat in typed}
    outcome.caveats = [*typed, *(Caveat("backend", message) for message in said if message not in known)]
    del call.warnings[warned:], call.caveats[noted:]


def _is_built_in(tool: Tool) -> bool:
    """Reach's own adapters never return NaN, so their results are spared the search for it."""
    return type(tool.adapter).__module__.startswith("agentreach.")


def _keep_non_finite(outcome: Outcome) -> None:
    data = msgspec.to_builtins(outcome.data, builtin_types=(Decimal,), str_keys=True)
    if (kept := non_finite_as_text(data, outcome.warnings)) is not data:
        outcome.data = kept
        outcome.payload(encode_in_chunks)


def _payload(outcome: Outcome, encode: Callable[[codec.Json], bytes] = codec.encode) -> bytes:
    try:
        return outcome.payload(encode)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise Failed(f"The tool ran, but its result is not JSON: {error}") from None


def _check_large(outcome: Outcome) -> None:
    if len(payload := _payload(outcome, encode_in_chunks)) > limits.RESULT_BYTES:
        raise Oversize(limits.RESULT_BYTES)
    if type(outcome.data) is not str:
        large_json.check(payload)
        large_json.check_depth(payload)


class Finalize:
    """The stage that turns whatever happens beneath it, including an exception, into one outcome.

    It sets the outcome's trace id, tool, warnings and caveats from the call.

    Args:
        ended: Called with each call and its error, if any.
        shown: Each is called with each call and its final outcome.
    """

    def __init__(
        self, ended: Callable[[Call, Error | None], None], shown: Sequence[Callable[[Call, Outcome], None]]
    ) -> None:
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
        for shown in self._shown:
            shown(call, outcome)
        return outcome


def sign(call: Call, outcome: Outcome) -> None:
    """Gives the outcome the call's caveats, and names what ran unless a fallback or an earlier call already has."""
    if call.caveats or outcome.caveats:
        outcome.add_caveats(call.caveats)
    if call.resolved and outcome.tool is None:
        outcome.tool, outcome.version = call.tool.name, call.tool.version


def internal_failure(call: Call, error: Exception) -> Outcome:
    """Logs a failure of Reach or its store, and returns an outcome that says whether the call may have run."""
    unrecordable = isinstance(error, StoreError)
    log.error("Call %s failed: %s", call.trace_id, error, exc_info=None if unrecordable else error)
    cause = "Reach cannot use its store, and runs nothing off the record." if unrecordable else "Reach failed."
    message = f"{cause} Tell the operator the trace id {call.trace_id}."
    executed: Executed = "unknown" if call.sent else "no"
    retry_after = 1 if unrecordable and not call.sent else None
    outcome = Outcome.refusal(CallError("internal", message, executed=executed, retry_after=retry_after))
    outcome.trace_id = call.trace_id
    return outcome
