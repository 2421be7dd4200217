"""The circuit breaker stage, which stops calling a tool whose back end is down.

A business error shows that the back end is up, so only outages count as failures. A tool has one circuit for
everyone, and one for each of a caller's shares. A caller's own requests can cause a 500, a 429 or a timeout, so a
circuit that covers several callers opens only when more than one of them is failing, or the back end is unreachable.

The breaker opens first for the session whose calls fail. It opens for a whole tenant, a whole agent or everyone when
several of their members are failing with no success in between, or when the back end cannot be reached at all. Metrics,
alerts and the console show a breaker as open while it is open for anyone.
"""

import asyncio
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING

from agentreach.core.call import Call, Proceed
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, Unreachable
from agentreach.core.outcome import Outcome
from agentreach.core.spec import BreakerPolicy
from agentreach.core.tool import Tool
from agentreach.execution.concurrency import Queue
from agentreach.text.plurals import counted
from agentreach.util.concurrency import Polling

if TYPE_CHECKING:
    from agentreach.storage.redis import Redis, Verdict


_EVERYONE = ""
_IDLE = 10 * MINUTE
"""How long a circuit is kept after its last failure and its open time."""
_CONFIRMATIONS = 2
"""How many failures in a row must come from others than the worst caller, before a circuit that they share opens."""


@dataclass(slots=True)
class _Circuit:
    """The state of a share that has had a failure. A share with no recent failure has no circuit."""

    expires: float = 0
    open_until: float | None = None
    probing: bool = False
    timeouts: int = 0
    failing: Counter[str] = field(default_factory=Counter)
    """The failures since the last success, by the next smaller share."""


class Breaker:
    """The stage that is one tool's circuit breaker in this process.

    It counts recent attempts by the second. It needs `call.deadline`, to tell a timeout from a caller who left, and
    sets nothing.
    """

    def __init__(self, policy: BreakerPolicy, clock: Clock) -> None:
        self.open_circuits: set[str] = set()
        self._policy = policy
        self._clock = clock
        self._seconds: deque[tuple[int, dict[str, int], dict[str, int]]] = deque()
        """Each recent second, with each share's successes and its failures."""
        self._circuits: dict[str, _Circuit] = {}

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        shares = (_EVERYONE, *call.caller.shares)
        probed = self._admit(call.tool.name, shares) if self.open_circuits else ()
        verdict: Verdict | None = "ok"
        try:
            return await proceed(call)
        except (CallError, asyncio.CancelledError) as error:
            verdict = verdict_on(call, error)
            raise
        finally:
            for circuit in probed:
                circuit.probing = False
            if verdict and (probed or self.open_circuits.isdisjoint(shares)):
                self._record(shares, verdict)

    def _admit(self, name: str, shares: tuple[str, ...]) -> list[_Circuit]:
        """Lets one call through the caller's open circuits once their open time is over, and returns the circuits."""
        now, probed = self._clock.now(), [self._circuits[share] for share in shares if share in self.open_circuits]
        wait = max(((circuit.open_until or now) - now for circuit in probed), default=0)
        if wait > 0 or any(circuit.probing for circuit in probed):
            raise circuit_open(name, wait)
        for circuit in probed:
            circuit.probing = True
        return probed

    def _record(self, shares: tuple[str, ...], verdict: "Verdict") -> None:
        now, seconds, failed = self._clock.now(), self._seconds, verdict != "ok"
        if not seconds or seconds[-1][0] != int(now):
            self._start_second(now)
        counts = seconds[-1][2] if failed else seconds[-1][1]
        for share in shares:
            counts[share] += 1
        if failed:
            self._failed(shares, verdict, now)
        elif self._circuits:
            for share in shares:
                self._circuits.pop(share, None)
                if share in self.open_circuits:
                    self.open_circuits.remove(share)
                    self._forget_counts(share)

    def _failed(self, shares: tuple[str, ...], verdict: "Verdict", now: float) -> None:
        policy, explained = self._policy, False
        for share, member in reversed(list(zip(shares, (*shares[1:], None), strict=True))):
            circuit = self._circuits.setdefault(share, _Circuit())
            circuit.expires = now + policy.open_for + _IDLE
            if share in self.open_circuits:
                # A failed probe by a caller that was failing anyway says nothing about the others.
                opens, explained = verdict == "unreachable" or not explained, True
            else:
                circuit.timeouts = circuit.timeouts + 1 if verdict == "timed out" else 0
                if member and not _is_widespread(circuit.failing):
                    circuit.failing[member] += 1
                is_general = member is None or verdict == "unreachable" or _is_widespread(circuit.failing)
                opens = is_general and self._tripped(share, circuit)
            if opens:
                circuit.open_until = now + policy.open_for
                self.open_circuits.add(share)
                self._forget_counts(share)

    def _tripped(self, share: str, circuit: _Circuit) -> bool:
        policy, failures = self._policy, sum(failed.get(share, 0) for _, _, failed in self._seconds)
        calls = failures + sum(succeeded.get(share, 0) for _, succeeded, _ in self._seconds)
        too_many = calls >= policy.calls and failures >= calls * policy.failure_rate
        return too_many or circuit.timeouts >= policy.timeouts

    def _start_second(self, now: float) -> None:
        """Drops the counts that have left the window, and the circuits of callers that have gone."""
        self._seconds.append((int(now), defaultdict(int), defaultdict(int)))
        while self._seconds[0][0] <= int(now) - max(self._policy.window, 1):
            self._seconds.popleft()
        for share in [share for share, circuit in self._circuits.items() if circuit.expires < now]:
            del self._circuits[share]
            self.open_circuits.discard(share)

    def _forget_counts(self, share: str) -> None:
        for _, succeeded, failed in self._seconds:
            succeeded.pop(share, None)
            failed.pop(share, None)


