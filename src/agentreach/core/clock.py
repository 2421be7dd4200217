"""Time, behind one object, so that tests can move it instead of waiting."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Protocol

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class Timer(Protocol):
    """A callback that is due later."""

    def cancel(self) -> None:
        """Keeps the callback from running."""


class Clock:
    """The system's time. Tests pass a subclass whose time they set."""

    now: Callable[[], float] = staticmethod(time.time)
    """Seconds since the epoch."""
    monotonic: Callable[[], float] = staticmethod(time.monotonic)
    """For durations, which must not change when the system's time is set."""

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Runs `callback` on the event loop after `seconds`."""
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        """Waits for `seconds`."""
        await asyncio.sleep(seconds)


def as_datetime(seconds: float) -> datetime:
    """Converts seconds since the epoch to a time in UTC."""
    return datetime.fromtimestamp(seconds, UTC)
