"""One request to a server, and what the transport learned of its fate."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from agentreach.core import limits
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, Unreachable


class Stale(Unreachable):
    """The server did not take the request from this connection, and may take it from a new one."""


class WrongEndpoint(Unreachable):
    """The address does not speak the transport that was tried."""


@dataclass(slots=True, eq=False)
class Exchange:
    call: Call | None = None
    exact: JsonObject | None = None
    """The arguments, where they hold a number that the SDK would write as text."""
    status: int | None = None
    """Of an HTTP answer that refused the request."""
    code: int | None = None
    """Of a JSON-RPC error."""
    body: bytearray = field(default_factory=bytearray)
    abandon: Callable[[], None] = lambda: None
    """Stops reading the answer's stream, which a server need never end once its request is cancelled."""
    failure: CallError | None = None
    result: JsonObject | None = None
    """As the server wrote it, whether or not the SDK finds it valid."""


current: ContextVar[Exchange] = ContextVar("exchange")
"""The SDK carries this into the task that sends a request, and into whatever arrives on that request's own stream."""


OVERSIZE = -41_300
"""The error code that the transport gives in place of a message past the limit."""


def message_limit() -> int:
    """Servers repeat structured content as escaped text, so a message can be three times its result."""
    return 3 * limits.RESULT_BYTES
