"""Turns a call into a stream of events: its progress, and then its outcome.

`session.stream` yields `Progress`, with `done`, `total`, `message` and `frame`, and then the `Outcome`. Over REST, a
request whose `Accept` is `text/event-stream` alone gets `progress` events and then one `outcome`, always under HTTP
200. MCP sends `notifications/progress`.

A reader who falls 8 MiB behind loses the oldest events, and the Outcome has a warning that counts them. MCP drops the
newest notifications instead (over stdio, past 10,000), with no warning. The result is whole either way. Leaving a
stream stops a read; a write runs to its end.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator

from agentreach.base_session import BaseSession
from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.outcome import Outcome, Progress
from agentreach.tasks.outcomes import running_task
from agentreach.text.plurals import counted

BUFFER_BYTES = 8 * 1024 * 1024
_BYTES_PER_EVENT = 200


class _EventBuffer:
    """Holds progress until it is read. A back end cannot be made to wait, so a slow reader loses the oldest events."""

    def __init__(self) -> None:
        self.events: deque[tuple[Progress, int]] = deque()
        self.changed = asyncio.Event()
        self.skipped = self._bytes = 0

    def add(self, progress: Progress) -> None:
        size = len(codec.encode(progress)) + _BYTES_PER_EVENT
        while self.events and self._bytes + size > BUFFER_BYTES:
            self.take()
            self.skipped += 1
        self.events.append((progress, size))
        self._bytes += size
        self.changed.set()

    def take(self) -> Progress:
        progress, size = self.events.popleft()
        self._bytes -= size
        return progress


async def stream(session: BaseSession, call: Call) -> AsyncGenerator[Progress | Outcome]:
    """Runs a call to its end, and yields its progress and then its outcome. Closing the stream counts as leaving."""
    buffer = _EventBuffer()
    call.on_progress, call.patient = buffer.add, True
    work = asyncio.create_task(_to_the_end(session, call))
    work.add_done_callback(lambda _: buffer.changed.set())
    try:
        while buffer.events or not work.done():
            if buffer.events:
                yield buffer.take()
            else:
                buffer.changed.clear()
                await buffer.changed.wait()
        outcome = work.result()
        if buffer.skipped:
            outcome.warnings.append(
                f"The stream was read too slowly, so it skipped {counted(buffer.skipped, 'event', commas=True)}."
            )
        yield outcome
    finally:
        work.cancel()


async def _to_the_end(session: BaseSession, call: Call) -> Outcome:
    outcome = await session.submit(call)
    # A call that was approved on the way has been resumed as a new one, which is not patient.
    return await session.task(task, wait=None) if (task := running_task(outcome)) else outcome
