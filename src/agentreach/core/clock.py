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
    def cancel(self) -> None: ...


class Clock:
    now: Callable[[], float] = staticmethod(time.time)
    """Seconds since the epoch."""
    monotonic: Callable[[], float] = staticmethod(time.monotonic)
    """For durations, which must not change when the system's time is set."""

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
