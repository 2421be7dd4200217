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
    """For `Reach(clock=…)`. Timeouts, retries, rate limits, breakers and lifetimes all follow it."""

    def __init__(self, now: float = 1_800_000_000) -> None:
        self._now = now
        self._timers: list[_Timer] = []

    def now(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return self._now

    def call_later(self, seconds: float, callback: Callable[[], object]) -> _Timer:
        self._timers.append(timer := _Timer(self._now + seconds, callback, self._timers))
        return timer

    async def sleep(self, seconds: float) -> None:
        woken = asyncio.Event()
        timer = self.call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()

    def advance(self, seconds: float) -> None:
        """Jumps ahead, and wakes whatever has come due."""
        self._now += seconds
        for timer in sorted(self._timers, key=lambda timer: timer.due):
            if timer.due <= self._now and timer in self._timers:
                timer.cancel()
                timer.callback()

    async def run(self, work: Awaitable[T], *, step: float = 0.1) -> T:
        """Awaits `work`, moving time on in steps for as long as it waits."""
        task = asyncio.ensure_future(work)
        while not (await asyncio.wait([task], timeout=0.005))[0]:
            self.advance(step)
        return task.result()
