"""A queue that serves callers in turn, and a thread pool that is built on it.

In one process, an agent may use 3 of the 12 threads for queries, as many for decoding large values, 4 of the 16 that
read a SQLite store, and 8 of the 32 for other work on calls. Past that, its work waits its turn.

Through REST and MCP, 1,000 calls may wait for one back end, and then the busiest caller's newest call gets
`rate_limited`. So does an HTTP request over 64 KiB once its agent has 128 MiB in hand, or all agents have 256 MiB. An
agent may have 1,000 MCP calls paused at a question, and a further question is dismissed. It may have 10,000 clients
listening for changes.

Each level beneath an agent may use one thread fewer than the level above. Reloads and health checks have threads of
their own. A running call keeps its back-end slot. So once a second agent has used a back end, each agent leaves a tenth
of its slots to the others, rounded down. Between processes, slots go in order of arrival. Breakers open by caller too.
"""

import asyncio
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import attrgetter
from typing import Any, Generic, TypeVar

from agentreach.core.caller import current_caller

T = TypeVar("T")

MayStart = Callable[[str, int], bool]
"""Says whether a share, at a depth that is 0 for an agent, may start more work."""


class _Branch:
    """The items under one share. Its children are smaller shares, or the items themselves."""

    __slots__ = ("children", "served", "size")

    def __init__(self) -> None:
        self.children: OrderedDict[Any, _Branch | None] = OrderedDict()
        self.served: Hashable = None
        self.size = 0

    def add(self, shares: tuple[str, ...], item: Hashable) -> None:
        branch = self
        for share in shares:
            child = branch.children[share] = branch.children.get(share) or _Branch()
            child.size += 1
            branch = child
        branch.children[item] = None

    def remove(self, shares: tuple[str, ...], item: Hashable) -> None:
        branch = self
        for share in shares:
            child = branch.children[share]
            assert child
            child.size -= 1
            if not child.size:
                del branch.children[share]
                return
            branch = child
        del branch.children[item]


class FairQueue(Generic[T]):
    """Serves agents in turn, then each agent's tenants and sessions in turn, and a session's items as they came.

    An item's place is given by `Caller.shares`, which may have any number of levels.
    """

    def __init__(self) -> None:
        self._shares = OrderedDict[T, tuple[str, ...]]()
        self._root: _Branch | None = None
        """The tree of shares, which is built only while several callers wait. One caller's items are a plain queue."""
        self._only: tuple[str, ...] = ()
        """The caller whose items wait, while there is no tree."""
        self._served: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self._shares)

    def __contains__(self, item: T) -> bool:
        return item in self._shares

    def add(self, shares: tuple[str, ...], item: T) -> None:
        """Puts an item behind the other items of its caller."""
        if not self._shares:
            self._root, self._only = None, shares
        elif self._root or shares != self._only:
            self._root = self._root or self._build_tree()
            self._root.add(shares, item)
        self._shares[item] = shares

    def remove(self, item: T) -> None:
        """Takes a waiting item out of the queue."""
        shares = self._shares.pop(item)
        if self._root:
            self._root.remove(shares, item)

    def pop(self, may_start: MayStart | None = None) -> T | None:
        """Takes out the item whose turn it is, and passes over the shares that `may_start` rejects."""
        if self._root:
            if (item := self._next(self._root, 0, may_start)) is not None:
                self._served = self._shares.pop(item)
                self._root.remove(self._served, item)
            return item
        if not self._shares or (may_start and not all(map(may_start, self._only, count()))):
            return None
        item, self._served = self._shares.popitem(last=False)
        return item

    def last(self) -> T:
        """Returns the item that would be served last, which is the newest item of the largest share."""
        if not (branch := self._root):
            return next(reversed(self._shares))
        while child := branch.children[key := next(reversed(branch.children))]:
            # A flood of sessions with one item each needs no search, which would be repeated for each refusal.
            rivals = () if branch.size == len(branch.children) else reversed(branch.children.values())
            branch = max(filter(None, rivals), key=attrgetter("size"), default=child)
        item: T = key
        return item

    def _build_tree(self) -> _Branch:
        root = _Branch()
        for item in self._shares:
            root.add(self._only, item)
        branch: _Branch | None = root
        for share in self._served:
            if branch:
                branch.served, branch = share, branch.children.get(share)
        return root

    def _next(self, branch: _Branch, depth: int, may_start: MayStart | None) -> T | None:
        # The share that was served last moves back only now, so that whoever has arrived since then goes first.
        if branch.served in branch.children:
            branch.children.move_to_end(branch.served)
        for key, child in branch.children.items():
            if child is None:
                first: T = key
                return first
            if may_start and not may_start(key, depth):
                continue
            if (item := self._next(child, depth + 1, may_start)) is not None:
                branch.served = key
                return item
        return None


