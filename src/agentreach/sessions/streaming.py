"""A call as a series of events: its progress, then its Outcome."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.outcome import Outcome, Progress
from agentreach.sessions.following import running_task

if TYPE_CHECKING:
    from agentreach.sessions.session import Session

BACKLOG_BYTES = 8 * 1024 * 1024
_BYTES_PER_EVENT = 200


class _Backlog:
    """A back end cannot be made to wait for a reader, so a reader who falls too far behind loses the oldest."""

    def __init__(self) -> None:
        self.events: deque[tuple[Progress, int]] = deque()
        self.stirred = asyncio.Event()
        self.skipped = self._bytes = 0

    def add(self, progress: Progress) -> None:
        size = len(codec.encode(progress)) + _BYTES_PER_EVENT
        while self.events and self._bytes + size > BACKLOG_BYTES:
            self.take()
            self.skipped += 1
        self.events.append((progress, size))
        self._bytes += size
        self.stirred.set()

    def take(self) -> Progress:
        progress, size = self.events.popleft()
        self._bytes -= size
        return progress


async def stream(session: "Session", call: Call) -> AsyncGenerator[Progress | Outcome]:
    backlog = _Backlog()
    call.on_progress, call.patient = backlog.add, True
    work = asyncio.create_task(_to_the_end(session, call))
    work.add_done_callback(lambda _: backlog.stirred.set())
    try:
        while backlog.events or not work.done():
            if backlog.events:
                yield backlog.take()
            else:
                backlog.stirred.clear()
                await backlog.stirred.wait()
        outcome = work.result()
        if backlog.skipped:
            outcome.warnings.append(f"The stream was read too slowly, so it skipped {backlog.skipped:,} events.")
        yield outcome
    finally:
        work.cancel()


async def _to_the_end(session: "Session", call: Call) -> Outcome:
    outcome = await session.submit(call)
    # A call that was approved on the way has been resumed as a new one, which is not patient.
    return await session.task(task, wait=None) if (task := running_task(outcome)) else outcome
