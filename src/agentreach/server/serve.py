"""Runs the application on a socket with uvicorn, with a few changes to how uvicorn handles a connection.

A connection is closed if it is idle for 75 s, or takes that long to send a request's head or its body.

On SIGTERM it stops accepting connections. After 2 s, calls that still wait for a back end's slot get `rate_limited`.
Writes, plans that write, scripts and calls with an idempotency key that are under way run to their end, and their
callers are kept connected for up to 30 s. Once they have ended, every other request is cancelled and answered with 503.
"""

import asyncio
import gc
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from agentreach.pipeline import Pipeline
from agentreach.reach import Reach
from agentreach.server.app import App
from agentreach.server.bursts import BurstQueue
from agentreach.server.cluster import join_servers
from agentreach.util.concurrency import Polling
from agentreach.util.interpreter import own_process


class JoiningTransport:
    """Sends a response's head together with its body, which saves a system call and a packet.

    Only the head of a 200 is held back. Reach follows each such head with a body at once, and has no route for HEAD.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        """Holds back the head of a 200, and writes anything else at once."""
        if head := self._head:
            self._head = None
            self._transport.writelines((head, data))
        elif data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        else:
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    """A uvicorn HTTP connection that joins its writes, and also closes when a client never finishes its request."""

    _answering: RequestResponseCycle | None = None
    _idle_since: float

    def __init__(self, bursts: BurstQueue, **options: Any) -> None:
        super().__init__(**options)
        self._bursts = bursts

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, JoiningTransport(transport)))
        self._idle_since = monotonic()
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_check.cancel()
        # uvicorn tells only the latest request, which is not the one under way if the client sent several at once.
        self.cycle = self._answering or self.cycle
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._idle_since = monotonic()
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering, self._idle_since = cycle, monotonic()
        if self._bursts.admits():
            self._start(cycle, app)
        else:
            credentials = dict(cycle.scope["headers"]).get(b"authorization", b"")
            self._bursts.defer(credentials.decode("latin-1"), partial(self._start, cycle, app))

    def _start(self, cycle: RequestResponseCycle, app: Any) -> None:
        self.tasks.add(task := self.loop.create_task(cycle.run_asgi(app)))
        task.add_done_callback(self.tasks.discard)

    def _close_if_idle(self) -> None:
        """Closes an idle connection. This replaces uvicorn's timer, which starts only after a response."""
        cycle = self._answering
        idle = 0 if cycle and not (cycle.more_body or cycle.response_complete) else monotonic() - self._idle_since
        if idle < self.timeout_keep_alive:
            self._idle_check = self.loop.call_later(self.timeout_keep_alive - idle, self._close_if_idle)
        else:
            self.transport.close()


GRACE_SECONDS = 2.0
"""How long a server that is stopping serves everything that it has in hand."""
DRAIN_SECONDS = 30
"""How long it keeps the callers of running writes connected. The writes themselves run to their end."""
_ANSWER_SECONDS = 0.2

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
    """A uvicorn server for one engine. It stops by refusing new connections and waiting for the running writes."""

    def __init__(self, reach: Reach, started: Callable[[], Awaitable[object]], workers: int = 1) -> None:
        self._app = App(reach)
        self._workers = workers
        self._started = started
        connection = cast("type[Connection]", partial(Connection, BurstQueue()))
        super().__init__(uvicorn.Config(self._app, http=connection, **OPTIONS))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Opens the engine, registers with the other servers of its store, and starts accepting connections."""
        # Open the engine here so that a bad store or config raises its own error, which uvicorn would only log.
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
        """Ends the open streams, and waits for the running writes. Other requests get `GRACE_SECONDS`."""
        self._app.end_streams()
        stopping = asyncio.create_task(self._stop_requests(self._app.reach.engine.pipeline))
        try:
            await super().shutdown(sockets)
        finally:
            stopping.cancel()

    async def _stop_requests(self, pipeline: Pipeline) -> None:
        await asyncio.sleep(GRACE_SECONDS)
        pipeline.queues.refuse_waiting()
        polling = Polling()
        while pipeline.shield.is_awaited():
            await polling.wait()
        await asyncio.sleep(_ANSWER_SECONDS)
        self._app.answer_cancelled()
        for task in (tasks := list(self.server_state.tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        # A client that does not read its answer would keep its connection open.
        await asyncio.sleep(_ANSWER_SECONDS)
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def serve(reach: Reach, listener: socket.socket, started: Callable[[], Awaitable[object]], workers: int = 1) -> None:
    """Serves until interrupted, and tunes the whole process for serving.

    Args:
        reach: The engine to serve.
        listener: The listening socket.
        started: Is awaited once the server accepts connections.
        workers: The number of processes that share the socket.
    """

    own_process()

    async def on_started() -> None:
        # What exists now lives as long as the process, and the collector need not walk it again.
        gc.freeze()
        gc.set_threshold(20_000)
        await started()

    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == 1:
        # On one core, the loop and the threads that work for it would preempt each other on every wake-up, only to
        # wait for the GIL: four context switches a call. Under this policy each finishes its turn.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    Server(reach, on_started, workers).run([listener])
