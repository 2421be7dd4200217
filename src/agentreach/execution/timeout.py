"""The deadline stage: one time limit over queueing and retries, and the last word on whether a failed write ran."""

import asyncio
import math
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

from agentreach.core.call import Call, Proceed
from agentreach.core.clock import Clock, Timer
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool

T = TypeVar("T")


class TimerQueue(Generic[T]):
    """Serves many deadlines with one timer. Nearly every call ends in time, so a timer for each would be wasted."""

    def __init__(self, clock: Clock, ring: Callable[[T], None]) -> None:
        self.clock = clock
        self.times: dict[T, float] = {}
        """When each entry is due, on the monotonic clock. Removing an entry cancels it."""
        self._ring = ring
        self._next = math.inf
        self._timer: Timer | None = None

    def set(self, entry: T, at: float) -> None:
        """Sets the time at which an entry is due."""
        self.times[entry] = at
        if at < self._next:
            self._arm(at)

    def close(self) -> None:
        """Cancels the timer."""
        self._next = math.inf
        if self._timer:
            self._timer.cancel()

    def _arm(self, at: float) -> None:
        self.close()
        self._next, self._timer = at, self.clock.call_later(at - self.clock.monotonic(), self._sweep)

    def _sweep(self) -> None:
        self._next, now = math.inf, self.clock.monotonic()
        for entry in [entry for entry, at in self.times.items() if at <= now]:
            del self.times[entry]
            self._ring(entry)
        if self.times:
            self._arm(min(self.times.values()))


class Deadlines:
    """The stage that cancels a call when its tool's timeout passes.

    It needs the resolved tool, and sets `call.deadline` and `call.outage`. A failed write that may have been sent
    becomes `outcome_unknown`.
    """

    def __init__(self, clock: Clock) -> None:
        self._timers = TimerQueue(clock, _Deadline.expire)

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        timers, task = self._timers, asyncio.current_task(self._loop)
        assert task
        at = timers.clock.monotonic() + call.tool.timeout
        deadline = call.deadline = _Deadline(timers, call.tool, task, task.cancelling(), at)
        timers.set(deadline, at)
        try:
            return await proceed(call)
        except asyncio.CancelledError:
            if not deadline.cancelled_alone():
                raise
            # A call that an overfull queue turned away may use its fallback, as if it had waited its time out.
            call.outage = deadline.stopped.code == "rate_limited" if deadline.stopped else True
            raise _with_execution_status(call, deadline.stopped or _timed_out(call)) from None
        except CallError as error:
            call.outage = error.outage or error.code == "circuit_open"
            raise _with_execution_status(call, error) from None
        finally:
            deadline.end()

    def open(self) -> None:
        """Binds the stage to the running event loop."""
        self._loop = asyncio.get_running_loop()

    def close(self) -> None:
        """Cancels the timer, unless a call still has a deadline."""
        if not self._timers.times:
            self._timers.close()


class _Deadline(Struct, eq=False):
    """One call's deadline. Progress restarts it, except for a task, whose timeout is a total that excludes pauses."""

    _timers: TimerQueue["_Deadline"]
    _tool: Tool
    _task: asyncio.Task[object]
    _others: int
    """Cancellations from before the call, as when it is made to clean up after one."""
    _at: float
    stopped: CallError | None = None
    expired: bool = False
    questions: int = 0
    _ended: bool = False
    _left: float | None = None

    def remaining(self) -> float:
        return self._at - self._timers.clock.monotonic()

    def pause(self) -> None:
        self._timers.times.pop(self, None)
        if self._left is None:
            self._left = self.remaining()

    def restart(self) -> None:
        if self.questions:
            return
        is_total = self._tool.spec.task is not None and self._tool.spec.agent is None
        seconds, self._left = self._left if is_total else self._tool.timeout, None
        if seconds is not None and not self._ended:
            self._at = self._timers.clock.monotonic() + seconds
            self._timers.set(self, self._at)

    def stop(self, error: CallError) -> None:
        if not self._ended:
            self.stopped = error
            self._cancel()

    def expire(self) -> None:
        self.expired = True
        self._cancel()

    def cancelled_alone(self) -> bool:
        """Says whether the deadline cancelled the call, and the caller did not cancel the call as well."""
        return self._ended and self._task.cancelling() <= self._others + 1

    def end(self) -> None:
        if self._ended:
            # The task is the caller's. A tool may have caught the cancellation, and it must not count against them.
            self._task.uncancel()
        self._ended = True
        # A cancelled task holds its frames, and so the call. That cycle would keep their results in memory.
        del self._task
        self._timers.times.pop(self, None)

    def _cancel(self) -> None:
        self._ended = True
        self._timers.times.pop(self, None)
        self._task.cancel()


def _timed_out(call: Call) -> CallError:
    what = f"did not {'finish' if call.tool.spec.task else 'answer'}" if call.sent else "could not be sent"
    return CallError(
        "timeout", f"{call.tool.name} {what} within {call.tool.timeout:g} s. The operator can raise its `timeout`."
    )


def _with_execution_status(call: Call, error: CallError) -> CallError:
    """Corrects an error's account of whether the call ran. If any attempt may have run, a refusal proves nothing."""
    if not call.sent or error.executed == "yes":
        return error
    if call.tool.effect == "read":
        error.executed = "unknown"
        return error
    advice = "The call may have taken effect. Do not repeat it: check with a read, or tell the user."
    return CallError("outcome_unknown", f"{error.message} {advice}", executed="unknown")
