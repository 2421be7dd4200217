"""A TCP relay in front of a real server, so that a test can count, cut and refuse its connections."""

import asyncio
from contextlib import suppress


class Relay:
    def __init__(self, target):
        self.port, self.connections = 0, 0
        self._target, self._ends, self._tasks = target, set(), set()

    @property
    def open(self):
        return sum(not task.done() for task in self._tasks)

    async def start(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def cut(self):
        for end in self._ends:
            end.transport.abort()
        await asyncio.gather(*self._tasks)

    async def stop(self):
        self._server.close()
        await self.cut()

    async def _serve(self, reader, writer):
        self.connections += 1
        self._tasks.add(asyncio.current_task())
        self._ends.add(writer)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
        self._ends.add(far_writer)
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    writer.close()
