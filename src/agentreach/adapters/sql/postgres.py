"""PostgreSQL through asyncpg.

A pooler in transaction mode, such as PgBouncer, may run each transaction in a different session, which other clients
use too. So nothing here outlives a transaction: statements are unnamed and parsed anew, and settings are local.
"""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl

import asyncpg
from msgspec import Raw

from agentreach.adapters.sql.connection import ByteLimiter, Connect, conflict, declined, interrupted, unreachable
from agentreach.adapters.sql.postgres_settings import begin_script, split_settings
from agentreach.adapters.sql.query import AdHocQuery, Query, Slot
from agentreach.adapters.sql.rows import Rows, single_precision
from agentreach.adapters.values import as_list, as_text, labelled_bytes
from agentreach.core.adapter import Environment
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.util.database_tls import postgres_tls, postgres_url

_DRIVER_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
_FAILURES = (*_DRIVER_FAILURES, OSError, OverflowError, ValueError)
_ROWS_PER_FETCH = 500
_PHRASES = {"value": "{}", "null test": "{}::text", "IN": "= ANY({})", "NOT IN": "<> ALL({})"}
_INFINITIES = {datetime.max: "infinity", datetime.min: "-infinity", date.max: "infinity", date.min: "-infinity"}
# A lower limit that the role or the URL sets stays in force.
_TIME_LIMIT = (
    ";SELECT pg_catalog.set_config(name, least(nullif(setting::bigint, 0), {milliseconds})::text, true)"
    " FROM pg_catalog.pg_settings WHERE name = 'statement_timeout'"
)
# Advisory locks are all that a query can leave behind after a rollback.
_UNLOCK = ";SELECT pg_catalog.pg_advisory_unlock_all()"


class _Parameter(NamedTuple):
    """One `$n` of a statement."""

    slot: Slot
    place: int | None
    """The one index in the query's parts that it stands at, or None if it stands wherever its slot does."""


class _Retyped(Exception):
    """The statement could not be prepared, and is worth another try with what has been learned of its types."""


def connector(address: SplitResult, environment: Environment) -> Connect:
    """Returns the function that opens a connection to a PostgreSQL URL."""
    environment.secrets.add(dict(parse_qsl(address.query)).get("password", ""))
    address, settings = split_settings(address)
    return partial(_connect, *postgres_url(address, environment.base), settings)


async def _connect(url: str, advice: str, settings: dict[str, str]) -> "PostgresConnection":
    try:
        connection = await asyncpg.connect(url, statement_cache_size=0, ssl=postgres_tls(url))
        decode = partial(connection.set_type_codec, schema="pg_catalog", encoder=bytes)
        await decode("json", format="binary", decoder=Raw)
        await decode("jsonb", format="binary", decoder=lambda stored: Raw(stored[1:]))
        await decode("interval", format="tuple", decoder=_duration)
    except _FAILURES as error:
        raise unreachable(error, advice) from None
    return PostgresConnection(connection, settings)


