"""Mounts the server inside a program's own FastAPI or Starlette application.

On a stop signal, MCP clients' open streams are ended and calls under way finish.

Each worker of your server is a replica, so several are refused with `store: memory` or a source that has `isolate`.
Workers in memory cannot see each other, so Reach reads their number from `--workers`, `-w` or `WEB_CONCURRENCY`. If you
set it in code or in the server's config file, set that variable too.
"""

import asyncio
import os
import re
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any

from agentreach.reach import Reach
from agentreach.server.app import App
from agentreach.server.cluster import check_divisible, join_servers

if TYPE_CHECKING:
    from starlette.applications import Starlette


def mount(app: "Starlette", reach: Reach, path: str = "/reach") -> None:
    """Serves REST, MCP and the console from an existing application.

    Args:
        app: The FastAPI or Starlette application. Mount before the application starts.
        reach: The engine to serve. It is opened before the application's own lifespan, and closed after that lifespan.
        path: The path to serve beneath.
    """
    interface, lifespan = App(reach), app.router.lifespan_context

    @asynccontextmanager
    async def around(application: Any) -> AsyncIterator[Any]:
        if (workers := _workers()) > 1:
            check_divisible(reach.engine.config.settings, f"This server has {workers} workers")
        async with reach:
            await join_servers(reach, workers)
            async with lifespan(application) as state:
                with _on_stop(interface.end_streams):
                    yield state

    app.router.lifespan_context = around
    app.mount(f"/{path.strip('/')}", interface)


def _workers() -> int:
    """Returns the ASGI server's number of workers, from its command line or environment.

    ASGI does not report this number, and workers with a store in memory cannot see each other.
    """
    option = re.search(r"(?:^| )(?:--workers[= ]|-w ?)(\d+)", " ".join(sys.argv[1:]))
    count = option[1] if option else os.environ.get("WEB_CONCURRENCY", "")
    return max(int(count), 1) if count.isdecimal() else 1


@contextmanager
def _on_stop(callback: Callable[[], None]) -> Iterator[None]:
    """Runs `callback` at a signal to stop, and when the block ends.

    A server waits for open responses before it ends the lifespan, and an MCP client's stream would never end by itself.
    """
    loop = asyncio.get_running_loop()
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    servers = {int(stop): handler for stop in stops if callable(handler := signal.getsignal(stop))}

    def handle(number: int, frame: Any) -> None:
        loop.call_soon_threadsafe(callback)
        servers[number](number, frame)

    for stop in servers:
        signal.signal(stop, handle)
    try:
        yield
    finally:
        callback()
        for stop, original in servers.items():
            signal.signal(stop, original)
