"""The application on a socket."""

import gc
import socket
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn

from agentreach.reach import Reach
from agentreach.server.app import App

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

    def __init__(self, reach: Reach, started: Callable[[], Awaitable[object]]) -> None:
        self._app = App(reach)
        self._started = started
        super().__init__(uvicorn.Config(self._app, **OPTIONS))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # Opened here, a store or config that cannot work raises its own error, which the server would only log.
        await self._app.reach.open()
        await super().startup(sockets)
        await self._started()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.end_streams()
        await super().shutdown(sockets)


def serve(reach: Reach, listener: socket.socket, started: Callable[[], Awaitable[object]]) -> None:
    """Serves until interrupted, as the whole process."""

    async def settle() -> None:
        # What exists now lives as long as the process, and the collector need not walk it again.
        gc.freeze()
        gc.set_threshold(20_000)
        await started()

    Server(reach, settle).run([listener])
