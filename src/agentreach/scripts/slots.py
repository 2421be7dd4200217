"""A semaphore that serves callers in turn, and that no one caller can use up.

Each script runs in a process of its own, and a paused script needs none. One agent may use a quarter of the workers, of
which three may compute at once, and a tenant or a session fewer. Further scripts take turns, and get `rate_limited`
after 30 seconds. Workers run at a lower priority than Reach itself.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentreach.core.caller import Caller
from agentreach.util.fair_queue import FairQueue


class FairSlots:
    """Hands out slots by the rule of `FairThreads`: an agent gets some, and each level beneath it one fewer.

    Args:
        size: The number of slots.
        per_agent: The most slots that one agent may have at once.
    """

    def __init__(self, size: int, per_agent: int) -> None:
        self._free = size
        self._per_agent = per_agent
        self._taken = Counter[str]()
        self._queue = FairQueue[asyncio.Event]()
        self._waiting: dict[asyncio.Event, tuple[str, ...]] = {}

    @asynccontextmanager
    async def slot(self, caller: Caller, timeout: float | None = None) -> AsyncIterator[None]:
        """Holds a slot for the caller. Raises TimeoutError if its turn has not come within `timeout` seconds."""
        shares, turn = caller.shares, asyncio.Event()
        self._waiting[turn] = shares
        self._queue.add(shares, turn)
        self._admit()
        try:
            if not turn.is_set():
                async with asyncio.timeout(timeout):
                    await turn.wait()
            yield
        finally:
            if turn.is_set():
                self._free += 1
                self._taken -= Counter(shares)
                self._admit()
            else:
                del self._waiting[turn]
                self._queue.remove(turn)

    def _may_start(self, share: str, depth: int) -> bool:
        return self._taken[share] < max(self._per_agent - depth, 1)

    def _admit(self) -> None:
        while self._free and (turn := self._queue.pop(self._may_start)):
            self._free -= 1
            self._taken.update(self._waiting.pop(turn))
            turn.set()
