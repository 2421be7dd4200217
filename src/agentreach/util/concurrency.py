"""Work on a large value, in a thread that gives way to the event loop.

Tasks that outlive the call that started them, and end with their owner.

Under load, calls go through each stretch of the pipeline together.

A processor can predict its way through about 3,000 bytecodes, and runs more at half the speed. A whole call is twice as
long. So when calls are many, each lets the others catch up, and the stretch that they share stays learned.

Threads for work on large results, which give way to the event loop.

Waiting on another process, which lives in real time whatever this one's clock says.
"""

import asyncio
import logging
import sys
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from types import coroutine
from typing import Any, TypeVar

from agentreach.core.call import Call
from agentreach.core.clock import Clock
from agentreach.core.errors import CallError
from agentreach.util.large_json import uncollected

T = TypeVar("T")

# A thread that wants the GIL waits this long before the holder must let go. One small call takes it several times,
# so at Python's usual 5 ms it would crawl behind a busy worker.
_SWITCH_SECONDS = 0.00005

_lock = threading.Lock()
_usual_intervals: list[float] = []


@contextmanager
def _giving_way() -> Iterator[None]:
    with _lock:
        _usual_intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with uncollected():
            yield
    finally:
        with _lock:
            sys.setswitchinterval(_usual_intervals.pop())


async def run_in_thread(work: Callable[..., T], *arguments: Any, threads: Executor | None = None) -> T:
    return await asyncio.get_running_loop().run_in_executor(threads, _giving_way()(work), *arguments)


async def aside_for(call: Call, work: Callable[..., T], *arguments: Any) -> T:
    """For an answer that is in hand. The time that it takes must not fail the back end, or put a write in doubt."""
    call.deadline.pause()
    try:
        return await run_in_thread(work, *arguments)
    finally:
        call.deadline.restart()


log = logging.getLogger("agentreach")


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def every(self, seconds: float, clock: Clock, work: Callable[[], Awaitable[object]]) -> None:
        """Repeats `work` until closed. A failure is logged, and the next round still runs."""

        async def repeat() -> None:
            while True:
                await clock.sleep(seconds)
                await asyncio.wait([self.spawn(_awaited(work))])

        self.spawn(repeat())

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed: %s", error, exc_info=error)


async def _awaited(work: Callable[[], Awaitable[object]]) -> None:
    await work()


@coroutine
def others() -> Generator[None, None, None]:
    """`asyncio.sleep(0)`, in one frame instead of two."""
    yield


BLOCK = 1000
INLINE_BYTES = 16_384
"""Below this, a thread would cost more than the work."""


def blocks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """No other thread runs during one call into C, so a long list goes in by parts."""
    return (values[at : at + BLOCK] for at in range(0, len(values), BLOCK))


def tally(values: Sequence[T]) -> Counter[T]:
    counts: Counter[T] = Counter()
    for block in blocks(values):
        counts.update(block)
    return counts


class Workers:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(3, "reach-results")

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await run_in_thread(work, *arguments, threads=self._threads)

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)


_SHORTEST = 0.002
_LONGEST = 0.05


class Polling:
    def __init__(self) -> None:
        self.waited = 0.0

    async def wait(self) -> None:
        """Each is half the time waited so far, so that short waits end promptly and long ones cost little."""
        step = min(max(self.waited / 2, _SHORTEST), _LONGEST)
        await asyncio.sleep(step)
        self.waited += step


class BoundedPoll(Polling):
    """Waiting for another call, which may be in another process, for as long as that call can take."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._limit = call.tool.timeout + 1

    async def wait(self) -> None:
        if self.waited >= self._limit:
            raise CallError("conflict", "The same call is still running. Ask again later.", executed="unknown")
        await super().wait()
