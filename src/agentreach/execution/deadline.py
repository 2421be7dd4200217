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
        total = call.tool.spec.task is not None and call.tool.spec.agent is None
        deadline = call.deadline = _Deadline(self._clock, call.tool.timeout, total)
        try:
            return await proceed(call)
        except asyncio.CancelledError:
            if not (deadline.expired or deadline.stopped) or deadline.task.uncancel():
                raise
            # A call that an overfull queue turned away may use its fallback, as if it had waited its time out.
            call.outage = deadline.stopped.code == "rate_limited" if deadline.stopped else True
            raise _truthful(call, deadline.stopped or _timed_out(call)) from None
        except CallError as error:
            call.outage = error.outage or error.code == "circuit_open"
            raise _truthful(call, error) from None
        finally:
            deadline.end()


class _Deadline:
    """Progress starts the time again, unless it is a `total`: then only a pause does not count."""

    __slots__ = ("_at", "_clock", "_ended", "_left", "_seconds", "_timer", "_total", "expired", "stopped", "task")

    def __init__(self, clock: Clock, seconds: float, total: bool) -> None:
        self.stopped: CallError | None = None
        self._left: float | None = None
        self._total = total
        self.expired = self._ended = False
        self.task = cast(asyncio.Task[object], asyncio.current_task())
        self._clock = clock
        self._seconds = seconds
        self._start(seconds)

    def remaining(self) -> float:
        return self._at - self._clock.now()

    def pause(self) -> None:
        self._timer.cancel()
        if self._left is None:
            self._left = self.remaining()

    def restart(self) -> None:
        seconds, self._left = self._left if self._total else self._seconds, None
        if seconds is not None and not (self._ended or self.expired):
            self._timer.cancel()
            self._start(seconds)

    def stop(self, error: CallError) -> None:
        if not (self._ended or self.expired):
            self.stopped = error
            self.end()
            self.task.cancel()

    def end(self) -> None:
        self._ended = True
        self._timer.cancel()

    def _start(self, seconds: float) -> None:
        self._at = self._clock.now() + seconds
        self._timer: Timer = self._clock.call_later(seconds, self._expire)

    def _expire(self) -> None:
        self.expired = True
        self.task.cancel()


def _timed_out(call: Call) -> CallError:
    what = f"did not {'finish' if call.tool.spec.task else 'answer'}" if call.sent else "could not be sent"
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
