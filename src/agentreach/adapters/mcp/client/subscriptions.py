"""Keeps one connection subscribed to the resources that its source's callers follow."""

import asyncio
import logging
from contextlib import suppress

import mcp_types as types
from mcp import ClientSession
from mcp.client.subscriptions import ListenNotSupportedError, listen
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import ResourceUpdated

from agentreach.adapters.mcp.exchange import Exchange, current
from agentreach.adapters.mcp.subscriptions import Subscriptions
from agentreach.core.clock import Clock
from agentreach.core.errors import CallError
from agentreach.util.concurrency import Background

_RETRY_AFTER = 3.0

log = logging.getLogger("agentreach")


class Subscriber:
    """Runs a task for each followed resource, which holds the subscription in the server's own revision."""

    def __init__(self, session: ClientSession, wanted: Subscriptions, background: Background, clock: Clock) -> None:
        self._session = session
        self._wanted = wanted
        self._background = background
        self._clock = clock
        self._held: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}

    def update(self) -> None:
        """Subscribes to the resources that have gained a listener, and unsubscribes from those that have none."""
        for uri in self._held.keys() - self._wanted.listeners:
            self._held.pop(uri)[0].cancel()
            if self._session.initialize_result:
                self._background.spawn(self._unsubscribe(uri))
        for uri in self._wanted.listeners.keys() - self._held:
            answered = asyncio.Event()
            self._held[uri] = self._background.spawn(self._hold(uri, answered)), answered

    async def settled(self, uri: str) -> None:
        """Waits until the server has accepted or refused a subscription."""
        if uri in self._held:
            await self._held[uri][1].wait()

    async def _hold(self, uri: str, answered: asyncio.Event) -> None:
        try:
            with suppress(ListenNotSupportedError):
                await self._listen(uri, answered)
            request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
            await self._session.send_request(request, types.EmptyResult)
        except (MCPError, CallError, ValueError) as error:
            log.warning("An MCP server refused a subscription: %s", error)
        finally:
            answered.set()

    async def _listen(self, uri: str, answered: asyncio.Event) -> None:
        while True:
            current.set(Exchange())
            try:
                async with listen(self._session, resource_subscriptions=[uri]) as events:
                    answered.set()
                    async for event in events:
                        if isinstance(event, ResourceUpdated):
                            self._wanted.updated(event.uri)
            except Exception:
                if not answered.is_set():
                    raise
            await self._clock.sleep(_RETRY_AFTER)

    async def _unsubscribe(self, uri: str) -> None:
        current.set(Exchange())
        with suppress(MCPError, CallError, ValueError):
            request = types.UnsubscribeRequest(params=types.UnsubscribeRequestParams(uri=uri))
            await self._session.send_request(request, types.EmptyResult)