@dataclass(slots=True, eq=False)
class _Job:
    shares: tuple[str, ...]
    work: Callable[[], Any]
    future: asyncio.Future[Any]


class FairThreads:
    """A thread pool that serves callers in turn, by the `current_caller` of whoever gives it the work.

    A running function cannot be interrupted, so turns alone would not be enough. One agent may use only some of the
    threads, and each level beneath the agent one fewer, which leaves threads free for the others.

    Args:
        per_agent: The most threads that one agent may use at once. The pool has four times as many.
        name: The start of the threads' names.
    """

    def __init__(self, per_agent: int, name: str) -> None:
        self._per_agent = per_agent
        self._free = 4 * per_agent
        self._threads = ThreadPoolExecutor(self._free, name)
        self._lock = threading.Lock()
        self._queue = FairQueue[_Job]()
        self._running = Counter[str]()
        self._closed = False

    async def run(self, work: Callable[[], T]) -> T:
        """Calls a function in the current caller's turn. If the wait is cancelled before then, it is never called."""
        shares = caller.shares if (caller := current_caller.get()) else ("",)
        job = _Job(shares, work, asyncio.get_running_loop().create_future())
        with self._lock:
            if self._closed:
                raise RuntimeError("The thread pool is closed.")
            self._queue.add(shares, job)
            if startable := self._start_next():
                self._threads.submit(self._serve, [startable])
        try:
            result: T = await job.future
        except asyncio.CancelledError:
            with self._lock:
                if job in self._queue:
                    self._queue.remove(job)
            raise
        finally:
            # A failure's traceback holds this frame, and the future holds the failure.
            del job, startable
        return result

    def shutdown(self, *, cancel_futures: bool = False) -> None:
        """Refuses new work, and blocks until the threads have ended. With `cancel_futures`, queued work is dropped."""
        with self._lock:
            self._closed = True
            while cancel_futures and (job := self._queue.pop()):
                job.future.get_loop().call_soon_threadsafe(job.future.cancel)
        self._threads.shutdown()

    def _may_start(self, share: str, depth: int) -> bool:
        return self._running[share] < max(self._per_agent - depth, 1)

    def _start_next(self) -> _Job | None:
        """Takes the next job that may start. A job that arrives or ends can let no more than one job start."""
        if job := self._queue.pop(self._may_start) if self._free else None:
            self._free -= 1
            for share in job.shares:
                self._running[share] += 1
        return job

    def _serve(self, first: list[_Job]) -> None:
        """Runs jobs until none may start. The first comes in a list, or the executor would keep it and its result."""
        job: _Job | None = first.pop()
        while job:
            fulfil(job.future, job.work)
            with self._lock:
                self._free += 1
                for share in job.shares:
                    if still_running := self._running.pop(share) - 1:
                        self._running[share] = still_running
                job = self._start_next()


def fulfil(future: asyncio.Future[T], work: Callable[[], T]) -> None:
    """Calls a function in this thread, and passes its result or failure to a future of an event loop in another."""
    try:
        setting = partial(future.set_result, work())
    except BaseException as error:
        setting = partial(future.set_exception, error)
    # The loop may have closed while the function ran.
    with suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(_unless_cancelled, future, setting)
    del future, setting


def _unless_cancelled(future: asyncio.Future[Any], setting: Callable[[], None]) -> None:
    if not future.cancelled():
        setting()
