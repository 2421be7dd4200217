"""The stage that keeps a repeat behind its first call, until the first call is in the journal.

The replay stage finds earlier calls only in the journal. A write whose caller has left may not be there yet, so this
stage lets only one of the two calls go on: either the repeat waits, or the first call is dropped.
"""

from collections.abc import Awaitable

from cachetools import LRUCache

from agentreach.core.call import Call, Proceed
from agentreach.core.outcome import Outcome
from agentreach.idempotency.journal import Journal, caller_left_error
from agentreach.util.concurrency import BoundedPoll


class RepeatOrder:
    """The stage that orders the identical calls of one process.

    It needs the resolved tool and the validated arguments, and sets nothing on the call.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._in_flight: dict[str, list[Call]] = {}
        """The calls in or beneath this stage, by fingerprint."""
        self._latest_arrival: LRUCache[str, int] = LRUCache(10_000)
        """When the newest call with each fingerprint arrived."""

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        if call.tool.effect == "read" and not call.options.idempotency_key:
            return proceed(call)
        return self._run_in_order(call, proceed)

    async def _run_in_order(self, call: Call, proceed: Proceed) -> Outcome:
        call.mark("replay")
        fingerprint, arrived = call.fingerprint(), call.arrived
        is_plain = not (call.options.idempotency_key or call.decision)
        if is_plain and self._latest_arrival.get(fingerprint, 0) <= arrived:
            self._latest_arrival[fingerprint] = arrived
        elif is_plain and call.abandoned:
            raise caller_left_error()
        in_flight = self._in_flight.setdefault(fingerprint, [])
        earlier = [*in_flight] if is_plain else []
        in_flight.append(call)
        try:
            if earlier:
                await self._wait_for_abandoned(call, earlier, in_flight)
            return await proceed(call)
        finally:
            in_flight.remove(call)
            if not in_flight:
                del self._in_flight[fingerprint]

    async def _wait_for_abandoned(self, call: Call, earlier: list[Call], in_flight: list[Call]) -> None:
        poll = BoundedPoll(call)
        while any(each.abandoned and each in in_flight and not self._journal.has_sent(each) for each in earlier):
            await poll.wait()
