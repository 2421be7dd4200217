"""What one request may use in all: its call, and every reference, step, page and query that the call leads to.

Get the budget with `call.request_budget()`. It is made on first use, so a small plain call never has one. Then:

- `count` each operation, such as a step, a page or a query;
- `reserve` the bytes that stay in memory for the request;
- `run` whatever computes on a caller's data, and call `checkpoint` in its loops.

Waiting for a back end is not counted, since each tool's `timeout` bounds that.

An agent's requests also share a limit on their bytes in one process. It counts, and can refuse, only a request that
holds over 1 MiB, so the agent's small calls go on. It never refuses a write's result, which cannot be fetched again. In
a plan or a script, that result counts only against the agent's other reads. By itself, a write is not counted at all.

A plan that passes the limit on bytes or operations starts no more steps, stops its running reads, and drops the large
results of its other reads. A write that has begun runs to its end, and `steps` says what ran.

A request that is out of time gets `timeout`, and one that passes any other limit gets `too_large`. Checks on arguments
always get 5 s. A reference in a plan may count as two operations. The values of references may come to 64 MiB in a
call, and 4 MiB in a step. A query also stops when its caller leaves. Each read of a stored result counts against the
agent's `rate` and `session_rate`.
"""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakSet

from agentreach.core import limits
from agentreach.core.errors import CallError

T = TypeVar("T")

InThread = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Calls a function in a thread, and returns its result."""

_ALWAYS_HELD = 65_536
"""So small an answer is never thrown away. It may be all that tells the caller what a write did."""


@dataclass(slots=True)
class _Work:
    """One function that `RequestBudget.run` has handed to a thread."""

    deadline: float = math.inf
    """On `time.monotonic`. It bounds real work, so it does not follow Reach's injectable clock."""
    uncounted: float = 0
    stopped: CallError | None = None


_current: ContextVar[_Work | None] = ContextVar("work", default=None)


_large_requests: "defaultdict[str, WeakSet[RequestBudget]]" = defaultdict(WeakSet)
"""Each agent's running requests that hold much. Memory belongs to the process, so all its engines share this."""
_large_requests_lock = threading.Lock()


