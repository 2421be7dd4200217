"""Tasks that outlive the call that started them, and end with their owner."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from agentreach.core.clock import Clock

T = TypeVar("T")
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
