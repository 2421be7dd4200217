"""The audit in a ClickHouse table, whose engine merges a row that was sent twice."""

from agentreach.audit.exports.export import Export
from agentreach.audit.flat import COLUMNS, NUMBERS
from agentreach.config.observability import ClickHouseSettings
from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.storage.store import Store

_TYPES = {
    "started": "DateTime64(6, 'UTC')",
    **dict.fromkeys(NUMBERS, "UInt64"),
    **dict.fromkeys(("agent", "tool", "status", "code", "door", "route"), "LowCardinality(String)"),
}


class ClickHouse(Export):
    def __init__(self, store: Store, settings: ClickHouseSettings) -> None:
        super().__init__(store, f"clickhouse:{settings.table}", settings)
        self._name = settings.table

    async def prepare(self) -> None:
        # Asked first, so that a user who may only insert can fill a table that someone else made.
        if (await self._query(f"EXISTS TABLE {self._name}")).strip() != b"1":
            columns = ", ".join(f"{column} {_TYPES.get(column, 'String')}" for column in COLUMNS)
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
