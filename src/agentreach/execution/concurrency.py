"""The concurrency stage: each back end has its own queue, so a slow one starves no other."""

import asyncio
from weakref import WeakValueDictionary

from agentreach.core.adapter import CONCURRENCY
from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.execution.backlog import Backlog
from agentreach.execution.shares import Shares
from agentreach.storage.store import Store


class Queue:
    """One back end's slots in this process."""

    def __init__(self, name: str, limit: int, store: Store) -> None:
        self.name = name
        """The same in every process."""
        self.limit = self._free = limit
        self._clock = store.clock
        self._backlog = Backlog(limit)
        self._peers = None if store.redis else store.peers
        self._shares = Shares(name, limit, store)

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        started = None
        if self._free:
            self._free -= 1
        else:
            started = await self._wait(call)
        try:
            if self._peers and self._peers.count > 1:
                outcome = await self._shares.run(self._peers.count, call, proceed)
            else:
                outcome = await proceed(call)
            if started is not None:
                self._backlog.took(call, self._clock.monotonic() - started)
            return outcome
        finally:
            self._release()

    async def _wait(self, call: Call) -> float:
        """Gives the time at which the call was handed a slot."""
        call.mark("queue")
        joined, turn = self._clock.monotonic(), self._backlog.join(call)
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._backlog.leave(call)
            else:
                self._release()
            raise
        started = self._clock.monotonic()
        call.waited(started - joined)
        return started

    def _release(self) -> None:
        if not self._backlog.wake():
            self._free += 1


class Queues:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues: WeakValueDictionary[str, Queue] = WeakValueDictionary()

    def of(self, tool: Tool) -> Queue:
        own = tool.spec.concurrency
        backend = tool.adapter.backend or (f"source {tool.source}" if tool.source else f"tool {tool.name}")
        name, limit = (f"tool {tool.name} {own}", own) if own else (backend, CONCURRENCY)
        return self._queues.get(name) or self._queues.setdefault(name, Queue(name, limit, self._store))
