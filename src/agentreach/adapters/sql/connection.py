"""What all database drivers share: the connection interface, the errors, the pool and the limit on bytes received."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, Protocol

from agentreach.adapters.common import still_unsent
from agentreach.adapters.sql.query import Query
from agentreach.adapters.sql.rows import Rows
from agentreach.core import limits
from agentreach.core.adapter import CONCURRENCY
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Busy, CallError, Declined, Interrupted, Oversize, Unreachable
from agentreach.util.concurrency import Background

_CLOSING_SECONDS = 5.0

# A row past the last one that is kept arrives too, and a number can be longer on the wire than in JSON.
_SLACK = 2


class Connection(Protocol):
    """The interface that each driver implements for the pool."""

    async def run(self, query: Query, values: JsonObject, rows: Rows, *, write: bool) -> None:
        """Runs the statement in a transaction of its own, which is read-only unless `write`.

        Unreachable means that the statement was not sent, and Interrupted or Oversize that the link broke later. After
        any other CallError the connection is ready for the next statement.
        """

    async def close(self) -> None:
        """Closes the connection, and stops a statement that is still running."""


Connect = Callable[[], Awaitable[Connection]]


def unreachable(cause: object, advice: str = "") -> Unreachable:
    """Returns the error for a statement that was not sent."""
    return Unreachable(f"Cannot connect to the database: {str(cause).rstrip('.') or repr(cause)}. {advice}".strip())


def interrupted(cause: object) -> Interrupted:
    """Returns the error for a connection that broke after the statement was sent."""
    return Interrupted(f"The connection to the database was lost: {cause}")


def conflict(cause: object) -> Busy:
    """Returns the error for a statement that was rolled back after a deadlock or a similar conflict."""
    return Busy(f"The database undid the statement, which clashed with another: {cause}")


def declined(cause: object, *, read_only: bool = False, denied: bool = False) -> Declined:
    """Returns the error for a statement that the database refused.

    `read_only` means that a read tried to write. `denied` means that the role lacks a right, which the database reports
    for a whole table even where only one column is out of reach.
    """
    advice = " This tool is a read. If it is meant to write, the operator must set its `effect`." if read_only else ""
    if denied:
        advice = " If only some columns are granted, name those instead of using *."
    return Declined(f"The database refused the statement: {str(cause).rstrip('.')}.{advice}")


class Pool:
    """A bounded pool of connections, for any driver.

    The drivers' own pools do not tell a stale connection from a statement whose outcome is unknown.
    """

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self._idle: list[Connection] = []
        self._closing = Background()
        self._closed = False

    async def run(self, call: Call | None, query: Query, values: JsonObject, rows: Rows, *, write: bool) -> None:
        """Runs a statement on an idle or new connection, and collects the result in `rows`."""
        async with self._slots:
            while self._idle:
                # The server may have restarted since this connection was last used.
                with suppress(Unreachable):
                    return await self._use(self._idle.pop(), query, values, rows, write)
            with still_unsent(call) if call else nullcontext():
                connection = await self._connect()
            return await self._use(connection, query, values, rows, write)

    def close_idle(self) -> None:
        """Closes the idle connections. Tools that still use the pool open new ones."""
        while self._idle:
            self._closing.spawn(_close(self._idle.pop()))

    async def close(self) -> None:
        """Closes the idle connections. A connection that is in use is closed when its statement ends."""
        self._closed = True
        self.close_idle()
        await self._closing.drain()

    async def _use(self, connection: Connection, query: Query, values: JsonObject, rows: Rows, write: bool) -> None:
        sound = False
        try:
            await connection.run(query, values, rows, write=write)
            sound = True
        except CallError as error:
            sound = not isinstance(error, Unreachable | Interrupted | Oversize)
            raise
        finally:
            if sound and not self._closed:
                self._idle.append(connection)
            else:
                # In the background, since a call that is out of time must not wait for a hung server.
                self._closing.spawn(_close(connection))


async def _close(connection: Connection) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(connection.close(), _CLOSING_SECONDS)


class ByteLimiter:
    """Counts the bytes that a connection receives, and aborts it once they are far past a result's limit.

    A driver hands over no row until it has read all that it asked for, so counting rows would not bound its memory.
    """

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
        """Counts the bytes of one statement. If that count aborts the connection, the error names the size limit."""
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
