"""The calls that wait for one back end, and which of them a server turns away instead."""

from collections import Counter, deque

from agentreach.core import limits
from agentreach.core.call import Call
from agentreach.core.errors import CallError

_SERVED_DOORS = ("rest", "mcp")
"""A program that embeds Reach chooses its own load, so its calls always wait."""


class Backlog:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._calls: dict[int, Call] = {}
        self._by_tool = Counter[str]()
        self._seconds: dict[str, deque[float]] = {}
        """How long each tool's latest calls took, since the queue formed."""

    def join(self, call: Call) -> None:
        if not self._calls:
            self._seconds.clear()
        self._calls[id(call)] = call
        self._by_tool[call.tool.name] += 1
        self._shed()

    def leave(self, call: Call) -> None:
        if self._calls.pop(id(call), None):
            self._by_tool -= Counter([call.tool.name])

    def took(self, call: Call, seconds: float) -> None:
        self._seconds.setdefault(call.tool.name, deque(maxlen=max(self._slots, 2))).append(seconds)
        self._shed()

    def _shed(self) -> None:
        """Refuses the newest calls for as long as they are too many, or could not end within their timeout."""
        while self._calls:
            call = next(reversed(self._calls.values()))
            if call.door not in _SERVED_DOORS or call.sent or call.decision:
                return
            wait = sum(count * self._pace(name) for name, count in self._by_tool.items()) / self._slots
            if len(self._calls) <= limits.WAITING_CALLS and wait <= max(call.deadline.remaining(), 0):
                return
            self.leave(call)
            message = f"{call.tool.name} has more calls waiting than it can serve in time. Try again shortly."
            call.deadline.stop(CallError("rate_limited", message, retry_after=1))

    def _pace(self, tool: str) -> float:
        """The quickest of a whole round of calls, so that a few slow ones get nobody refused."""
        seconds = self._seconds.get(tool)
        return min(seconds) if seconds and len(seconds) == seconds.maxlen else 0
