"""Starts blocking functions in turn, for as long as they compute rather than wait.

The functions of one request take turns. So do an agent's separate calls of a function that has returned a large result.

A running function cannot be stopped, and its result is counted only when it returns. Twenty that start together can
therefore build twenty large results before the request's budget sees one, and share the GIL twenty to one with the
event loop. Functions that wait, as for a database, still overlap, and start about a millisecond apart. Only Linux shows
whether another thread computes, so elsewhere every function is taken to be waiting.
"""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, ref

from agentreach.core.call import Call
from agentreach.core.request_budget import RequestBudget
from agentreach.util.large_json import looks_large

_TICK_SECONDS = 0.001
_LONGEST_TURN = 0.5
"""A function that computes for longer may have released the GIL, and then gains by running beside the next."""


class Turn:
    """One function's time at the front, which lasts while its thread computes and while a large result is handled."""

    def __init__(self, call: Call) -> None:
        # The task of an outermost call may be the host's own, which goes on after the call.
        self._task = ref(asyncio.current_task()) if call.parent else lambda: None
        self._thread: tuple[int, int] | None = None
        """The id and the CPU clock of the function's thread, once the function has started."""
        self._started_at = 0.0
        self._has_large_result = False
        self._ended = asyncio.Event()

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls the function in this thread."""
        if sys.platform == "linux":
            self._started_at = time.thread_time()
            self._thread = threading.get_native_id(), time.pthread_getcpuclockid(threading.get_ident())
        result = function(*arguments)
        self._has_large_result = looks_large(result)
        return result

    def end(self) -> None:
        """Notes that nobody waits for the function any more."""
        self._ended.set()

    async def wait(self) -> None:
        """Waits until the function is waiting, or has ended and its call has dealt with any large result."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_TURN):
                while not self._ended.is_set() and await self._computes():
                    pass
                if self._has_large_result and (task := self._task()) and task is not asyncio.current_task():
                    await asyncio.wait([task])

    async def _computes(self) -> bool:
        """Watches the function for one tick, and says whether it used a core or was about to."""
        before = self._cpu_seconds()
        with suppress(TimeoutError):
            async with asyncio.timeout(_TICK_SECONDS):
                await self._ended.wait()
                return False
        if not self._thread:
            return sys.platform == "linux"
        return self._cpu_seconds() - before > _TICK_SECONDS / 2 or _is_runnable(self._thread[0])

    def _cpu_seconds(self) -> float:
        with suppress(OSError):
            return time.clock_gettime(self._thread[1]) - self._started_at if self._thread else 0
        return 0


def _is_runnable(thread: int) -> bool:
    """Says whether a thread lacks only a core or the GIL. Reading the file releases the GIL, which wakes the thread."""
    with suppress(OSError):
        return Path(f"/proc/self/task/{thread}/stat").read_bytes().rpartition(b") ")[2].startswith(b"R")
    return False


class Turns:
    """The line in which functions wait to start."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.latest: Turn | None = None


_turns = WeakKeyDictionary[RequestBudget, Turns]()


async def take_turn(call: Call, turns: Turns | None = None) -> Turn:
    """Waits until the call's function may start, with its deadline paused. The turn must then be ended.

    Args:
        call: The call whose function is about to start.
        turns: The line to wait in, if it is not that of the call's request.

    Raises:
        CallError: The request has passed a limit in the meantime.
    """
    budget = call.request_budget()
    turns = turns or _turns.get(budget) or _turns.setdefault(budget, Turns())
    if turns.latest:
        call.deadline.pause()
        try:
            async with turns.lock:
                budget.count(0)
                await turns.latest.wait()
                budget.count(0)
                turns.latest = Turn(call)
        finally:
            call.deadline.restart()
    else:
        turns.latest = Turn(call)
    return turns.latest
