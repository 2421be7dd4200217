"""Tells a model that keeps repeating one failing call to stop."""

from cachetools import LRUCache, TTLCache

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.errors import ErrorCode
from agentreach.core.outcome import Error

_TOO_MANY = 3
_FORGOTTEN_AFTER = 5 * MINUTE
_CALLS_OF_ONE_TOOL = 16
_LONGEST_KEPT = 256


class Loops:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # By caller and tool first, so that a success need not hash its arguments to learn that it ends no count.
        self._failing: LRUCache[tuple[str, str], TTLCache[str, tuple[ErrorCode, int]]] = LRUCache(2000)

    def note(self, call: Call, error: Error | None) -> None:
        """A call that succeeds, or fails in a new way, starts a new count."""
        # A request that a door could not read has no name, and is not the same as the next such.
        if error and call.name:
            # An invented name may be megabytes long.
            self._count((call.caller.scope, call.name[:_LONGEST_KEPT]), codec.digest(call.arguments), error)
        elif (tool := (call.caller.scope, call.name)) in self._failing:
            self._failing[tool].pop(codec.digest(call.arguments), None)
            if not self._failing[tool]:
                del self._failing[tool]

    def _count(self, tool: tuple[str, str], arguments: str, error: Error) -> None:
        if tool not in self._failing:
            self._failing[tool] = TTLCache(_CALLS_OF_ONE_TOOL, _FORGOTTEN_AFTER, self._clock.now)
        failures = self._failing[tool]
        code, count = failures.get(arguments, (error.code, 0))
        count = count + 1 if code == error.code else 1
        failures[arguments] = error.code, count
        if count >= _TOO_MANY:
            error.message += (
                f" This same call has now failed {count} times. Stop repeating it: "
                "change the arguments, use another tool, or tell the user."
            )
