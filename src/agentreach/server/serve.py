"""The application on a socket."""

import gc
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import uvicorn

from agentreach.reach import Reach
from agentreach.server.app import App
from agentreach.server.connection import Connection
from agentreach.server.joining import join_servers

DRAIN_SECONDS = 30

OPTIONS: dict[str, Any] = {
    "access_log": False,
    "log_config": None,
    "server_header": False,
    "proxy_headers": False,
    "ws": "none",
    "lifespan": "on",
    "timeout_keep_alive": 75,
    "timeout_graceful_shutdown": DRAIN_SECONDS,
}


class Server(uvicorn.Server):
    """Stops by refusing new connections and waiting for the calls in flight."""

    def __init__(self, reach: Reach, started: Callable[[], Awaitable[object]], workers: int = 1) -> None:
        self._app = App(reach)
        self._workers = workers
        self._started = started
        super().__init__(uvicorn.Config(self._app, http=Connection, **OPTIONS))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # Opened here, a store or config that cannot work raises its own error, which the server would only log.
        reach = self._app.reach
        await reach.open()
        try:
            await join_servers(reach, self._workers)
        except BaseException:
            await reach.close()
            raise
        for listener in sockets or ():
            # Connections inherit this. Without it, on any loop but uvloop, each kept-alive request waits 40 ms.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await super().startup(sockets)
        await self._started()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.end_streams()
        await super().shutdown(sockets)


def serve(reach: Reach, listener: socket.socket, started: Callable[[], Awaitable[object]], workers: int = 1) -> None:
    """Serves until interrupted, as the whole process. `workers` is how many such processes share the socket."""

    async def settle() -> None:
        # What exists now lives as long as the process, and the collector need not walk it again.
        gc.freeze()
        gc.set_threshold(20_000)
        await started()

    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == 1:
        # On one core, the loop and the threads that work for it would preempt each other on every wake-up, only to
        # wait for the GIL: four context switches a call. Under this policy each finishes its turn.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    Server(reach, settle, workers).run([listener])
