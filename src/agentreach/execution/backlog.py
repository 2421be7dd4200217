"""The calls that wait for one back end, and which of them a server turns away instead."""

import asyncio
from collections import OrderedDict, defaultdict, deque

from agentreach.core import limits
from agentreach.core.call import Call
from agentreach.core.errors import CallError

_SERVED_DOORS = ("rest", "mcp")
"""A program that embeds Reach chooses its own load, so its calls always wait."""


class Backlog:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._loop = asyncio.get_running_loop()
        self._turns = OrderedDict[Call, asyncio.Future[None]]()
        self._always_kept = min(slots, limits.WAITING_CALLS)
        """So few calls wait for no more than one round."""
        self._by_tool: dict[str, int] = defaultdict(int)
        self._seconds: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=max(slots, 2)))
        """How long each tool's latest calls took, since the queue formed."""

    def join(self, call: Call) -> asyncio.Future[None]:
        """The future ends when `wake` gives the call its turn."""
        if not self._turns:
            self._seconds.clear()
            self._by_tool.clear()
        turn = self._turns[call] = self._loop.create_future()
        self._by_tool[call.tool.name] += 1
        self._shed()
        return turn

    def leave(self, call: Call) -> None:
        if self._turns.pop(call, None) is not None:
            self._by_tool[call.tool.name] -= 1

    def wake(self) -> bool:
        """Gives the oldest call its turn, and says whether there was one."""
        while self._turns:
            call, turn = self._turns.popitem(last=False)
            self._by_tool[call.tool.name] -= 1
            if not turn.cancelled():
                turn.set_result(None)
                return True
        return False

    def took(self, call: Call, seconds: float) -> None:
        self._seconds[call.tool.name].append(seconds)
        self._shed()

    def _shed(self) -> None:
        """Refuses the newest calls for as long as they are too many, or could not end within their timeout."""
        while len(self._turns) > self._always_kept:
            call = next(reversed(self._turns))
            if call.door not in _SERVED_DOORS or call.sent or call.decision:
                return
            wait = sum(count * self._pace(name) for name, count in self._by_tool.items() if count) / self._slots
            if len(self._turns) <= limits.WAITING_CALLS and wait <= max(call.deadline.remaining(), 0):
                return
            self.leave(call)
            message = f"{call.tool.name} has more calls waiting than it can serve in time. Try again shortly."
            call.deadline.stop(CallError("rate_limited", message, retry_after=1))

    def _pace(self, tool: str) -> float:
        """The quickest of a whole round of calls, so that a few slow ones get nobody refused."""
        seconds = self._seconds.get(tool)
        return min(seconds) if seconds and len(seconds) == seconds.maxlen else 0
