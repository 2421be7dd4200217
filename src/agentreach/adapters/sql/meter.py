"""A bound on what a driver takes in at once. It hands over no row until it has read all that it asked for."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentreach.core import limits
from agentreach.core.errors import CallError, Interrupted, Oversize

# A row past the last one that is kept arrives too, and a number can be longer on the wire than in JSON.
_SLACK = 2


class Meter:
    """Counts the bytes that reach a connection, and drops the link once they are far past a result's limit."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.received = 0
        protocol = transport.get_protocol()
        name = "buffer_updated" if isinstance(protocol, asyncio.BufferedProtocol) else "data_received"
        self._deliver = getattr(protocol, name)
        setattr(protocol, name, self._receive)
        # uvloop looks the method up when it is given the protocol, and not again.
        transport.set_protocol(protocol)

    @contextmanager
    def statement(self, *, write: bool) -> Iterator[None]:
        """Gives the true cause for a link that was dropped here."""
        self.received = 0
        try:
            yield
        except CallError:
            if not self._is_over:
                raise
            error = Oversize(limits.RESULT_BYTES)
            raise Interrupted(f"The statement was broken off. {error.message}") if write else error from None

    @property
    def _is_over(self) -> bool:
        return self.received > _SLACK * limits.RESULT_BYTES

    def _receive(self, data: Any) -> None:
        self.received += data if isinstance(data, int) else len(data)
        if self._is_over:
            self._transport.abort()
        else:
            self._deliver(data)
