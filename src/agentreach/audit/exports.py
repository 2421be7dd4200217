"""Exports the audit to ClickHouse, Elasticsearch and OpenSearch.

An export's cursor moves only after the destination has stored a batch. A batch may therefore be sent twice, and each
destination removes the duplicates.

One process at a time sends finished records, about a second after their calls, from a cursor in the store. The cursor
moves only when the engine has taken them. In an outage, calls go on, the log gives the cause, and `reach_backlog`
grows. A record that the engine refuses holds the export up until the cause is fixed.

The table or index has the columns of the CSV. A new `table` or `index` name is filled from the oldest record on. After
a lost answer, records are sent again. In an index, the document's id is the trace id, so it is replaced. `index` may
also name a data stream, whose documents get `@timestamp`, and whose repeats are skipped. ClickHouse merges repeats in
its own time, so count with `FINAL`; an absent value is `''` or 0 there.
"""

from abc import abstractmethod

import msgspec
from msgspec import Struct

from agentreach.audit.follower import Follower, Poster, Reply, Undelivered, basic_auth
from agentreach.audit.reader import COLUMNS, DOCUMENTS, NUMBERS, SENTENCES, flat
from agentreach.config.observability import AuditSettings, ClickHouseSettings, ElasticsearchSettings, Engine
from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.storage.audit import AuditTable
from agentreach.storage.store import Store
from agentreach.util.threads import run_in_thread

CURSOR_PREFIX = "export:"

_ROWS = 500
# This is the request size that a proxy such as nginx allows by default. Only a single larger record exceeds it.
_REQUEST_BYTES = 1_000_000
_TIMEOUT_SECONDS = 60


class Export(Follower):
    """The base class of exports. It reads the audit in batches, and a subclass formats and inserts them."""

    pause = 1.0

    def __init__(self, store: Store, destination: str, engine: Engine) -> None:
        super().__init__(store, CURSOR_PREFIX + destination, Poster(engine, _TIMEOUT_SECONDS))
        self.headers = basic_auth(engine)
        self._url = engine.url.rstrip("/")
        self._table = AuditTable(store)
        self._prepared = False

    @abstractmethod
    async def prepare(self) -> None:
        """Creates the table or index, if it is missing."""

    @abstractmethod
    def line(self, row: JsonObject) -> bytes:
        """Returns one row in the destination's bulk format."""

    @abstractmethod
    async def insert(self, lines: bytes) -> None:
        """Stores rows, or raises `Undelivered` if any is not stored. A row that is sent again must not count twice."""

    async def request(self, method: str, path: str, body: bytes = b"", type: str = "application/json") -> Reply:
        """Sends an authenticated request to a path on the destination."""
        return await self._poster.send(method, self._url + path, body, self.headers | {"Content-Type": type})

    async def step(self) -> bool:
        if not (batch := await self.cursor.next(_ROWS)):
            return False
        # After a failure the table is prepared again, in case the destination came back empty.
        prepared, self._prepared = self._prepared, False
        if not prepared:
            await self.prepare()
        for body in await run_in_thread(self._bodies, await self._table.records(batch)):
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


_CLICKHOUSE_TYPES = {
    "started": "DateTime64(6, 'UTC')",
    **dict.fromkeys(NUMBERS, "UInt64"),
    **dict.fromkeys(("agent", "tool", "status", "code", "door", "route"), "LowCardinality(String)"),
}


