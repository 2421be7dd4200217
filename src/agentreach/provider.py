"""`provide`, with which a service registers its own tools with a Reach server and keeps them online."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from agentreach.core.clock import Clock
from agentreach.core.errors import ReachError
from agentreach.remote import RemoteReach
from agentreach.remote.client import ServerClient
from agentreach.util.concurrency import Background

log = logging.getLogger("agentreach")


@asynccontextmanager
async def provide(url: str, *tools: Mapping[str, Any], key: str, clock: Clock | None = None) -> AsyncIterator[None]:
    """Registers tools with a server, and sends their heartbeats until the `async with` block ends.

    The tools then go offline by themselves, unless another copy of the service still sends heartbeats for them.

    Args:
        url: The server's address.
        *tools: The tools' specs, each with a `name`.
        key: The provider's key.
        clock: Times the heartbeats.
    """
    async with RemoteReach(url, key=key, timeout=15) as reach:
        await reach.register(*tools)
        names, background = [tool["name"] for tool in tools], Background()
        background.spawn(_keep_beating(reach.server, names, await _beat(reach.server, names), clock or Clock()))
        try:
            yield
        finally:
            await background.close()


async def _keep_beating(server: ServerClient, names: list[str], interval: float, clock: Clock) -> None:
    while True:
        await clock.sleep(interval)
        try:
            interval = await _beat(server, names)
        except ReachError as error:
            log.warning("A heartbeat was missed: %s", error)


async def _beat(server: ServerClient, names: list[str]) -> float:
    """Sends one heartbeat, and returns the seconds until the next is due."""
    return float((await server.request("POST", "/v1/admin/heartbeat", dict, {"tools": names}))["interval"])
