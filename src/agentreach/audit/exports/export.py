"""What every export does. The cursor moves only after the engine has a batch, so a batch may be sent twice."""

import asyncio
from abc import abstractmethod

from agentreach.audit.flat import flat
from agentreach.audit.follower import Follower
from agentreach.audit.posting import Poster, Reply, basic_auth
from agentreach.config.observability import Engine
from agentreach.core.codec import JsonObject
from agentreach.storage.audit import AuditTable
from agentreach.storage.store import Store

CURSOR_PREFIX = "export:"

_ROWS = 500
# What a proxy such as nginx lets through by default. Only a record that is larger by itself exceeds it.
_REQUEST_BYTES = 1_000_000
_TIMEOUT_SECONDS = 60


class Export(Follower):
    pause = 1.0

    def __init__(self, store: Store, destination: str, engine: Engine) -> None:
        super().__init__(store, CURSOR_PREFIX + destination, Poster(engine, _TIMEOUT_SECONDS))
        self.headers = basic_auth(engine)
        self._url = engine.url.rstrip("/")
        self._table = AuditTable(store)
        self._prepared = False

    @abstractmethod
    async def prepare(self) -> None:
        """Makes the table or index, if it is missing."""

    @abstractmethod
    def line(self, row: JsonObject) -> bytes: ...

    @abstractmethod
    async def insert(self, lines: bytes) -> None:
        """Raises Undelivered unless every row is stored. A row that is there already must not count twice."""

    async def request(self, method: str, path: str, body: bytes = b"", type: str = "application/json") -> Reply:
        return await self._poster.send(method, self._url + path, body, self.headers | {"Content-Type": type})

    async def step(self) -> bool:
        if not (batch := await self.cursor.next(_ROWS)):
            return False
        # After a failure it is prepared again, in case the engine came back empty.
        prepared, self._prepared = self._prepared, False
        if not prepared:
            await self.prepare()
        for body in await asyncio.to_thread(self._bodies, await self._table.records(batch)):
            await self.insert(body)
        self._prepared = True
        await self.cursor.advance(batch)
        return batch.after.seq - batch.before.seq >= _ROWS

    async def backlog(self) -> int:
        return await self.cursor.behind()

    def _bodies(self, records: list[JsonObject]) -> list[bytes]:
        bodies: list[bytearray] = []
        for line in map(self.line, map(flat, records)):
            if not bodies or len(bodies[-1]) + len(line) > _REQUEST_BYTES:
                bodies.append(bytearray())
            bodies[-1] += line
        return list(map(bytes, bodies))
