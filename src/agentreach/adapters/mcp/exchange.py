"""The state, errors and limits of one request to an MCP server."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from agentreach.core import limits
from agentreach.core.account import Account
from agentreach.core.call import Call
from agentreach.core.clock import Clock, Timer
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Unreachable


class StaleConnection(Unreachable):
    """The server did not accept the request on this connection, but may accept it on a new connection."""


class WrongEndpoint(Unreachable):
    """The address does not speak the transport that was tried."""

    def __init__(self, sign: str) -> None:
        super().__init__(f"{sign} The operator should check its `url`.")


@dataclass(slots=True, eq=False)
class Exchange:
    """One request and its response, as plain values.

    They bypass the SDK's models, which round numbers, drop nulls and reject unusual results.
    """

    call: Call | None = None
    params: JsonObject | None = None
    headers: Mapping[str, str] | None = None
    """The headers that the revision required of the request when it was sent."""
    has_begun: bool = False
    """Whether the server has reported progress, after which no error can mean that nothing ran."""
    code: int | None = None
    """The code of the JSON-RPC error, if the server answered with an error."""
    received: tuple[bytes | bytearray, JsonObject] | None = None
    """The answering message, as text and parsed."""
    answer: asyncio.Future[JsonObject | Exception] = field(init=False)
    """The result as the server wrote it, or why there is none."""

    def resolve(self, answer: JsonObject | Exception) -> None:
        """Sets the response, unless a response has been set already."""
        if not self.answer.done():
            self.answer.set_result(answer)


current: ContextVar[Exchange] = ContextVar("exchange")
"""Whatever arrives on a request's own stream is handled with that request's exchange."""

connected_as: ContextVar[Account | None] = ContextVar("connected_as", default=None)
"""In the task of one user's own connection, that user's account."""


def message_limit() -> int:
    """Returns the largest size of a message, in bytes.

    Servers repeat structured content as escaped text, so a message can be three times the size of its result.
    """
    return 3 * limits.RESULT_BYTES


@asynccontextmanager
async def within(seconds: float, clock: Clock) -> AsyncIterator[Timer]:
    """A timeout on Reach's clock. It raises TimeoutError after `seconds`, unless the yielded timer is cancelled."""
    async with asyncio.timeout(None) as limit:
        timer = clock.call_later(seconds, lambda: limit.reschedule(0))
        try:
            yield timer
        finally:
            timer.cancel()
