"""Offers a whole database to a model: its tables, their definitions, and read-only queries that the model writes.

The source offers three reads, each with a timeout of 30 seconds:

- `list_tables {search}` gives the tables and views that the role can read, with comments and estimated sizes. On MySQL,
  they are those of the URL's database.
- `describe_table {table}` gives columns, comments, the primary key, foreign keys in both directions, indexes, checks,
  triggers and a view's definition, as far as the database shows them to the role.
- `query {sql}` gives the rows of one `SELECT`, `WITH`, `VALUES`, `TABLE`, `EXPLAIN`, `SHOW`, `DESCRIBE` or `PRAGMA`.

The database enforces a single statement, the read-only mode and the time limit. No setting, variable or lock outlasts
the call. On SQLite each query runs in a process of its own, with at most 256 MB of SQLite's memory and no `ATTACH`.
"""

import asyncio
import sys
from contextlib import suppress
from functools import partial

from agentreach.adapters.sql.catalog import CATALOGS, describe_table, list_tables
from agentreach.adapters.sql.connection import Pool
from agentreach.adapters.sql.guard import check_statement, refusal
from agentreach.adapters.sql.masked_values import check_masked_values
from agentreach.adapters.sql.query import AdHocQuery, Query
from agentreach.adapters.sql.rows import Rows
from agentreach.adapters.sql.settings import SqlSourceSettings
from agentreach.adapters.sql.sqlite import database_file
from agentreach.core.adapter import Environment, Listing, Offer, Source
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.outcome import Outcome
from agentreach.core.spec import Mask

_OPENING_SECONDS = 5.0
# The database's own time limit comes a little later than the call's, so that the caller is told of a timeout.
_GRACE_SECONDS = 1.0


class SqlSource(Source[SqlSourceSettings]):
    """Offers `list_tables`, `describe_table` and `query` on one database.

    The role's rights are checked when Reach opens and again before each call, because grants, columns and masks can
    all change while Reach runs.
    """

    Settings = SqlSourceSettings
    local = True
    timeout = 30.0

    def __init__(self, settings: SqlSourceSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        connect = settings.connector(environment)
        if settings.dialect == "sqlite" and not database_file(settings.address, environment.base):
            raise ConfigError("a database in memory would be empty. Name a file, as in sqlite:///shop.db")
        self._dialect = settings.dialect
        self._catalog = CATALOGS[settings.dialect]
        # Models' slow queries must not take the connections of the `sql` tools on the same database.
        self._pool = environment.shared(("sql source", settings.address), lambda: Pool(connect))

    async def tools(self) -> Listing:
        problems = []
        # A database that is down does not keep Reach from starting, since each call makes the same check.
        with suppress(TimeoutError):
            try:
                async with asyncio.timeout(_OPENING_SECONDS):
                    if reason := await self._refusal(None):
                        raise ConfigError(reason)
            except CallError as error:
                problems.append(error.message)
        return Listing(_offers(self._catalog.product), problems)

    async def call(self, call: Call) -> Outcome:
        if reason := await self._refusal(call):
            raise CallError("forbidden", f"The operator must change this source before it can be used: {reason}")
        fetch, arguments = partial(self._fetch, call), call.arguments
        if call.tool.target == "list_tables":
            return Outcome(data=await list_tables(self._catalog, fetch, arguments.get("search", "")))
        if call.tool.target == "describe_table":
            return Outcome(data=await describe_table(self._catalog, fetch, arguments["table"]))
        check_statement(arguments["sql"])
        if masks := self._all_masks(call):
            await check_masked_values(call, self._catalog, fetch, masks)
        rows = Rows(self.settings.max_rows, call)
        query = AdHocQuery(arguments["sql"], call.tool.timeout + _GRACE_SECONDS)
        await self._pool.run(call, query, {}, rows, write=False)
        return rows.outcome()

    async def close(self) -> None:
        self._pool.close_idle()

    def _all_masks(self, call: Call | None) -> list[Mask]:
        return [*self.environment.masks(), *self.masks(), *(call.tool.spec.mask if call else ())]

    async def _refusal(self, call: Call | None) -> str | None:
        masks = self._all_masks(call)
        return await refusal(self._catalog, partial(self._fetch, call), self.settings.allow_privileged_role, masks)

    async def _fetch(self, call: Call | None, text: str, **values: Json) -> list[JsonObject]:
        rows = Rows(sys.maxsize - 1)
        try:
            await self._pool.run(call, Query(text, self._dialect), values, rows, write=False)
        finally:
            if self._dialect == "sqlite":
                # If the file were replaced, a kept connection would check the old file while queries read the new one.
                self._pool.close_idle()
        found: list[JsonObject] = rows.outcome().data
        return found


def _offers(product: str) -> list[Offer]:
    def offer(name: str, description: str, argument: str, about: str, *, required: bool = True) -> Offer:
        schema = {
            "type": "object",
            "properties": {argument: {"type": "string", "description": about}},
            "required": [argument] if required else [],
            "additionalProperties": False,
        }
        return Offer(name, {"description": description, "input": schema, "effect": "read"}, target=name)

    return [
        offer(
            "list_tables",
            f"List the tables and views of the {product} database.",
            "search",
            "Only those with this text in their name or comment.",
            required=False,
        ),
        offer(
            "describe_table",
            "Describe a database table or view: its columns, types, comments, keys, indexes and constraints.",
            "table",
            "A name from the list of tables.",
        ),
        offer(
            "query",
            f"Run one read-only SQL query on the {product} database, and get its rows. EXPLAIN gives a query's plan.",
            "sql",
            f"One SELECT in the dialect of {product}, with its values written in.",
        ),
    ]
