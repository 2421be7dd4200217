"""The concurrency stage: each back end has its own queue, so a slow back end starves no other.

A queue serves its callers in turn, so a busy caller starves no other either.

A call that spent more than a tenth of its timeout in the queue does not count as a timeout for the breaker.

Calls from a program that embeds Reach wait in the queue until their timeout. Through REST and MCP, the busiest caller's
newest waiting calls are refused at once with `rate_limited` (429 and `Retry-After` over REST) if they could not start
within their timeout, judged by the quickest of the latest round of queued calls. So is a call to a full queue. A call
that a queue refuses has not run, and uses its tool's fallback. A queue never refuses an approved call.
"""

import asyncio
from asyncio import Semaphore
from collections import defaultdict, deque
from itertools import count
from weakref import WeakValueDictionary

from agentreach.core import limits
from agentreach.core.adapter import CONCURRENCY
from agentreach.core.call import Call, Proceed
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.storage.limits import SlotTable
from agentreach.storage.store import Store
from agentreach.util.concurrency import Polling
from agentreach.util.fair_queue import FairQueue, MayStart

_SERVED_INTERFACES = ("rest", "mcp")
"""A program that embeds Reach chooses its own load, so its calls always wait."""


class LoadShedder:
    """Holds the calls that wait for one back end, and refuses those that a server could not serve in time."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._loop = asyncio.get_running_loop()
        self._queue = FairQueue[Call]()
        self.turns: dict[Call, asyncio.Future[None]] = {}
        """The waiting calls, each with the future that gives it its turn."""
        self._always_kept = min(slots, limits.WAITING_CALLS)
        """The number of waiting calls that are never refused, since so few wait for at most one round."""
        self._by_tool: dict[str, int] = defaultdict(int)
        self._seconds: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=max(slots, 2)))
        """How long each tool's latest calls took, since the queue formed."""

    def join(self, call: Call, shares: tuple[str, ...]) -> asyncio.Future[None]:
        """Queues a call, and returns a future that ends when `wake` gives the call its turn."""
        if not self.turns:
            self._seconds.clear()
            self._by_tool.clear()
        turn = self.turns[call] = self._loop.create_future()
        self._queue.add(shares, call)
        self._by_tool[call.tool.name] += 1
        self._shed()
        return turn

    def leave(self, call: Call) -> None:
        """Takes a call out of the queue."""
        if self.turns.pop(call, None) is not None:
            self._queue.remove(call)
            self._by_tool[call.tool.name] -= 1

    def wake(self, may_start: MayStart | None) -> Call | None:
        """Gives the next caller's oldest call its turn, and returns that call, or None if no call may start."""
        while call := self._queue.pop(may_start):
            turn = self.turns.pop(call)
            self._by_tool[call.tool.name] -= 1
            if not turn.cancelled():
                turn.set_result(None)
                return call
        return None

    def took(self, call: Call, seconds: float) -> None:
        """Records how long a call took, which updates the estimated wait."""
        self._seconds[call.tool.name].append(seconds)
        self._shed()

    def refuse_waiting(self) -> None:
        """Refuses the calls that have not begun, except those that are part of a plan or of another call."""
        for call in [call for call in self.turns if _may_refuse(call) and not (call.parent or call.caller.above)]:
            self._refuse(call, f"Reach is shutting down, so {call.tool.name} was not called. Try again.")

    def _shed(self) -> None:
        """Refuses the busiest caller's newest calls while too many wait, or they could not end within their timeout."""
        while len(self.turns) > self._always_kept:
            wait = sum(count * self._pace(name) for name, count in self._by_tool.items() if count) / self._slots
            is_full = len(self.turns) > limits.WAITING_CALLS
            if not (is_full or wait):
                return
            call = self._queue.last()
            if not _may_refuse(call):
                return
            if not is_full and wait <= max(call.deadline.remaining(), 0):
                return
            self._refuse(call, f"{call.tool.name} has more calls waiting than it can serve in time. Try again shortly.")

    def _refuse(self, call: Call, message: str) -> None:
        self.leave(call)
        call.deadline.stop(CallError("rate_limited", message, retry_after=1))

    def _pace(self, tool: str) -> float:
        """Returns the shortest time in a whole round of calls, so that a few slow calls get nobody refused."""
        seconds = self._seconds.get(tool)
        return min(seconds) if seconds and len(seconds) == seconds.maxlen else 0


