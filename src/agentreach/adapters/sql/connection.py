"""What all database drivers share: the connection interface, the pool, the errors and the limits on a result."""

import asyncio
import struct
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from msgspec import Raw

from agentreach.adapters.common import still_unsent
from agentreach.adapters.sql.query import Query
from agentreach.adapters.values import plain, repeated_keys
from agentreach.core import codec, limits
from agentreach.core.adapter import CONCURRENCY
from agentreach.core.call import Call
from agentreach.core.caveats import Caveat
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import Busy, CallError, Declined, Interrupted, Oversize, Unreachable
from agentreach.core.outcome import Outcome
from agentreach.util.concurrency import Background


class Rows:
    """Collects the rows of a result, up to `limit` rows and the limit on a result's size."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.caveats: list[Caveat] = []
        self._columns: list[str] = []
        self._rows: list[JsonObject] = []
        self._bytes = 0
        self._cut = False
        self._repeats: list[str] = []

    def name_columns(self, names: Iterable[str]) -> None:
        """Sets the keys of the rows. A join can repeat a name and an object cannot, so a second `id` becomes `id_2`."""
        given = list(names)
        self._columns = []
        for name in given:
            key, number = name, 1
            while key in self._columns or (number > 1 and key in given):
                number += 1
                key = f"{name}_{number}"
            self._columns.append(key)

    def add(self, values: Iterable[Any]) -> bool:
        """Adds a row if there is room, and returns whether to go on reading."""
        if len(self._rows) == self.limit:
            self._cut = True
        elif self._bytes <= limits.RESULT_BYTES:
            self._rows.append(row := dict(zip(self._columns, map(self._cell, values), strict=True)))
            self._bytes += len(codec.encode(row))
        return not self._cut and self._bytes <= limits.RESULT_BYTES

    def _cell(self, value: Any) -> Json:
        """Converts a value to JSON's types, and notes a repeated key in a JSON value.

        PostgreSQL's `json` type keeps a repeated key, as `json_object_agg` can make, but parsing loses it.
        """
        cell = plain(value)
        if type(value) is Raw and not self._repeats:
            self._repeats = repeated_keys(bytes(value), codec.encode(cell))
        return cell

    def clear(self) -> None:
        """Forgets the rows of an attempt that is about to be repeated."""
        self._rows, self._bytes, self._cut = [], 0, False

    def affected(self, count: int) -> None:
        """Sets the result of a statement that returns no rows to the number of rows that it changed."""
        self._rows = [{"rows_affected": count}]

    def outcome(self) -> Outcome:
        """Returns the rows, with a caveat if they were cut. Raises Oversize if they are too large."""
        if self._bytes > limits.RESULT_BYTES:
            raise Oversize(limits.RESULT_BYTES)
        if self._cut:
            message = (
                f"The result was cut at the row limit: these are the first {self.limit:,} rows, and there are more. "
                "Narrow the request, or have the operator raise `max_rows`."
            )
            self.caveats.append(Caveat("truncated", message))
        return Outcome(data=self._rows, warnings=self._repeats, caveats=self.caveats)


def single_precision(value: float) -> float:
    """Returns the number that a 4-byte float column was given: 0.1, where widening it makes 0.10000000149."""
    stored = struct.pack("f", value)
    shorter = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return next((number for number in shorter if struct.pack("f", number) == stored), value)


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


def declined(cause: object, *, read_only: bool = False) -> Declined:
    """Returns the error for a statement that the database refused. `read_only` means that a read tried to write."""
    advice = " This tool is a read. If it is meant to write, the operator must set its `effect`." if read_only else ""
    return Declined(f"The database refused the statement: {str(cause).rstrip('.')}.{advice}")


_CLOSING_SECONDS = 5.0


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

    async def run(self, call: Call, query: Query, values: JsonObject, rows: Rows) -> None:
        """Runs a call's statement on an idle or new connection, and collects the result in `rows`."""
        write = call.tool.effect != "read"
        async with self._slots:
            while self._idle:
                # The server may have restarted since this connection was last used.
                with suppress(Unreachable):
                    return await self._use(self._idle.pop(), query, values, rows, write)
            with still_unsent(call):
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


# A row past the last one that is kept arrives too, and a number can be longer on the wire than in JSON.
_SLACK = 2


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
