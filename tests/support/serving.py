"""Real servers on loopback."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

from aiohttp import web

from agentreach.server.serve import Server


def listener():
    return socket.create_server(("127.0.0.1", 0))


def url_of(sock):
    return f"http://127.0.0.1:{sock.getsockname()[1]}"


def free_port():
    with listener() as sock:
        return sock.getsockname()[1]


@asynccontextmanager
async def serving(reach, sock=None):
    """Serves `reach` in this event loop and yields its URL. Leaving the block closes it."""
    sock, started = sock or listener(), asyncio.Queue()
    server = Server(reach, lambda: started.put(True))
    server.capture_signals = nullcontext
    task = asyncio.create_task(server.serve([sock]))
    await asyncio.wait_for(started.get(), 30)
    try:
        yield url_of(sock)
    finally:
        server.should_exit = True
        await task


@asynccontextmanager
async def upstream(handler, port=0):
    """An aiohttp server that gives every request to `handler`, and yields its URL."""
    runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    sock = socket.create_server(("127.0.0.1", port))
    await web.SockSite(runner, sock).start()
    try:
        yield url_of(sock)
    finally:
        await runner.cleanup()


async def until(condition, seconds=20):
    """Waits for what another process or thread brings about. `condition` may be async."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.01)
