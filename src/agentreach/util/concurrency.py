"""Helpers for work on the event loop: background tasks, yielding to other calls, and polling another process."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from agentreach.core.call import Call
from agentreach.core.clock import Clock
from agentreach.core.errors import CallError

T = TypeVar("T")

was_cut_off: ContextVar[Callable[[], bool]] = ContextVar("was_cut_off", default=bool)
"""Says whether the request that is being served lost its connection, which is not the same as being cancelled."""

log = logging.getLogger("agentreach")


class Background:
    """Holds tasks that outlive the call that started them, and cancels them when their owner closes."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a task and keeps it alive until it ends. If the task fails, the error is logged."""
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
        """Waits until every task has ended, including tasks that start in the meantime."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        """Cancels every task, and waits until all have ended."""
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


_SHORTEST = 0.002
_LONGEST = 0.05


class Polling:
    """Paces repeated checks on another process.

    The waits are in real time, since the other process does not follow this one's injected clock.
    """

    def __init__(self) -> None:
        self.waited = 0.0

    async def wait(self) -> None:
        """Sleeps for half of the time waited so far, so that short waits end promptly and long waits cost little."""
        step = min(max(self.waited / 2, _SHORTEST), _LONGEST)
        await asyncio.sleep(step)
        self.waited += step


class BoundedPoll(Polling):
    """Polls for another call, which may be in another process, for as long as that call can take."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._limit = call.tool.timeout + 1

    async def wait(self) -> None:
        """Sleeps until the next check, or raises a `conflict` error once the tool's timeout has passed."""
        if self.waited >= self._limit:
            raise CallError("conflict", "The same call is still running. Ask again later.", executed="unknown")
        await super().wait()
