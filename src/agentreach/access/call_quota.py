"""Bounds what one agent's calls leave in the store in a day: long audit records, tasks and outcomes kept for repeats.

None of these may be deleted early, since that would lose a record or let a write run twice. So past the quota, the
agent's new calls are refused instead. Each of an agent's tenants counts as an agent of its own.
"""

import math
from dataclasses import dataclass

from cachetools import TTLCache

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.clock import DAY, Clock
from agentreach.core.errors import CallError
from agentreach.core.nesting import above
from agentreach.core.outcome import Outcome
from agentreach.storage.audit import SHORT_DETAIL_BYTES
from agentreach.storage.database import Row

_MOST_AGENTS = 100_000


@dataclass
class _Day:
    ends: float
    stored: int = 0


class CallQuota:
    """Counts the bytes that each agent's calls store through this process, in a day that begins with the first.

    Args:
        limit: The bytes that each agent's calls may store in a day.
        clock: The clock that ends the day.
    """

    def __init__(self, limit: int, clock: Clock) -> None:
        self._limit = limit
        self._clock = clock
        self._days: TTLCache[tuple[str | None, str | None], _Day] = TTLCache(_MOST_AGENTS, DAY, clock.now)
        self._reached = False
        """Whether any agent has ever reached the limit. Until then, no call needs to be looked up."""

    def check(self, call: Call) -> None:
        """Raises `rate_limited` past the quota, unless the call was approved or belongs to a running write or task."""
        if not self._reached or call.decision or call.route == "poll":
            return
        if (outer := above(call)) and outer.tool.effect != "read":
            return
        if (day := self._days.get((call.caller.agent, call.caller.tenant))) and day.stored >= self._limit:
            wait = day.ends - self._clock.now()
            message = (
                f"This agent's calls have stored their {self._limit:,} bytes for the day. "
                f"Try again in {math.ceil(wait)} seconds, or ask the operator to raise `audit.quota`."
            )
            raise CallError("rate_limited", message, retry_after=wait)

    def count_record(self, call: Call, row: Row) -> None:
        """Counts a call's audit row, if the row is longer than that of a refused call can be."""
        if len(detail := row[-1]) > SHORT_DETAIL_BYTES:
            self._add(call, len(detail))

    def count_outcome(self, call: Call, outcome: Outcome) -> None:
        """Counts a call's outcome, if the outcome stays in the store for its task or for a repeat."""
        is_kept = call.options.idempotency_key or call.task_id or call.abandoned or outcome.executed == "unknown"
        if is_kept and not call.replay_of:
            media = len(codec.encode(outcome.media)) if outcome.media else 0
            self._add(call, len(outcome.payload()) + len(outcome.text) + media)

    def _add(self, call: Call, size: int) -> None:
        day = self._days.setdefault((call.caller.agent, call.caller.tenant), _Day(self._clock.now() + DAY))
        day.stored += size
        self._reached |= day.stored >= self._limit
