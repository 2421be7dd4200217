"""One timer for many deadlines. Nearly every call ends in time, and a timer of its own would be set for nothing."""

import math
from collections.abc import Callable
from typing import Generic, TypeVar

from agentreach.core.clock import Clock, Timer

T = TypeVar("T")


class Alarm(Generic[T]):
    def __init__(self, clock: Clock, ring: Callable[[T], None]) -> None:
        self.clock = clock
        self.times: dict[T, float] = {}
        """When each entry is due, on the monotonic clock. Taking one out cancels it."""
        self._ring = ring
        self._next = math.inf
        self._timer: Timer | None = None

    def set(self, entry: T, at: float) -> None:
        self.times[entry] = at
        if at < self._next:
            self._arm(at)

    def close(self) -> None:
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
