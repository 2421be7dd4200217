"""One request to a server, and the ways that it can fail to get there.

Time limits that follow Reach's clock.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from agentreach.core import limits
from agentreach.core.call import Call
from agentreach.core.clock import Clock, Timer
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Unreachable


class Stale(Unreachable):
    """The server did not take the request from this connection, and may take it from a new one."""


class WrongEndpoint(Unreachable):
    """The address does not speak the transport that was tried."""

    def __init__(self, sign: str) -> None:
        super().__init__(f"{sign} The operator should check its `url`.")


@dataclass(slots=True, eq=False)
class Exchange:
    """Carries values past the SDK's models, which round numbers, drop nulls and reject odd results."""

    call: Call | None = None
    params: JsonObject | None = None
    code: int | None = None
    """Of a JSON-RPC error."""
    answer: asyncio.Future[JsonObject | Exception] = field(init=False)
    """The result as the server wrote it, or why there is none."""

    def settle(self, answer: JsonObject | Exception) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


current: ContextVar[Exchange] = ContextVar("exchange")
"""Whatever arrives on a request's own stream is handled with that request's exchange."""


def message_limit() -> int:
    """Servers repeat structured content as escaped text, so a message can be three times its result."""
    return 3 * limits.RESULT_BYTES


@asynccontextmanager
async def within(seconds: float, clock: Clock) -> AsyncIterator[Timer]:
    """Raises TimeoutError after `seconds`, unless the timer is cancelled first."""
    async with asyncio.timeout(None) as limit:
        timer = clock.call_later(seconds, lambda: limit.reschedule(0))
        try:
            yield timer
        finally:
            timer.cancel()
