"""A clock that moves only when told to."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from agentreach.core.clock import Clock

T = TypeVar("T")


@dataclass(eq=False)
class _Timer:
    due: float
    callback: Callable[[], object]
    timers: list["_Timer"]

    def cancel(self) -> None:
        if self in self.timers:
            self.timers.remove(self)


class FakeClock(Clock):
    """A clock to pass as `Reach(clock=...)`. Timeouts, retries, rate limits, breakers and lifetimes all follow it.

    Args:
        now: The time to start at, in seconds since the Unix epoch.
    """

    def __init__(self, now: float = 1_800_000_000) -> None:
        self._now = now
        self._timers: list[_Timer] = []

    def now(self) -> float:
        """Returns the current time, in seconds since the Unix epoch."""
        return self._now

    def monotonic(self) -> float:
        """Returns the same time as `now`."""
        return self._now

    def call_later(self, seconds: float, callback: Callable[[], object]) -> _Timer:
        """Calls `callback` once the clock has advanced by `seconds`, unless the returned timer is cancelled."""
        self._timers.append(timer := _Timer(self._now + seconds, callback, self._timers))
        return timer

    async def sleep(self, seconds: float) -> None:
        """Waits until the clock has advanced by `seconds`."""
        woken = asyncio.Event()
        timer = self.call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()

    def advance(self, seconds: float) -> None:
        """Moves the clock forward by `seconds`, and fires the timers that have come due."""
        self._now += seconds
        for timer in sorted(self._timers, key=lambda timer: timer.due):
            if timer.due <= self._now and timer in self._timers:
                timer.cancel()
                timer.callback()

    async def run(self, work: Awaitable[T], *, step: float = 0.1) -> T:
        """Awaits `work` and returns its result, advancing the clock for as long as the work waits.

        Args:
            work: What to wait for, such as a call that retries.
            step: The seconds to advance by each time.
        """
        task = asyncio.ensure_future(work)
        while not (await asyncio.wait([task], timeout=0.005))[0]:
            self.advance(step)
        return task.result()
