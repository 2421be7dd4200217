"""Passes a request to the process that holds its paused call, and brings the reply back."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import StoreError
from agentreach.storage.database import Database
from agentreach.storage.mailbox import Mailbox
from agentreach.util.concurrency import Background

_CHECK_SECONDS = 1.0


class Relay:
    """Forwards requests to other processes, and serves the requests that they forward.

    Args:
        mailbox: Carries the requests and the replies.
        database: Knows which processes are alive.
        serve: Returns the reply to a forwarded request, or None if the request is for no call in this process.
    """

    def __init__(
        self, mailbox: Mailbox, database: Database, serve: Callable[[JsonObject], Awaitable[JsonObject | None]]
    ) -> None:
        self._mailbox = mailbox
        self._database = database
        self._serve = serve
        self._background = Background()
        mailbox.receivers[f"relay:{database.process}"] = lambda sent: self._background.spawn(self._reply(*sent))

    async def forward(self, process: str, request: JsonObject) -> JsonObject | None:
        """Returns another process's reply to a request, or None if that process has no reply or has died."""
        mailbox, address, reply = self._mailbox, f"reply:{secrets.token_hex(16)}", asyncio.Future[Json]()
        mailbox.receivers[address] = reply.set_result
        try:
            await mailbox.post(f"relay:{process}", [address, request])
            while not reply.done() and await self._database.alive(process):
                await asyncio.wait([reply], timeout=_CHECK_SECONDS)
            await mailbox.collect([address])
            return reply.result() if reply.done() else None
        except asyncio.CancelledError:
            with suppress(StoreError):
                await mailbox.post(f"cancel-{address}", None)
            raise
        finally:
            del mailbox.receivers[address]

    async def _reply(self, address: str, request: JsonObject) -> None:
        mailbox, cancellation, work = self._mailbox, f"cancel-{address}", asyncio.ensure_future(self._serve(request))
        mailbox.receivers[cancellation] = lambda _: work.cancel()
        try:
            await mailbox.collect([cancellation])
            await mailbox.post(address, await work)
        finally:
            del mailbox.receivers[cancellation]
