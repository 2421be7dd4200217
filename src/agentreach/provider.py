"""For a service that registers its own tools with a Reach server."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from agentreach.core import codec
from agentreach.core.background import Background
from agentreach.core.clock import Clock
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ReachError
from agentreach.core.loopback import is_loopback

log = logging.getLogger("agentreach")


@asynccontextmanager
async def provide(url: str, *tools: Mapping[str, Any], key: str, clock: Clock | None = None) -> AsyncIterator[None]:
    """Registers the tool specs under a provider's key, and sends their heartbeats until the block ends.

    They then go offline by themselves, unless another copy of the service still sends heartbeats for them.
    """
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    client = await asyncio.to_thread(
        httpx2.AsyncClient, base_url=url, headers=headers, timeout=15, trust_env=not is_loopback(url)
    )
    async with client:
        heartbeat = {"tools": [(await _post(client, "tools", dict(tool)))["name"] for tool in tools]}
        interval, background = (await _post(client, "heartbeat", heartbeat))["interval"], Background()
        background.spawn(_beat(client, heartbeat, interval, clock or Clock()))
        try:
            yield
        finally:
            await background.close()


async def _beat(client: httpx2.AsyncClient, heartbeat: JsonObject, interval: float, clock: Clock) -> None:
    while True:
        await clock.sleep(interval)
        try:
            interval = (await _post(client, "heartbeat", heartbeat))["interval"]
        except ReachError as error:
            log.warning("A heartbeat was missed: %s", error)


async def _post(client: httpx2.AsyncClient, route: str, body: JsonObject) -> JsonObject:
    try:
        response = await client.post(f"/v1/admin/{route}", content=codec.encode(body))
        answer: JsonObject = codec.decode(response.content)
    except (httpx2.HTTPError, codec.DecodeError) as error:
        raise ReachError(f"No Reach server answered at {client.base_url}: {error}") from error
    if response.is_error:
        raise ReachError(answer.get("text") or f"The server answered HTTP {response.status_code}.")
    return answer
