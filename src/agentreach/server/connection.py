"""One HTTP connection, as uvicorn serves it, but for two changes."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from agentreach.server.packets import JoiningTransport


class Connection(HttpToolsProtocol):
    _answering: RequestResponseCycle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, JoiningTransport(transport)))

    def connection_lost(self, exc: Exception | None) -> None:
        # uvicorn tells only the latest request, which is not the one under way if the client sent several at once.
        self.cycle = self._answering or self.cycle
        super().connection_lost(exc)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        self.tasks.add(task := self.loop.create_task(cycle.run_asgi(app)))
        task.add_done_callback(self.tasks.discard)
