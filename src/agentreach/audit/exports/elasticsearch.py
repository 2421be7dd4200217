"""The audit in an Elasticsearch or OpenSearch index. A document's id is its trace id, so a resend replaces it."""

import msgspec
from msgspec import Struct

from agentreach.audit.exports.export import Export
from agentreach.audit.flat import COLUMNS, DOCUMENTS, NUMBERS, SENTENCES
from agentreach.audit.posting import Undelivered
from agentreach.config.observability import ElasticsearchSettings
from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.storage.store import Store

_KEYWORD = {"type": "keyword", "ignore_above": 1024}
_TYPES = {"started": "date", **dict.fromkeys(NUMBERS, "long"), **dict.fromkeys((*SENTENCES, *DOCUMENTS), "text")}


class _Bulk(Struct):
    errors: bool
    items: list[dict[str, JsonObject]] = []


class Elasticsearch(Export):
    def __init__(self, store: Store, kind: str, settings: ElasticsearchSettings) -> None:
        super().__init__(store, f"{kind}:{settings.index}", settings)
        self._path = f"/{settings.index}"
        if settings.api_key:
            self.headers = {"Authorization": f"ApiKey {settings.api_key}"}

    async def prepare(self) -> None:
        if (await self.request("HEAD", self._path)).status == 404:
            fields = {column: {"type": _TYPES[column]} if column in _TYPES else _KEYWORD for column in COLUMNS}
            (await self.request("PUT", self._path, codec.encode({"mappings": {"properties": fields}}))).accepted()

    def line(self, row: JsonObject) -> bytes:
        return b"%b\n%b\n" % (codec.encode({"index": {"_id": row["trace_id"]}}), codec.encode(row))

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
            raise Undelivered(f"it refused some records: {', '.join(sorted(kinds))}")
