"""The end of the pipeline: one attempt on the adapter."""

import logging
from time import perf_counter_ns

from agentreach.core import limits
from agentreach.core.call import Attempt, Call
from agentreach.core.errors import CallError, ErrorCode, Failed, Oversize
from agentreach.core.outcome import Outcome

log = logging.getLogger("agentreach")


async def invoke(call: Call) -> Outcome:
    in_doubt, call.sent = call.sent, True
    code: ErrorCode | None = "timeout"
    started = perf_counter_ns()
    try:
        outcome = await call.tool.adapter.call(call)
        _check_result(outcome)
    except CallError as error:
        code, call.sent = error.code, in_doubt or error.executed != "no"
        raise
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
        size = len(outcome.payload())
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise Failed(f"The tool ran, but its result is not JSON: {error}") from None
    if size > limits.RESULT_BYTES:
        raise Oversize(limits.RESULT_BYTES)
