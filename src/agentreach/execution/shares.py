"""One back end's slots among processes that have no Redis to count them."""

from asyncio import Semaphore
from itertools import count

from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.execution.polling import Polling
from agentreach.storage.slots import SlotTable
from agentreach.storage.store import Store

_tickets = count()


class Shares:
    """The default limit is divided. One that a tool sets is counted in the store."""

    def __init__(self, name: str, limit: int, store: Store) -> None:
        self._name = name
        self._limit = limit
        self._clock = store.clock
        self._table = SlotTable(store)
        self._own: dict[int, Semaphore] = {}
        """This process's part of the slots, by the number of processes."""

    async def run(self, processes: int, call: Call, proceed: Proceed) -> Outcome:
        call.mark("queue")
        if not call.tool.spec.concurrency and (share := self._limit // processes):
            slots = self._own.setdefault(processes, Semaphore(share))
            joined = self._clock.monotonic() if slots.locked() else None
            async with slots:
                if joined is not None:
                    call.waited(self._clock.monotonic() - joined)
                return await proceed(call)
        ticket, polling = next(_tickets), Polling()
        try:
            await self._table.join(self._name, ticket)
            while not await self._table.holds(self._name, ticket, self._limit):
                await polling.wait()
            if polling.waited:
                call.waited(polling.waited)
            return await proceed(call)
        finally:
            self._table.leave(self._name, ticket)
