"""Keeps the search index up to date with the catalogue.

Words are indexed at once. Vectors and example requests need a model, so they are made in the background.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from agentreach.core.clock import MINUTE, Clock
from agentreach.core.errors import StoreError
from agentreach.core.tool import Catalog, Tool
from agentreach.llm import LlmError
from agentreach.routing.embedding.embedders import EmbeddingError
from agentreach.routing.search.examples import ExampleWriter
from agentreach.routing.search.index import Index
from agentreach.routing.search.postings import Floats
from agentreach.routing.search.vectors import Vectors
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

log = logging.getLogger("agentreach")

_RETRY_AFTER = MINUTE


class Job:
    """Background work that depends on a model, and so may fail for a while.

    Only one run is active at a time. After a failure, the job logs the problem once and waits before it can start
    again.

    Args:
        work: Does one run of the work.
        consequence: What a failure means for users. It opens the warning.
        clock: Times the wait after a failure.
    """

    def __init__(self, work: Callable[[], Awaitable[None]], consequence: str, clock: Clock) -> None:
        self.problem: str | None = None
        self._work = work
        self._consequence = consequence
        self._clock = clock
        self._background = Background()
        self._task: asyncio.Task[None] | None = None
        self._resume_at = 0.0

    def start(self) -> None:
        """Starts a run, unless a run is active or the last run failed too recently."""
        if (self._task is None or self._task.done()) and self._clock.now() >= self._resume_at:
            self._task = self._background.spawn(self._run())

    async def wait(self, timeout: float | None = None) -> None:
        """Waits for the active run to end, for at most `timeout` seconds."""
        if self._task:
            await asyncio.wait([self._task], timeout=timeout)

    def failed(self, error: Exception) -> None:
        """Records a failure, logs it if it is new, and delays the next run."""
        problem = f"{self._consequence}, since {error}"
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem, self._resume_at = problem, self._clock.now() + _RETRY_AFTER

    async def close(self) -> None:
        """Cancels the active run."""
        await self._background.close()

    async def _run(self) -> None:
        try:
            await self._work()
        except (EmbeddingError, LlmError, StoreError) as error:
            self.failed(error)
        else:
            self.problem = None


_GRACE_SECONDS = 0.5


class Indexer:
    """Rebuilds the index when the catalogue changes, and runs the jobs that add vectors and example requests."""

    def __init__(self, catalog: Catalog, vectors: Vectors | None, writer: ExampleWriter | None, clock: Clock) -> None:
        self._catalog = catalog
        self._vectors = vectors
        self._writer = writer
        self._index: Index | None = None
        self._building = asyncio.Lock()
        self._embedding = Job(self._embed, "Search is lexical only", clock)
        self._embedded: dict[str, Floats] = {}
        self._writing = Job(self._write, "Some tools have no example requests", clock)
        self._written: dict[Tool, list[str]] = {}
        self._written_for: object = None

    @property
    def problems(self) -> list[str]:
        """A message for each background job whose last run failed."""
        return [job.problem for job in (self._embedding, self._writing) if job.problem]

    async def current(self) -> Index:
        """Returns the index of the current catalogue, and starts any background work that the index still needs."""
        before = self._index
        index = await self._built()
        if self._writer and self._written_for is not index.catalogue:
            self._writing.start()
        if self._vectors and index.vectors is None and index.tools:
            self._embedding.start()
            if before and before.vectors is not None:
                # A few new tools are embedded sooner than a search would notice.
                await self._embedding.wait(_GRACE_SECONDS)
        return index

    async def ready(self) -> None:
        """Waits until the example requests and the vectors are made, or their jobs have failed."""
        for job in (self._writing, self._embedding):
            await self.current()
            await job.wait()

    def lost_vectors(self, index: Index, error: Exception) -> None:
        """Records that the model failed. Search uses words alone until the model answers again."""
        index.vectors = None
        self._embedding.failed(error)

    async def close(self) -> None:
        """Cancels the background jobs."""
        await self._writing.close()
        await self._embedding.close()

    async def _built(self) -> Index:
        async with self._building:
            index, tools = self._index, self._catalog.tools
            if index is None or index.catalogue is not tools or index.written is not self._written:
                index = self._index = await run_in_thread(Index, tools, self._written)
            return index

    async def _embed(self) -> None:
        assert self._vectors
        if await self._vectors.start():
            self._embedded = {}
        while (index := await self._built()).vectors is None and index.tools:
            self._embedded = await self._vectors.of(index.texts(), self._embedded)
            await run_in_thread(index.place, self._embedded)

    async def _write(self) -> None:
        assert self._writer
        while self._written_for is not (tools := self._catalog.tools):
            written, failure = await self._writer.write(tools.values())
            if written != self._written:
                self._written = written
            if failure:
                raise failure
            self._written_for = tools