class PostgresConnection:
    """A `Connection` to PostgreSQL, which applies the URL's server settings in each transaction."""

    def __init__(self, connection: Any, settings: dict[str, str]) -> None:
        self._connection = connection
        self._limiter = ByteLimiter(connection._transport)
        self._begin = {write: begin_script(settings, write=write) for write in (False, True)}

    async def run(self, query: Query, values: JsonObject, rows: Rows, *, write: bool) -> None:
        with self._limiter.statement(write=write):
            await self._run(query, values, rows, write)

    async def close(self) -> None:
        # asyncpg asks the server to stop a statement whose task was cancelled, and close() waits for that.
        with suppress(*_FAILURES):
            await self._connection.close()

    async def _run(self, query: Query, values: JsonObject, rows: Rows, write: bool, *, retry: bool = True) -> None:
        begin, cleanup = self._begin[write], ""
        if isinstance(query, AdHocQuery):
            begin, cleanup = begin + _TIME_LIMIT.format(milliseconds=int(query.seconds * 1000)), _UNLOCK
        try:
            await self._connection.execute(begin)
        except _FAILURES as error:
            raise unreachable(error) from None
        try:
            await self._execute(query, values, rows, write)
            await self._connection.execute("COMMIT" if write else f"ROLLBACK{cleanup}")
        except (*_FAILURES, CallError, _Retyped) as error:
            try:
                # A server that still answers has undone the statement, even if it was the commit that failed.
                undo = "ROLLBACK" if self._connection.is_in_transaction() else "SELECT 1"
                await self._connection.execute(undo + cleanup)
            except _FAILURES:
                raise interrupted(error) from None
            if isinstance(error, _Retyped):
                return await self._run(query, values, rows, write, retry=retry)
            if not (retry and isinstance(error, asyncpg.OutdatedSchemaCacheError)):
                raise _refusal(error, write=write, ad_hoc=isinstance(query, AdHocQuery)) from None
            # A composite type has changed since the driver looked it up.
            await self._connection.reload_schema_state()
            rows.clear()
            await self._run(query, values, rows, write, retry=False)
        return None

    async def _execute(self, query: Query, values: JsonObject, rows: Rows, write: bool) -> None:
        statement, types = await self._prepare(query)
        bound = [_bindable(values[slot.name], kind) for slot, kind in types]
        columns = statement.get_attributes()
        if not columns:
            await statement.fetch(*bound)
            count = (statement.get_statusmsg() or "").rpartition(" ")[2]
            return rows.affected(int(count) if count.isdigit() else 0)
        rows.name_columns(column.name for column in columns)
        async for record in statement.cursor(*bound, prefetch=min(rows.limit + 1, _ROWS_PER_FETCH)):
            self._limiter.received = 0
            room = rows.add(_native(value, column.type.name) for value, column in zip(record, columns, strict=True))
            # A write runs to its end, however few of its rows are kept.
            if not (room or write):
                break
        return None

    async def _prepare(self, query: Query) -> tuple[Any, list[tuple[Slot, str]]]:
        """Returns the prepared statement, and the slot and the inferred type of each of its parameters.

        asyncpg wants a Python object of each parameter's type. Sent as text and cast, the server parses them all.
        """
        slots = ((index, part) for index, part in enumerate(query.parts) if isinstance(part, Slot))
        places = {index: _Parameter(slot, index if slot in query.untyped else None) for index, slot in slots}
        parameters = list(dict.fromkeys(places.values()))
        texts = {each for each in parameters if each.place in query.untyped.get(each.slot, ())}
        marks = {each: f"${n}::text" if each in texts else f"${n}" for n, each in enumerate(parameters, 1)}
        try:
            statement = await self._connection.prepare(_numbered(query, places, marks), name="")
        except (asyncpg.IndeterminateDatatypeError, asyncpg.AmbiguousParameterError) as error:
            # A function that takes any type, such as concat, implies none. Each use of the slot is first given a
            # parameter of its own, and then each use that still has no type is sent as text.
            named = re.search(r"\$\d+", str(error))
            failed = next((each for each in parameters if named and marks[each] == named[0]), None)
            if not failed:
                raise
            known = query.untyped.get(failed.slot, frozenset())
            query.untyped[failed.slot] = known if failed.place is None else known | {failed.place}
            raise _Retyped from None
        types = statement.get_parameters()
        if len(types) != len(parameters):
            raise declined("it has a placeholder such as $1, and no value for that")
        if any(kind.name != "text" for kind in types):
            for each, kind in zip(parameters, types, strict=True):
                array = "[]" if kind.name.endswith("[]") else ""
                name = ".".join(map(_quoted, (kind.schema, kind.name.removesuffix("[]"))))
                marks[each] = f"({marks[each]}::text{array}::{name}{array})"
            statement = await self._connection.prepare(_numbered(query, places, marks), name="")
        return statement, [(each.slot, kind.name) for each, kind in zip(parameters, types, strict=True)]


def _numbered(query: Query, places: dict[int, _Parameter], marks: dict[_Parameter, str]) -> str:
    return "".join(
        part if isinstance(part, str) else _PHRASES[part.role].format(marks[places[index]])
        for index, part in enumerate(query.parts)
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _bindable(value: Json, kind: str) -> object:
    if value is None:
        return None
    if kind.endswith("[]"):
        return [_bindable(item, kind if isinstance(item, list) else kind[:-2]) for item in as_list(value)]
    if kind == "bytea":
        binary = labelled_bytes(value)
        return "\\x" + (as_text(value).encode() if binary is None else binary).hex()
    return as_text(value)


def _native(value: Any, kind: str = "") -> Any:
    """Converts asyncpg's own classes to built-in types."""
    match value:
        case str() | int() | None:
            return value
        case float() if kind.startswith("float4"):
            return single_precision(value)
        case bytes() if kind in ("char", "char[]"):
            return value.decode("latin-1").rstrip("\0")
        case asyncpg.Path():
            return list(value.points)
        case date():
            return _INFINITIES.get(value, value)
        case list() | tuple():
            return [_native(item, kind) for item in value]
        case asyncpg.Record():
            return {name: _native(item) for name, item in value.items()}
        case asyncpg.Range():
            bounds = "(["[value.lower_inc] + ")]"[value.upper_inc]
            return "empty" if value.isempty else {"lower": value.lower, "upper": value.upper, "bounds": bounds}
        case asyncpg.BitString():
            return value.as_string().replace(" ", "")
    return value


def _duration(parts: tuple[int, int, int]) -> str:
    """Formats an interval in ISO 8601. A timedelta would count every month as 30 days."""
    months, days, microseconds = parts
    return f"P{f'{months}M' if months else ''}{f'{days}D' if days else ''}T{Decimal(microseconds) / 10**6:f}S"


def _refusal(error: Exception, *, write: bool, ad_hoc: bool) -> CallError:
    if isinstance(error, CallError):
        return error
    if isinstance(error, asyncpg.SerializationError | asyncpg.DeadlockDetectedError):
        return conflict(error)
    read_only = not (write or ad_hoc) and isinstance(error, asyncpg.ReadOnlySQLTransactionError)
    denied = ad_hoc and isinstance(error, asyncpg.InsufficientPrivilegeError) and "table" in str(error)
    return declined(error, read_only=read_only, denied=denied)
