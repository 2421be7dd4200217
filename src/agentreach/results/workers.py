"""Threads for work on large results, which give way to the event loop."""

import asyncio
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from agentreach.core.bulk import uncollected

T = TypeVar("T")

BLOCK = 1000
INLINE_BYTES = 16_384
"""Below this, a thread would cost more than the work."""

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
        return await asyncio.get_running_loop().run_in_executor(self._threads, _giving_way()(work), *arguments)

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
