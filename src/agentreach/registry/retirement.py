"""Closes an adapter that has been replaced, once its calls have ended."""

import asyncio
from typing import Any

from agentreach.core.adapter import Adapter
from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.util.concurrency import Background


class Retirement:
    """Counts the running calls of each adapter, so that a replaced adapter is not closed during a call."""

    def __init__(self) -> None:
        self.calls: dict[Adapter[Any], int] = {}
        """The number of running calls, by adapter. An adapter with nothing to close is left out, to save counting."""
        self._retired: set[Adapter[Any]] = set()
        self._closing = Background()

    def track(self, adapter: Adapter[Any]) -> None:
        """Starts counting an adapter's calls, if the adapter has anything to close."""
        if type(adapter).close is not Adapter.close:
            self.calls.setdefault(adapter, 0)

    def retire(self, adapter: Adapter[Any]) -> None:
        """Closes an adapter now, or when its last running call ends."""
        if self.calls.get(adapter):
            self._retired.add(adapter)
        elif self.calls.pop(adapter, None) is not None:
            self._retired.discard(adapter)
            self._closing.spawn(adapter.close())

    async def counted(self, call: Call, proceed: Proceed) -> Outcome:
        """Runs the rest of the pipeline, and keeps the call's adapter open until the call ends."""
        adapter = call.tool.adapter
        self.calls[adapter] += 1
        try:
            return await proceed(call)
        finally:
            self.calls[adapter] -= 1
            if adapter in self._retired:
                self.retire(adapter)

    async def close(self) -> None:
        """Closes every adapter that is still open."""
        self._retired.clear()
        await asyncio.gather(*(adapter.close() for adapter in self.calls), return_exceptions=True)
        await self._closing.drain()
