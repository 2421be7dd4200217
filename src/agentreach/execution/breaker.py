"""The circuit breaker stage, which stops calling a tool whose back end is down.

A business error shows that the back end is up, so only outages count as failures.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING

from agentreach.core.call import Call, Proceed
from agentreach.core.clock import Clock
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.spec import BreakerPolicy
from agentreach.core.tool import Tool
from agentreach.execution.concurrency import Queue
from agentreach.util.concurrency import Polling

if TYPE_CHECKING:
    from agentreach.storage.redis import Redis, Verdict


class Breaker:
    """The stage that is one tool's circuit breaker in this process.

    It counts recent attempts by the second. It needs `call.deadline`, to tell a timeout from a caller who left, and
    sets nothing.
    """

    def __init__(self, policy: BreakerPolicy, clock: Clock) -> None:
        self.open_until: float | None = None
        self._policy = policy
        self._clock = clock
        self._seconds: deque[list[int]] = deque()
        self._timeouts = 0
        self._probing = False

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        probe = self.open_until is not None
        if self.open_until is not None:
            self._admit_probe(call.tool.name, self.open_until - self._clock.now())
        failed: bool | None = False
        try:
            return await proceed(call)
        except (CallError, asyncio.CancelledError) as error:
            failed = back_end_failed(call, error)
            raise
        finally:
            if probe:
                self._end_probe(failed)
            elif failed is not None:
                self._record(failed, call.deadline.expired)

    def _admit_probe(self, name: str, seconds_left: float) -> None:
        """Lets one call through once the open time is over."""
        if seconds_left > 0 or self._probing:
            raise circuit_open(name, seconds_left)
        self._probing = True

    def _end_probe(self, failed: bool | None) -> None:
        self._probing = False
        if failed is not None:
            self._reset(is_open=failed)

    def _record(self, failed: bool, timed_out: bool) -> None:
        second, seconds = int(self._clock.now()), self._seconds
        if not seconds or seconds[-1][0] != second:
            seconds.append([second, 0, 0])
            while seconds[0][0] <= second - max(self._policy.window, 1):
                seconds.popleft()
        seconds[-1][1 + failed] += 1
        self._timeouts = self._timeouts + 1 if timed_out else 0
        if failed and self.open_until is None and self._tripped():
            self._reset(is_open=True)

    def _tripped(self) -> bool:
        policy = self._policy
        successes, failures = (sum(counts[column] for counts in self._seconds) for column in (1, 2))
        calls = successes + failures
        return self._timeouts >= policy.timeouts or (calls >= policy.calls and failures >= calls * policy.failure_rate)

    def _reset(self, *, is_open: bool) -> None:
        self.open_until = self._clock.now() + self._policy.open_for if is_open else None
        self._timeouts = 0
        self._seconds.clear()


class Breakers:
    """Holds this process's breaker for each tool."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def of(self, tool: Tool) -> Breaker:
        """Returns the tool's breaker."""
        return tool.derived(self._new)

    def is_open(self, tool: Tool) -> bool:
        """Says whether the tool's breaker is open."""
        return self.of(tool).open_until is not None

    def _new(self, tool: Tool) -> Breaker:
        return Breaker(tool.spec.breaker, self._clock)


def back_end_failed(call: Call, error: CallError | asyncio.CancelledError) -> bool | None:
    """Says whether an error shows that the back end is down, or returns None if the error shows nothing."""
    if isinstance(error, CallError):
        return error.outage
    # A caller who leaves, or time spent in our own queue, says nothing about the back end.
    had_its_time = call.queued_seconds <= call.tool.timeout / 10
    return True if call.deadline.expired and call.sent and had_its_time else None


def circuit_open(name: str, seconds: float) -> CallError:
    """Returns the error for a call that an open breaker refuses."""
    wait = max(seconds, 1)
    message = f"{name} has been failing, so it is not being called. Try again in {math.ceil(wait)} seconds."
    return CallError("circuit_open", message, retry_after=wait)


class SharedBreakers:
    """The stage that applies breakers and back-end slots across replicas, with one request to Redis for both.

    It comes after the process's own queue, which bounds how many calls wait on Redis. It needs `call.deadline`, and
    records the time that the call waited.
    """

    def __init__(self, redis: "Redis", queue_of: Callable[[Tool], Queue]) -> None:
        self._redis = redis
        self._queue_of = queue_of
        self._tickets = count()
        self._open: set[str] = set()

    def is_open(self, tool: Tool) -> bool:
        """Says whether the tool's breaker was open when this process last heard from Redis."""
        return _breaker_of(tool) in self._open

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        tool, ticket, polling = call.tool, next(self._tickets), Polling()
        queue, policy, breaker = tool.derived(self._queue_of), tool.derived(_policy_of), _breaker_of(tool)
        verdict: Verdict | None = None
        call.mark("queue")
        try:
            while (entered := await self._redis.enter(ticket, queue.name, queue.limit, breaker)) is False:
                await polling.wait()
            if polling.waited:
                call.waited(polling.waited)
            if entered is not True:
                self._open.add(breaker)
                raise circuit_open(tool.name, entered)
            verdict = "ok"
            return await proceed(call)
        except (CallError, asyncio.CancelledError) as error:
            if verdict and (failed := back_end_failed(call, error)) is not False:
                verdict = failed and ("timed out" if call.deadline.expired else "failed")
            raise
        finally:
            is_open = self._redis.leave(ticket, queue.name, breaker, verdict, policy)
            # What may open or close the breaker is waited for, so that the caller's next call finds it so anywhere.
            if verdict and (verdict != "ok" or breaker in self._open):
                (self._open.add if await is_open else self._open.discard)(breaker)


def _breaker_of(tool: Tool) -> str:
    return f"{tool.name} {tool.version}"


def _policy_of(tool: Tool) -> JsonObject:
    return tool.spec.breaker.model_dump()