class ClickHouse(Export):
    """Exports to a ClickHouse table, whose ReplacingMergeTree engine merges a row that was sent twice."""

    def __init__(self, store: Store, settings: ClickHouseSettings) -> None:
        super().__init__(store, f"clickhouse:{settings.table}", settings)
        self._name = settings.table

    async def prepare(self) -> None:
        # Check before creating, so that a user who may only insert can fill a table that someone else created.
        if (await self._query(f"EXISTS TABLE {self._name}")).strip() != b"1":
            columns = ", ".join(f"{column} {_CLICKHOUSE_TYPES.get(column, 'String')}" for column in COLUMNS)
            await self._query(
                f"CREATE TABLE IF NOT EXISTS {self._name} ({columns}) "
                "ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(started) ORDER BY (started, trace_id)"
            )

    def line(self, row: JsonObject) -> bytes:
        started = row["started"].removesuffix("+00:00").replace("T", " ")
        return codec.encode(row | {"started": started}) + b"\n"

    async def insert(self, lines: bytes) -> None:
        await self._query(f"INSERT INTO {self._name} FORMAT JSONEachRow", lines)

    async def _query(self, sql: str, data: bytes = b"") -> bytes:
        # Without the wait, a failure late in the query would come after a status of 200.
        path = "/?wait_end_of_query=1"
        return (await self.request("POST", path, f"{sql}\n".encode() + data, "text/plain")).accepted()


_CONFLICT = "version_conflict_engine_exception"
_KEYWORD = {"type": "keyword", "ignore_above": 1024}
_ELASTICSEARCH_TYPES = {
    "started": "date",
    **dict.fromkeys(NUMBERS, "long"),
    **dict.fromkeys((*SENTENCES, *DOCUMENTS), "text"),
}


class _Bulk(Struct):
    errors: bool
    items: list[dict[str, JsonObject]] = []


class Elasticsearch(Export):
    """Exports to an Elasticsearch or OpenSearch index or data stream. A document's id is its trace id."""

    def __init__(self, store: Store, kind: str, settings: ElasticsearchSettings) -> None:
        super().__init__(store, f"{kind}:{settings.index}", settings)
        self._path = f"/{settings.index}"
        self._is_stream = False
        if settings.api_key:
            self.headers = {"Authorization": f"ApiKey {settings.api_key}"}

    async def step(self) -> bool:
        was_stream = self._is_stream
        try:
            return await super().step()
        except Undelivered:
            if self._is_stream == was_stream:
                raise
        # Asking whether a name is a data stream needs a further privilege, so the first refusal tells instead.
        return await super().step()

    async def prepare(self) -> None:
        if (await self.request("HEAD", self._path)).status == 404:
            fields = {
                column: {"type": _ELASTICSEARCH_TYPES[column]} if column in _ELASTICSEARCH_TYPES else _KEYWORD
                for column in COLUMNS
            }
            reply = await self.request("PUT", self._path, codec.encode({"mappings": {"properties": fields}}))
            # A template may reserve the name for a data stream, which the first document then creates.
            if b"data streams only" in reply.body:
                self._is_stream = True
            else:
                reply.accepted()

    def line(self, row: JsonObject) -> bytes:
        # A data stream takes no other action than `create`, and no document without `@timestamp`.
        action, document = ("create", row | {"@timestamp": row["started"]}) if self._is_stream else ("index", row)
        return b"%b\n%b\n" % (codec.encode({action: {"_id": row["trace_id"]}}), codec.encode(document))

    async def insert(self, lines: bytes) -> None:
        path = f"{self._path}/_bulk?filter_path=errors,items.*.error"
        reply = (await self.request("POST", path, lines, "application/x-ndjson")).accepted()
        try:
            answer = msgspec.json.decode(reply, type=_Bulk)
        except codec.DecodeError:
            raise Undelivered("its answer is not that of the bulk API") from None
        # The status is 200 even if every document was refused.
        if answer.errors:
            kinds = {each["error"]["type"] for item in answer.items for each in item.values() if "error" in each}
            self._is_stream |= b"op_type of create" in reply
            # A conflict means that an earlier attempt stored the record.
            if kinds != {_CONFLICT}:
                raise Undelivered(f"it refused some records: {', '.join(sorted(kinds - {_CONFLICT}))}")


def exports_of(settings: AuditSettings, store: Store) -> list[Export]:
    """Returns an export for each destination in the `audit` settings."""
    indexes = {"elasticsearch": settings.elasticsearch, "opensearch": settings.opensearch}
    tables = [ClickHouse(store, settings.clickhouse)] if settings.clickhouse else []
    return [*tables, *(Elasticsearch(store, kind, each) for kind, each in indexes.items() if each)]
