"""A bounded pool for every driver. The drivers' own do not tell a stale connection from a statement in doubt."""

import asyncio
from contextlib import suppress

from agentreach.adapters.sending import still_unsent
from agentreach.adapters.sql.connection import Connect, Connection
from agentreach.adapters.sql.query import Query
from agentreach.adapters.sql.rows import Rows
from agentreach.core.adapter import CONCURRENCY
from agentreach.core.background import Background
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, Interrupted, Oversize, Unreachable

_CLOSING_SECONDS = 5.0


class Pool:
    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self._idle: list[Connection] = []
        self._closing = Background()
        self._closed = False

    async def run(self, call: Call, query: Query, values: JsonObject, rows: Rows) -> None:
        write = call.tool.effect != "read"
        async with self._slots:
            while self._idle:
                # The server may have restarted since this connection was last used.
                with suppress(Unreachable):
                    return await self._use(self._idle.pop(), query, values, rows, write)
            with still_unsent(call):
                connection = await self._connect()
            return await self._use(connection, query, values, rows, write)

    def shed(self) -> None:
        """Closes the idle connections. Tools that still use the pool open new ones."""
        while self._idle:
            self._closing.spawn(_close(self._idle.pop()))

    async def close(self) -> None:
        self._closed = True
        self.shed()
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
