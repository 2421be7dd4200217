"""The end of the pipeline: one attempt on the adapter."""

import asyncio
import logging
from time import perf_counter_ns

from agentreach.core import bulk, limits
from agentreach.core.call import Attempt, Call
from agentreach.core.errors import CallError, ErrorCode, Failed, Oversize
from agentreach.core.outcome import Outcome

log = logging.getLogger("agentreach")


async def invoke(call: Call) -> Outcome:
    in_doubt, call.sent = call.sent, True
    code: ErrorCode | None = "timeout"
    call.marks.append(("adapter", started := perf_counter_ns()))
    try:
        outcome = await call.tool.adapter.call(call)
        _check_result(outcome)
    except CallError as error:
        code, call.sent = error.code, in_doubt or error.executed != "no"
        raise
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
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
        return outcome
    finally:
        call.attempts.append(Attempt((perf_counter_ns() - started) // 1000, code))


def _check_result(outcome: Outcome) -> None:
    try:
        payload = outcome.payload()
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise Failed(f"The tool ran, but its result is not JSON: {error}") from None
    if len(payload) > bulk.SMALL:
        if len(payload) > limits.RESULT_BYTES:
            raise Oversize(limits.RESULT_BYTES)
        bulk.check(payload)
