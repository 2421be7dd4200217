"""Spreads a burst of requests over several passes of the event loop, so that it delays no other client's request.

A call takes several passes. If a thousand requests started in one pass, each of those passes would last as long as a
thousand calls' work, and a small call that arrived meanwhile would wait for them all.
"""

import asyncio
from collections.abc import Callable
from contextvars import copy_context

from agentreach.util.fair_queue import FairQueue

_PER_PASS = 32


class BurstQueue:
    """Counts the requests that start, and holds the rest of a burst, which it then starts for each client in turn."""

    def __init__(self) -> None:
        self._started = 0
        self._waiting = FairQueue[Callable[[], None]]()
        # A request that is started later must not inherit the context variables of whichever came before.
        self._context = copy_context()

    def admits(self) -> bool:
        """Says whether a request may start now. Otherwise it must be given to `defer`."""
        self._started += 1
        # The count is reset only once it is high, so that a quiet server pays for no callback.
        if self._started == _PER_PASS:
            self._call_next_pass()
        return self._started <= 3 * _PER_PASS

    def defer(self, client: str, start: Callable[[], None]) -> None:
        """Queues the function that starts a client's request."""
        self._waiting.add((client,), start)

    def _call_next_pass(self) -> None:
        asyncio.get_running_loop().call_soon(self._start_some, context=self._context)

    def _start_some(self) -> None:
        for _ in range(_PER_PASS):
            if not (start := self._waiting.pop()):
                self._started = 0
                return
            start()
        self._started = 3 * _PER_PASS
        self._call_next_pass()
