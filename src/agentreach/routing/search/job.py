"""Background work that depends on a model, and so may fail for a while."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from agentreach.core.background import Background
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.errors import StoreError
from agentreach.llm import LlmError
from agentreach.routing.embedding.embedder import EmbeddingError

log = logging.getLogger("agentreach")

_RETRY_AFTER = MINUTE


class Job:
    """Runs once at a time. After a failure it says so once, and rests before it can start again."""

    def __init__(self, work: Callable[[], Awaitable[None]], consequence: str, clock: Clock) -> None:
        self.problem: str | None = None
        self._work = work
        self._consequence = consequence
        self._clock = clock
        self._background = Background()
        self._task: asyncio.Task[None] | None = None
        self._resume_at = 0.0

    def start(self) -> None:
        if (self._task is None or self._task.done()) and self._clock.now() >= self._resume_at:
            self._task = self._background.spawn(self._run())

    async def wait(self, timeout: float | None = None) -> None:
        if self._task:
            await asyncio.wait([self._task], timeout=timeout)

    def failed(self, error: Exception) -> None:
        problem = f"{self._consequence}, since {error}"
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem, self._resume_at = problem, self._clock.now() + _RETRY_AFTER

    async def close(self) -> None:
        await self._background.close()

    async def _run(self) -> None:
        try:
            await self._work()
        except (EmbeddingError, LlmError, StoreError) as error:
            self.failed(error)
        else:
            self.problem = None
