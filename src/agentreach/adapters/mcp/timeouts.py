"""Time limits that follow Reach's clock."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentreach.core.clock import Clock, Timer


@asynccontextmanager
async def within(seconds: float, clock: Clock) -> AsyncIterator[Timer]:
    """Raises TimeoutError after `seconds`, unless the timer is cancelled first."""
    async with asyncio.timeout(None) as limit:
        timer = clock.call_later(seconds, lambda: limit.reschedule(0))
        try:
            yield timer
        finally:
            timer.cancel()