def _is_widespread(failing: Counter[str]) -> bool:
    return failing.total() - max(failing.values(), default=0) >= _CONFIRMATIONS


class Breakers:
    """Holds this process's breaker for each tool."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def of(self, tool: Tool) -> Breaker:
        """Returns the tool's breaker."""
        return tool.derived(self._new)

    def is_open(self, tool: Tool) -> bool:
        """Says whether the tool's breaker is open for any caller."""
        return bool(self.of(tool).open_circuits)

    def _new(self, tool: Tool) -> Breaker:
        return Breaker(tool.spec.breaker, self._clock)


def verdict_on(call: Call, error: CallError | asyncio.CancelledError) -> "Verdict | None":
    """Says what an error shows about the back end, or returns None if the error shows nothing."""
    if isinstance(error, CallError):
        return "unreachable" if isinstance(error, Unreachable) else "failed" if error.outage else "ok"
    # A caller who leaves, or time spent in our own queue, says nothing about the back end.
    had_its_time = call.queued_seconds <= call.tool.timeout / 10
    return "timed out" if call.deadline.expired and call.sent and had_its_time else None


def circuit_open(name: str, seconds: float) -> CallError:
    """Returns the error for a call that an open breaker refuses."""
    wait = max(seconds, 1)
    message = f"{name} has been failing, so it is not being called. Try again in {counted(math.ceil(wait), 'second')}."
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
        shares = (_EVERYONE, *call.caller.shares)
        verdict: Verdict | None = None
        call.mark("queue")
        try:
            while (entered := await self._redis.enter(ticket, queue.name, queue.limit, breaker, shares)) is False:
                await polling.wait()
            if polling.waited:
                call.waited(polling.waited)
            if entered is not True:
                self._open.add(breaker)
                raise circuit_open(tool.name, entered)
            verdict = "ok"
            return await proceed(call)
        except (CallError, asyncio.CancelledError) as error:
            verdict = verdict and verdict_on(call, error)
            raise
        finally:
            is_open = self._redis.leave(ticket, queue.name, breaker, shares, verdict, policy)
            # What may open or close the breaker is waited for, so that the caller's next call finds it so anywhere.
            if verdict and (verdict != "ok" or breaker in self._open):
                (self._open.add if await is_open else self._open.discard)(breaker)


def _breaker_of(tool: Tool) -> str:
    return f"{tool.name} {tool.version}"


def _policy_of(tool: Tool) -> JsonObject:
    return tool.spec.breaker.model_dump() | {"confirmations": _CONFIRMATIONS, "idle": _IDLE}
