"""Stops an MCP request that its client has cancelled, whichever process hears of the cancellation."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from agentreach.core import codec
from agentreach.core.caller import Caller
from agentreach.server.http import Interruption, Request
from agentreach.server.mcp.protocol import CANCELLED, RpcError
from agentreach.storage.mailbox import Mailbox
from agentreach.util.concurrency import Background

T = TypeVar("T")

_WATCHED_AFTER = 0.05
"""A request is watched once it has run for this many seconds. Most end sooner, and so cost no task or query."""


class Cancellations:
    """Runs requests so that `notifications/cancelled`, or the client's leaving, ends them."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._unwatched: dict[Interruption, tuple[Request, Caller, object, bool]] = {}
        self._seen: set[Interruption] = set()
        """The requests that were unwatched when the timer last fired."""
        self._watches: dict[Interruption, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._background = Background()

    async def run(self, request: Request, caller: Caller, id: object, work: Awaitable[T], *, watched: bool) -> T:
        """Awaits a request's work, and raises `RpcError` or `Disconnected` if the request is cancelled first.

        Args:
            request: The HTTP request.
            caller: Who sent the request.
            id: The request's JSON-RPC id.
            work: What answers the request.
            watched: Whether other code already watches for the client's leaving.
        """
        with Interruption() as interruption:
            self._unwatched[interruption] = request, caller, id, watched
            self._timer = self._timer or self._start_timer()
            try:
                return await work
            finally:
                if not self._unwatched.pop(interruption, None):
                    self._watches.pop(interruption).cancel()

    async def cancel(self, request: Request, caller: Caller, id: object) -> None:
        """Cancels the request with this id in the same legacy session, in this process or another."""
        if address := _address(request, caller, id):
            if receiver := self._mailbox.receivers.get(address):
                receiver(None)
            else:
                await self._mailbox.post(address, None)

    def _start_timer(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(_WATCHED_AFTER, self._watch_running)

    def _watch_running(self) -> None:
        running = {each: self._unwatched.pop(each) for each in self._seen & self._unwatched.keys()}
        self._seen = set(self._unwatched)
        self._timer = self._start_timer() if self._seen else None
        for interruption, details in running.items():
            self._watches[interruption] = self._background.spawn(self._watch(interruption, *details))
        addresses = [_address(request, caller, id) for request, caller, id, _ in running.values()]
        if any(addresses):
            self._background.spawn(self._mailbox.collect(filter(None, addresses)))

    async def _watch(
        self, interruption: Interruption, request: Request, caller: Caller, id: object, watched: bool
    ) -> None:
        receivers, error = self._mailbox.receivers, RpcError(CANCELLED, "The request was cancelled.")
        if address := _address(request, caller, id):
            receivers[address] = lambda _: interruption.interrupt(error)
        try:
            await (asyncio.Future[None]() if watched else request.interrupt_on_leaving(interruption))
        finally:
            receivers.pop(address, None)


def _address(request: Request, caller: Caller, id: object) -> str:
    """Returns the address at which a request can be cancelled.

    The address is empty outside a legacy session, because many users may share an API key, and none may cancel
    another's request.
    """
    legacy_session = request.header(b"mcp-session-id")
    return f"mcp-cancel:{codec.digest([caller.scope, legacy_session, id])}" if legacy_session else ""
