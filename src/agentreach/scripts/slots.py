"""A semaphore that serves callers in turn, and that no one caller can use up.

Each script runs in a process of its own, and a paused script needs none. One agent may use a quarter of the workers, of
which three may compute at once, and a tenant or a session fewer. Further scripts take turns, and get `rate_limited`
after 30 seconds. Workers run at a lower priority than Reach itself.
"""

import asyncio
from itertools import count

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
        self._taken: dict[str, int] = {}
        self._queue = FairQueue[asyncio.Event]()
        self._waiting: dict[asyncio.Event, tuple[str, ...]] = {}

    async def acquire(self, caller: Caller, timeout: float | None = None) -> None:
        """Takes a slot for the caller. Raises TimeoutError if its turn has not come within `timeout` seconds."""
        shares = caller.shares
        if self._free and not self._waiting and all(map(self._may_start, shares, count())):
            return self._take(shares)
        self._waiting[turn := asyncio.Event()] = shares
        self._queue.add(shares, turn)
        self._admit()
        try:
            async with asyncio.timeout(timeout):
                await turn.wait()
        except BaseException:
            if turn.is_set():
                self.release(caller)
            else:
                del self._waiting[turn]
                self._queue.remove(turn)
            raise

    def release(self, caller: Caller) -> None:
        """Gives back a slot that `acquire` took."""
        self._free += 1
        for share in caller.shares:
            if left := self._taken.pop(share) - 1:
                self._taken[share] = left
        self._admit()

    def _take(self, shares: tuple[str, ...]) -> None:
        self._free -= 1
        for share in shares:
            self._taken[share] = self._taken.get(share, 0) + 1

    def _may_start(self, share: str, depth: int) -> bool:
        return self._taken.get(share, 0) < max(self._per_agent - depth, 1)

    def _admit(self) -> None:
        while self._free and self._waiting and (turn := self._queue.pop(self._may_start)):
            self._take(self._waiting.pop(turn))
            turn.set()
