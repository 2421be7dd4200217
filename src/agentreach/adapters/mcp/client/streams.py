"""The two streams of messages that the SDK's session needs, for transports that carry them as JSON text."""

import math
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Self

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from agentreach.adapters.mcp.exchange import OVERSIZE
from agentreach.core import codec

ENVELOPE = 256
"""The bytes at each end of a message among which its id is looked for."""


class Streams(ABC):
    """It is itself the outgoing stream."""

    def __init__(self) -> None:
        self._inbox, self.incoming = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message.model_dump(by_alias=True, exclude_unset=True)
        await self._write(codec.encode(message), request="method" in message and "id" in message)

    async def aclose(self) -> None:
        self._inbox.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @abstractmethod
    async def _write(self, message: bytes, *, request: bool) -> None: ...

    def _receive(self, text: bytes | bytearray, *, cut: bool = False) -> bool:
        """Whether the text was a message. Of one that was `cut` for its size, only the ends are given."""
        message = None
        with suppress(ValueError, RecursionError):
            if not cut:
                message = jsonrpc_message_adapter.validate_python(codec.decode(text), by_name=False)
        if message := message or _unreadable(text, OVERSIZE if cut else PARSE_ERROR):
            with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                self._inbox.send_nowait(SessionMessage(message))
        return message is not None


def _unreadable(text: bytes | bytearray, code: int) -> JSONRPCError | None:
    """An error for the request that the text answers, if it names one, so that the request does not wait in vain."""
    envelope = text[1:ENVELOPE].partition(b"{")[0] + text[-ENVELOPE:].rstrip()[:-1].rpartition(b"}")[2]
    found = re.search(rb'"id": ?(\d+)', envelope)
    if not (found and text.startswith(b"{") and re.search(rb'"(result|error)":', envelope)):
        return None
    return JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=ErrorData(code=code, message="its answer is not JSON"))
