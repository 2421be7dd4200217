"""Work on a large value, in a thread that gives way to the event loop."""

import asyncio
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, TypeVar

from agentreach.core.bulk import uncollected
from agentreach.core.call import Call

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


async def aside(work: Callable[..., T], *arguments: Any, threads: Executor | None = None) -> T:
    return await asyncio.get_running_loop().run_in_executor(threads, _giving_way()(work), *arguments)


async def aside_for(call: Call, work: Callable[..., T], *arguments: Any) -> T:
    """For an answer that is in hand. The time that it takes must not fail the back end, or put a write in doubt."""
    call.deadline.pause()
    try:
        return await aside(work, *arguments)
    finally:
        call.deadline.restart()
