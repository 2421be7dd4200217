"""The delivery stage: a write runs to its end, even when its caller has gone."""

import asyncio
from collections.abc import Awaitable

from agentreach.core.background import Background
from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Catalog
from agentreach.execution.journal import Journal


class Delivery:
    def __init__(self, catalog: Catalog, journal: Journal) -> None:
        self._catalog = catalog
        self._journal = journal
        self._running = Background()

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        tool = self._catalog.named(call.name)
        if tool and tool.effect == "read" and not call.idempotency_key:
            return proceed(call)
        return self._shielded(call, proceed)

    async def drain(self) -> None:
        await self._running.drain()

    async def _shielded(self, call: Call, proceed: Proceed) -> Outcome:
        try:
            return await asyncio.shield(self._running.spawn(self._to_the_end(call, proceed)))
        except asyncio.CancelledError:
            self._journal.abandon(call)
            raise

    async def _to_the_end(self, call: Call, proceed: Proceed) -> Outcome:
        outcome = None
        try:
            outcome = await proceed(call)
            return outcome
        finally:
            self._journal.finished(call, outcome)
