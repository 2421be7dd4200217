"""The deadline stage: one time limit over queueing and retries, and the last word on whether a failed write ran."""

import asyncio
from typing import cast

from agentreach.core.call import Call, Proceed
from agentreach.core.clock import Clock, Timer
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome


class Deadlines:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        deadline = call.deadline = _Deadline(self._clock, call.tool.timeout)
        try:
            return await proceed(call)
        except asyncio.CancelledError:
            if not deadline.expired or deadline.task.uncancel():
                raise
            call.outage = True
            raise _truthful(call, _timed_out(call)) from None
        except CallError as error:
            call.outage = error.outage or error.code == "circuit_open"
            raise _truthful(call, error) from None
        finally:
            deadline.end()


class _Deadline:
    __slots__ = ("_at", "_clock", "_ended", "_seconds", "_timer", "expired", "task")

    def __init__(self, clock: Clock, seconds: float) -> None:
        self.expired = self._ended = False
        self.task = cast(asyncio.Task[object], asyncio.current_task())
        self._clock = clock
        self._seconds = seconds
        self._start()

    def remaining(self) -> float:
        return self._at - self._clock.now()

    def pause(self) -> None:
        self._timer.cancel()

    def restart(self) -> None:
        if not (self._ended or self.expired):
            self._timer.cancel()
            self._start()

    def end(self) -> None:
        self._ended = True
        self._timer.cancel()

    def _start(self) -> None:
        self._at = self._clock.now() + self._seconds
        self._timer: Timer = self._clock.call_later(self._seconds, self._expire)

    def _expire(self) -> None:
        self.expired = True
        self.task.cancel()


def _timed_out(call: Call) -> CallError:
    what = "did not answer" if call.sent else "could not be sent"
    return CallError(
        "timeout", f"{call.tool.name} {what} within {call.tool.timeout:g} s. The operator can raise its `timeout`."
    )


def _truthful(call: Call, error: CallError) -> CallError:
    """Once any attempt is in doubt, a later refusal proves nothing."""
    if not call.sent or error.executed == "yes":
        return error
    if call.tool.effect == "read":
        error.executed = "unknown"
        return error
    advice = "The call may have taken effect. Do not repeat it: check with a read, or tell the user."
    return CallError("outcome_unknown", f"{error.message} {advice}", executed="unknown")
