"""The concurrency stage: each back end has its own queue, so a slow one starves no other."""

from asyncio import Semaphore
from collections.abc import Awaitable
from dataclasses import dataclass, field
from itertools import count
from weakref import WeakValueDictionary

from agentreach.core.adapter import CONCURRENCY
from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.execution.backlog import Backlog
from agentreach.execution.polling import Polling
from agentreach.storage.slots import SlotTable
from agentreach.storage.store import Store


@dataclass
class Queue:
    name: str
    """The same in every process."""
    limit: int
    slots: Semaphore
    backlog: Backlog
    calls: int = 0
    """Running and waiting."""
    shares: dict[int, Semaphore] = field(default_factory=dict)
    """This process's part of the slots, by the number of processes."""


class Concurrency:
    """Among processes with no Redis, the default limit is divided. One that a tool sets is counted in the store."""

    def __init__(self, store: Store) -> None:
        self._peers = None if store.redis else store.peers
        self._clock = store.clock
        self._table = SlotTable(store)
        self._queues: WeakValueDictionary[str, Queue] = WeakValueDictionary()
        self._tickets = count()

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        queue = call.tool.derived(self.queue_of)
        queue.calls += 1
        try:
            if queue.calls > queue.limit:
                return await self._after_waiting(queue, call, proceed)
            await queue.slots.acquire()
            try:
                return await self._run(queue, call, proceed)
            finally:
                queue.slots.release()
        finally:
            queue.calls -= 1

    def queue_of(self, tool: Tool) -> Queue:
        own = tool.spec.concurrency
        backend = tool.adapter.backend or (f"source {tool.source}" if tool.source else f"tool {tool.name}")
        name, limit = (f"tool {tool.name} {own}", own) if own else (backend, CONCURRENCY)
        return self._queues.setdefault(name, Queue(name, limit, Semaphore(limit), Backlog(limit)))

    async def _after_waiting(self, queue: Queue, call: Call, proceed: Proceed) -> Outcome:
        joined = self._clock.now()
        try:
            queue.backlog.join(call)
            await queue.slots.acquire()
        finally:
            queue.backlog.leave(call)
        try:
            started = self._clock.now()
            call.facts["queued_seconds"] = round(started - joined, 3)
            outcome = await self._run(queue, call, proceed)
            queue.backlog.took(call, self._clock.now() - started)
            return outcome
        finally:
            queue.slots.release()

    def _run(self, queue: Queue, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        if self._peers and self._peers.count > 1:
            return self._among(self._peers.count, queue, call, proceed)
        return proceed(call)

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
