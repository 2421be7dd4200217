"""The concurrency stage: each back end has its own queue, so a slow one starves no other."""

from asyncio import Semaphore
from dataclasses import dataclass, field
from itertools import count
from weakref import WeakValueDictionary

from agentreach.core.adapter import CONCURRENCY
from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.execution.polling import Polling
from agentreach.storage.slots import SlotTable
from agentreach.storage.store import Store


@dataclass
class Queue:
    name: str
    """The same in every process."""
    limit: int
    slots: Semaphore
    shares: dict[int, Semaphore] = field(default_factory=dict)
    """This process's part of the slots, by the number of processes."""


class Concurrency:
    """Among processes with no Redis, the default limit is divided. One that a tool sets is counted in the store."""

    def __init__(self, store: Store) -> None:
        self._peers = None if store.redis else store.peers
        self._table = SlotTable(store)
        self._queues: WeakValueDictionary[str, Queue] = WeakValueDictionary()
        self._tickets = count()

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        queue = call.tool.derived(self.queue_of)
        await queue.slots.acquire()
        try:
            if self._peers and self._peers.count > 1:
                return await self._among(self._peers.count, queue, call, proceed)
            return await proceed(call)
        finally:
            queue.slots.release()

    def queue_of(self, tool: Tool) -> Queue:
        own = tool.spec.concurrency
        backend = tool.adapter.backend or (f"source {tool.source}" if tool.source else f"tool {tool.name}")
        name, limit = (f"tool {tool.name} {own}", own) if own else (backend, CONCURRENCY)
        return self._queues.setdefault(name, Queue(name, limit, Semaphore(limit)))

    async def _among(self, processes: int, queue: Queue, call: Call, proceed: Proceed) -> Outcome:
        if not call.tool.spec.concurrency and (share := queue.limit // processes):
            async with queue.shares.setdefault(processes, Semaphore(share)):
                return await proceed(call)
        ticket, polling = next(self._tickets), Polling()
        try:
            await self._table.join(queue.name, ticket)
            while not await self._table.holds(queue.name, ticket, queue.limit):
                await polling.wait()
            return await proceed(call)
        finally:
            self._table.leave(queue.name, ticket)
