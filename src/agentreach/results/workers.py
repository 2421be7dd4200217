"""Threads for work on large results, which give way to the event loop."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from agentreach.core.aside import aside

T = TypeVar("T")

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
        return await aside(work, *arguments, threads=self._threads)

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
