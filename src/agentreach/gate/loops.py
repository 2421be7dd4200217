"""Tells a model that keeps repeating one failing call to stop."""

from cachetools import LRUCache

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.outcome import Error

_TOO_MANY = 3
_FORGOTTEN_AFTER = 5 * MINUTE


class Loops:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._failures: LRUCache[str, tuple[int, float]] = LRUCache(10_000)

    def note(self, call: Call, error: Error) -> None:
        # Keyed by the error too, so a call that fails in a new way starts a new count.
        key, now = codec.digest([call.caller.scope, call.name, call.arguments, error.code]), self._clock.now()
        count, last = self._failures.get(key, (0, now))
        count = count + 1 if now - last < _FORGOTTEN_AFTER else 1
        self._failures[key] = count, now
        if count >= _TOO_MANY:
            error.message += (
                f" This same call has now failed {count} times. Stop repeating it: "
                "change the arguments, use another tool, or tell the user."
            )
