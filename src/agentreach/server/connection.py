"""One HTTP connection, as uvicorn serves it, but for a few changes."""

import asyncio
from time import monotonic
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from agentreach.server.packets import JoiningTransport


class Connection(HttpToolsProtocol):
    _answering: RequestResponseCycle | None = None
    _idle_since: float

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
        self.tasks.add(task := self.loop.create_task(cycle.run_asgi(app)))
        task.add_done_callback(self.tasks.discard)

    def _close_if_idle(self) -> None:
        """uvicorn sets a timer after each response, and none for a client that never finishes a request."""
        cycle = self._answering
        idle = 0 if cycle and not (cycle.more_body or cycle.response_complete) else monotonic() - self._idle_since
        if idle < self.timeout_keep_alive:
            self._idle_check = self.loop.call_later(self.timeout_keep_alive - idle, self._close_if_idle)
        else:
            self.transport.close()
