"""Keeps the index level with the catalogue: words at once, and what needs a model in the background."""

import asyncio

from agentreach.core.clock import Clock
from agentreach.core.tool import Catalog, Tool
from agentreach.routing.search.examples import ExampleWriter
from agentreach.routing.search.index import Index
from agentreach.routing.search.job import Job
from agentreach.routing.search.postings import Floats
from agentreach.routing.search.vectors import Vectors

_GRACE_SECONDS = 0.5


class Indexer:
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
        return [job.problem for job in (self._embedding, self._writing) if job.problem]

    async def current(self) -> Index:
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
        for job in (self._writing, self._embedding):
            await self.current()
            await job.wait()

    def lost_vectors(self, index: Index, error: Exception) -> None:
        """Search goes on without them, until the model has answered again."""
        index.vectors = None
        self._embedding.failed(error)

    async def close(self) -> None:
        await self._writing.close()
        await self._embedding.close()

    async def _built(self) -> Index:
        async with self._building:
            index, tools = self._index, self._catalog.tools
            if index is None or index.catalogue is not tools or index.written is not self._written:
                index = self._index = await asyncio.to_thread(Index, tools, self._written)
            return index

    async def _embed(self) -> None:
        assert self._vectors
        if await self._vectors.start():
            self._embedded = {}
        while (index := await self._built()).vectors is None and index.tools:
            self._embedded = await self._vectors.of(index.texts(), self._embedded)
            await asyncio.to_thread(index.place, self._embedded)

    async def _write(self) -> None:
        assert self._writer
        while self._written_for is not (tools := self._catalog.tools):
            written, failure = await self._writer.write(tools.values())
            if written != self._written:
                self._written = written
            if failure:
                raise failure
            self._written_for = tools