class RequestBudget:
    """The operations, bytes and computing time that one request has used.

    Args:
        agent: Names the agent whose requests share a limit on their bytes, until `end` is called.
    """

    def __init__(self, agent: str | None = None) -> None:
        self._agent = agent
        self.exceeded: str | None = None
        """Which limit on operations or bytes the request has passed, as a message. No more calls are made for it."""
        self._lock = threading.Lock()
        self._operations = 0
        self._held: dict[Hashable, int] = {}
        self._bytes = 0
        self._written: dict[Hashable, int] = {}
        """The entries of `_held` that are results of writes."""
        self._seconds = 0.0
        self._running = 0
        self._since = 0.0

    @property
    def held(self) -> int:
        """The bytes that the request keeps in memory."""
        return self._bytes

    def count(self, operations: int = 1) -> None:
        """Counts operations that are about to start, and raises `too_large` if the request has passed a limit."""
        self._operations += operations
        if self._operations > limits.REQUEST_OPERATIONS and not self.exceeded:
            most = limits.REQUEST_OPERATIONS
            self.exceeded = f"One request may have {most:,} calls, references and queries in all. Split it."
        if self.exceeded:
            raise CallError("too_large", self.exceeded)

    def reserve(self, holder: Hashable, size: int, *, is_write: bool = False) -> None:
        """Sets how many bytes one part of the request keeps in memory, and raises `too_large` past the limit.

        Args:
            holder: Names the part, as a step's trace id does. Its new size replaces its earlier one.
            size: The bytes so far, or 0 once they are released.
            is_write: Whether the bytes are a write's result, which only the request's own limit on bytes can refuse.
        """
        with self._lock:
            self._bytes += (growth := size - self._held.pop(holder, 0))
            self._written.pop(holder, None)
            if size:
                self._held[holder] = size
            if size and is_write:
                self._written[holder] = size
            read_bytes = self._bytes - sum(self._written.values())
            if self._bytes > limits.REQUEST_HELD_BYTES and not self.exceeded:
                most = limits.REQUEST_HELD_BYTES
                self.exceeded = f"One request's results and references may come to {most:,} bytes. Ask for less."
        if self._bytes > limits.LARGE_REQUEST_BYTES and not self.exceeded:
            reads_much = read_bytes > limits.LARGE_REQUEST_BYTES
            self._count_against_agent(may_refuse=reads_much and growth > 0 and not is_write)
        is_kept = size <= _ALWAYS_HELD or (is_write and self._bytes <= limits.REQUEST_HELD_BYTES)
        if self.exceeded and not is_kept:
            raise CallError("too_large", self.exceeded)

    def _count_against_agent(self, *, may_refuse: bool) -> None:
        with _large_requests_lock:
            if self._agent is None:
                return
            (requests := _large_requests[self._agent]).add(self)
            if not may_refuse:
                return
            # A request that is past a limit is about to let go of its bytes, so no other is refused on its account.
            if sum(each.held for each in requests if not each.exceeded) > (most := limits.AGENT_HELD_BYTES):
                self.exceeded = (
                    f"One agent's running requests may hold {most:,} bytes of results together. "
                    "Fetch fewer large results at once, and fetch this one again when the others have ended."
                )

    def end(self) -> None:
        """Stops counting the request's bytes against its agent."""
        with _large_requests_lock:
            if self._agent is not None:
                _large_requests[self._agent].discard(self)
            self._agent = None

    async def run(self, in_thread: InThread, seconds: float, work: Callable[[], T]) -> T:
        """Calls a function in a thread, on the request's time. A wait for a free thread is not counted.

        The function is stopped at its next `checkpoint` once the time is up, or once nobody awaits it.

        Args:
            in_thread: Hands the function to a thread.
            seconds: How long the request may compute in all, counting what it has computed already.
            work: The function.
        """
        state = _Work()
        try:
            result: T = await in_thread(lambda: self._timed(state, seconds, work))
        finally:
            state.stopped = CallError("cancelled", "The caller left.")
        return result

    def _timed(self, state: _Work, seconds: float, work: Callable[[], T]) -> T:
        # Functions that overlap slow each other down, so the time that they share is counted once.
        with self._lock:
            if not self._running:
                self._since = time.monotonic()
            self._running += 1
            state.deadline = self._since + seconds - self._seconds
        token = _current.set(state)
        try:
            checkpoint()
            return work()
        finally:
            _current.reset(token)
            with self._lock:
                self._running -= 1
                self._seconds -= state.uncounted
                if not self._running:
                    self._seconds += time.monotonic() - self._since
            # A library that calls back into Reach may have swallowed the error, and gone on to a wrong answer.
            if state.stopped:
                raise state.stopped


@contextmanager
def uncounted() -> Iterator[None]:
    """Stops the request's time, for work that is done once for many requests and whose cost no caller chooses."""
    state, start = _current.get(), time.monotonic()
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)
        if state:
            state.deadline += (seconds := time.monotonic() - start)
            state.uncounted += seconds


def seconds_left() -> float:
    """Returns how long the running function may go on, which is infinite outside `RequestBudget.run`."""
    state = _current.get()
    return math.inf if state is None else 0 if state.stopped else state.deadline - time.monotonic()


def checkpoint() -> None:
    """Raises `timeout` if the running function must stop. Outside `RequestBudget.run` it does nothing."""
    if seconds_left() <= 0:
        raise stop("The request ran too long on its queries and checks. Send less at once, or narrow it with `path`.")


def stop(message: str) -> CallError:
    """Returns a `timeout` error to raise. The running function ends with that error even if it is caught."""
    error, state = CallError("timeout", message), _current.get()
    if state is None:
        return error
    state.stopped = state.stopped or error
    return state.stopped
