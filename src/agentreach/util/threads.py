"""Runs work in threads, so that the event loop stays free for other calls.

`run_in_thread` is the way to leave the event loop. The rest of this module helps with work on large values.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from agentreach.core.call import Call
from agentreach.core.caller import current_caller
from agentreach.util.fair_queue import FairThreads, fulfil
from agentreach.util.interpreter import yielding_to_loop

T = TypeVar("T")
Pool = Executor | FairThreads

INLINE_BYTES = 16_384
"""A smaller value is handled on the event loop, since a thread would cost more than the work."""
BLOCK = 1000
"""How many items of a long list are passed to a C function at once."""

_THREADS_PER_AGENT = 8
_RESULT_THREADS_PER_AGENT = 3
_HEAVY_THREADS_PER_AGENT = 2
"""Heavy work holds the GIL, so more threads would only take turns away from the event loop."""
_callers_threads = WeakKeyDictionary[asyncio.AbstractEventLoop, dict[bool, FairThreads]]()
"""Each event loop's pools for callers' work, by whether the work is heavy."""


async def run_in_thread(work: Callable[..., T], *arguments: Any, threads: Pool | None = None, heavy: bool = False) -> T:
    """Calls a function in a thread, with the caller's context variables, and returns its result.

    Callers' work runs in pools that serve the callers in turn. The event loop's default pool is thus kept for Reach's
    own work, such as a reload.

    Args:
        work: The function to call.
        *arguments: The function's positional arguments.
        threads: The pool to use instead of the usual pool.
        heavy: Whether the function computes on a large value. In a server, the interpreter then switches threads more
            often and collects no garbage. Both affect the whole process, so never use this for work that waits.
    """
    context = copy_context()
    job = partial(context.run, _heavily, work, *arguments) if heavy else partial(context.run, work, *arguments)
    loop = asyncio.get_running_loop()
    if threads is None and current_caller.get():
        threads = (_callers_threads.get(loop) or _callers_threads.setdefault(loop, _new_pools()))[heavy]
    result: T = await (threads.run(job) if isinstance(threads, FairThreads) else loop.run_in_executor(threads, job))
    return result


def hand_over(
    loop: asyncio.AbstractEventLoop, threads: Executor, work: Callable[..., T], *arguments: Any
) -> asyncio.Future[T]:
    """Starts work that nobody will cancel in a thread, at less than half the cost of `run_in_executor`."""
    threads.submit(fulfil, future := loop.create_future(), partial(work, *arguments))
    return future


def _heavily(work: Callable[..., T], *arguments: Any) -> T:
    with yielding_to_loop():
        return work(*arguments)


def _new_pools() -> dict[bool, FairThreads]:
    return {
        False: FairThreads(_THREADS_PER_AGENT, "reach-calls"),
        True: FairThreads(_HEAVY_THREADS_PER_AGENT, "reach-heavy"),
    }


async def run_outside_deadline(call: Call, work: Callable[..., T], *arguments: Any) -> T:
    """Runs heavy work on an answer that has already arrived, with the call's deadline paused.

    The time that this work takes must not count against the back end, or make the outcome of a write unknown.
    """
    call.deadline.pause()
    try:
        return await run_in_thread(work, *arguments, heavy=True)
    finally:
        call.deadline.restart()


class Workers:
    """A small pool for heavy work on results, which serves the callers in turn."""

    def __init__(self) -> None:
        self._threads = FairThreads(_RESULT_THREADS_PER_AGENT, "reach-results")

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls a function in the pool, and returns its result."""
        return await run_in_thread(work, *arguments, threads=self._threads, heavy=True)

    async def close(self) -> None:
        """Cancels the work that is queued, and waits for the work that has started."""
        await run_in_thread(lambda: self._threads.shutdown(cancel_futures=True))


def blocks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Splits a long list into parts, because no other thread can run during one call into C."""
    return (values[at : at + BLOCK] for at in range(0, len(values), BLOCK))


def tally(values: Sequence[T]) -> Counter[T]:
    """Counts how often each value occurs, and lets other threads run between the blocks."""
    counts: Counter[T] = Counter()
    for block in blocks(values):
        counts.update(block)
    return counts