def _may_refuse(call: Call) -> bool:
    return call.interface in _SERVED_INTERFACES and not (call.sent or call.decision)


_tickets = count()


class Shares:
    """Shares one back end's slots among processes that have no Redis to count them.

    The default limit is divided among the processes. A limit that a tool sets is counted in the store.
    """

    def __init__(self, name: str, limit: int, store: Store) -> None:
        self._name = name
        self._limit = limit
        self._clock = store.clock
        self._table = SlotTable(store)
        self._own: dict[int, Semaphore] = {}
        """This process's part of the slots, by the number of processes."""

    async def run(self, processes: int, call: Call, proceed: Proceed) -> Outcome:
        """Runs the call once it holds a slot that is shared among this many processes."""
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


class Queue:
    """The stage that limits how many calls run at once on one back end, in this process.

    It needs `call.deadline`, to refuse a call that would wait too long. It records the time that the call waited.

    Turns alone would leave an agent waiting for as long as another's slow calls run, so some slots are kept from each.
    """

    def __init__(self, name: str, limit: int, store: Store) -> None:
        self.name = name
        """The queue's name, which is the same in every process."""
        self.limit = self._free = limit
        self._per_agent = limit - limit // 10
        self._running: dict[str, int] = defaultdict(int)
        """The slots in use, for each agent that has ever asked for one."""
        self._clock = store.clock
        self.shedder = LoadShedder(limit)
        self._peers = None if store.redis else store.peers
        self._shares = Shares(name, limit, store)

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        started, shares, running = None, call.caller.shares, self._running
        if (running[agent := shares[0]] < self._per_agent or len(running) == 1) and self._free:
            self._free -= 1
            running[agent] += 1
        else:
            started = await self._wait(call, shares)
        try:
            if self._peers and self._peers.count > 1:
                outcome = await self._shares.run(self._peers.count, call, proceed)
            else:
                outcome = await proceed(call)
            if started is not None:
                self.shedder.took(call, self._clock.monotonic() - started)
            return outcome
        finally:
            self._release(agent)

    async def _wait(self, call: Call, shares: tuple[str, ...]) -> float:
        """Waits for a slot, and returns the time at which the call got the slot."""
        call.mark("queue")
        joined, turn = self._clock.monotonic(), self.shedder.join(call, shares)
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self.shedder.leave(call)
            else:
                self._release(shares[0])
            raise
        started = self._clock.monotonic()
        call.waited(started - joined)
        return started

    def _release(self, agent: str) -> None:
        running = self._running
        running[agent] -= 1
        if self.shedder.turns and (call := self.shedder.wake(self._may_start if len(running) > 1 else None)):
            running[call.caller.shares[0]] += 1
        else:
            self._free += 1

    def _may_start(self, share: str, depth: int) -> bool:
        return depth > 0 or self._running[share] < self._per_agent


class Queues:
    """Holds the queue of each back end."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues: WeakValueDictionary[str, Queue] = WeakValueDictionary()

    def of(self, tool: Tool) -> Queue:
        """Returns the queue of the tool's back end, or the tool's own queue if the tool sets `concurrency`.

        A function that calls other tools has its own queue too, or its calls could hold all the slots that those need.
        """
        own, is_shared = tool.spec.concurrency, tool.source and not tool.adapter.delegates(tool.target)
        backend = tool.adapter.backend or (f"source {tool.source}" if is_shared else f"tool {tool.name}")
        name, limit = (f"tool {tool.name} {own}", own) if own else (backend, CONCURRENCY)
        return self._queues.get(name) or self._queues.setdefault(name, Queue(name, limit, self._store))

    def refuse_waiting(self) -> None:
        """Empties the queues of a server that is stopping."""
        for queue in list(self._queues.values()):
            queue.shedder.refuse_waiting()
