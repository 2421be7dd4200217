"""The driver for MySQL and MariaDB, which uses asyncmy's binary protocol."""

import math
import re
import struct
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote

import asyncmy
from asyncmy.constants import FIELD_TYPE
from asyncmy.errors import MySQLError
from msgspec import Raw

from agentreach.adapters.sql import mysql_tls
from agentreach.adapters.sql.connection import ByteLimiter, Connect, conflict, declined, interrupted, unreachable
from agentreach.adapters.sql.query import AdHocQuery, Query, blank_comments_and_quotes
from agentreach.adapters.sql.rows import Rows, single_precision
from agentreach.core.adapter import Environment
from agentreach.core.caveats import Caveat
from agentreach.core.codec import JsonObject
from agentreach.core.errors import Busy, CallError, ConfigError, Declined, Failed
from agentreach.core.model import suggest
from agentreach.util.database_tls import is_remote
from agentreach.util.threads import run_in_thread

_FAILURES = (MySQLError, OSError, EOFError, UnicodeError)
_OPTIONS = ("charset", "unix_socket", *mysql_tls.OPTIONS)
_STATEMENTS_KEPT = 100
_READ_ONLY = 1792
_TABLE_DENIED = 1142
_NOT_UNDONE = 1196
_RESET_CONNECTION = 0x1F
_VECTOR = 242
# No real column has a negative scale.
_VECTOR_SCALE = -1
_LOCK_CLASHES = (1205, 1213)
_SELECT = re.compile(r"[\s(]*(?:SELECT|WITH)\b", re.I)
_OWN_LIMIT = re.compile(r"\bLIMIT\s+(?:[?\d]+\s*,\s*)?(\?|\d++)[?\w\s;]*+$", re.I | re.A)


def connector(address: SplitResult, environment: Environment) -> Connect:
    """Checks a MySQL URL, and returns the function that opens a connection to it."""
    # MySQL's own URLs write `ssl-mode`, and JDBC's write `sslMode`.
    options = {re.sub("(?i)^ssl-?mode$", "ssl_mode", name): value for name, value in parse_qsl(address.query)}
    for name in options.keys() - _OPTIONS:
        raise ConfigError(f"the URL has an unknown option '{name}'. {suggest(name, _OPTIONS)}")
    try:
        port = address.port
    except ValueError:
        raise ConfigError("the URL's port is not a number. Percent-encode any / ? or # in its password.") from None
    remote = is_remote(options.get("unix_socket") or address.hostname)
    tls = mysql_tls.Tls.parse(options, environment.base, remote=remote)
    dial = partial(
        asyncmy.connect,
        host=address.hostname,
        port=port or 3306,
        user=unquote(address.username or ""),
        password=unquote(address.password or "").encode(),
        database=unquote(address.path[1:]) or None,
        unix_socket=options.get("unix_socket"),
        autocommit=True,
        # MySQL 8's default login needs the server's key when there is no TLS.
        allow_public_key_retrieval=True,
    )

    async def connect() -> MysqlConnection:
        try:
            secured = partial(dial, ssl=await run_in_thread(tls.context))
            return MysqlConnection(await secured(), secured)
        except _FAILURES as error:
            raise unreachable(_message(error), tls.advice) from None

    return connect


class MysqlConnection:
    """A `Connection` to MySQL or MariaDB, which caches its prepared statements."""

    def __init__(self, connection: Any, dial: Callable[[], Awaitable[Any]]) -> None:
        self._connection = connection
        self._limiter = ByteLimiter(connection._transport)
        self._dial = dial
        self._prepared: dict[str, Any] = {}
        self._select_limit: int | str = "DEFAULT"
        self._running = False
        self._is_mariadb = "MariaDB" in connection.get_server_info()
        if not self._is_mariadb:
            connection.read_packet = partial(_read_vectors_as_blobs, connection.read_packet)

    async def run(self, query: Query, values: JsonObject, rows: Rows, *, write: bool) -> None:
        with self._limiter.statement(write=write):
            if isinstance(query, AdHocQuery):
                await self._run_ad_hoc(query, rows)
            else:
                await self._run(query, values, rows, write)

    async def close(self) -> None:
        with suppress(*_FAILURES):
            await self._connection.ensure_closed()
        if self._running:
            # The server does not notice a closed socket until the statement ends.
            with suppress(*_FAILURES):
                async with await self._dial() as other:
                    await other.query(f"KILL {self._connection.thread_id()}")

    async def _run_ad_hoc(self, query: AdHocQuery, rows: Rows) -> None:
        """Runs a model's query under a time limit, and then resets the session, where it may have left things."""
        name, per_second = ("max_statement_time", 1) if self._is_mariadb else ("max_execution_time", 1000)
        most = math.ceil(query.seconds * per_second)
        # A lower limit that the account or the server sets stays in force. MySQL takes only an integer.
        limit = f"IF(@@{name} > 0 AND @@{name} < {most}, @@{name}, {most})"
        try:
            await self._connection.query(f"SET {name} = {limit if self._is_mariadb else f'CAST({limit} AS UNSIGNED)'}")
        except _FAILURES as error:
            raise unreachable(_message(error)) from None
        try:
            await self._run(query, {}, rows, False)
        except (Declined, Busy):
            await self._reset()
            raise
        await self._reset()

    async def _reset(self) -> None:
        """Drops the session's variables, locks and prepared statements."""
        self._prepared.clear()
        self._select_limit = "DEFAULT"
        try:
            await self._connection._execute_command(_RESET_CONNECTION, b"")
            await self._connection._read_ok_packet()
            await self._connection.query("SET NAMES utf8mb4, autocommit = 1")
        except _FAILURES as error:
            raise interrupted(_message(error)) from None

    async def _run(self, query: Query, values: JsonObject, rows: Rows, write: bool) -> None:
        text, bound = query.positional(values)
        if not write:
            text = _capped(text, bound, rows.limit + 1)
        try:
            await self._begin(write, "DEFAULT" if write else rows.limit + 1)
        except _FAILURES as error:
            raise unreachable(_message(error)) from None
        self._running = True
        try:
            result = await (self._prepared.get(text) or await self._prepare(text)).execute(bound)
            if write:
                await self._connection.commit()
        except _FAILURES as error:
            self._running = False
            try:
                await self._connection.rollback()
                warnings = await self._connection.show_warnings() if write else ()
            except _FAILURES:
                raise interrupted(_message(error)) from None
            if any(number == _NOT_UNDONE for _, number, _ in warnings or ()):
                raise Failed(
                    f"The statement failed part-way, on a table that cannot undo it: {_message(error)}"
                ) from None
            raise _refusal(error, write=write, ad_hoc=isinstance(query, AdHocQuery)) from None
        self._running = False
        if result.description:
            rows.name_columns(column[0] for column in result.description)
            all(rows.add(_native(row, result.description)) for row in result.rows)
            if text.lstrip()[:4].upper() == "CALL":
                # The driver discards a procedure's later results, and does not say whether there were any.
                message = "These rows are the procedure's first result. Any later one is not included."
                rows.caveats.append(Caveat("truncated", message))
        else:
            rows.affected(result.affected_rows)

    async def _begin(self, write: bool, select_limit: int | str) -> None:
        # The mode is set for the session, because DDL ends a read-only transaction and then runs.
        await self._connection.query(f"SET SESSION TRANSACTION READ {'WRITE' if write else 'ONLY'}")
        if select_limit != self._select_limit:
            await self._connection.query(f"SET sql_select_limit = {select_limit}")
            self._select_limit = select_limit
        if write:
            await self._connection.begin()

    async def _prepare(self, text: str) -> Any:
        if len(self._prepared) == _STATEMENTS_KEPT:
            await self._prepared.pop(next(iter(self._prepared))).close()
        statement = self._prepared[text] = await self._connection.prepare(text)
        return statement


async def _read_vectors_as_blobs(read: Callable[..., Awaitable[Any]], *arguments: Any, **options: Any) -> Any:
    """Reads a packet, and relabels a column of MySQL 9's VECTOR type, which the driver would decode as ASCII."""
    packet = await read(*arguments, **options)
    if getattr(packet, "type_code", None) == _VECTOR:
        packet.type_code, packet.scale = FIELD_TYPE.BLOB, _VECTOR_SCALE
    return packet


def _capped(text: str, bound: list[object], most: int) -> str:
    """Lowers a statement's own LIMIT to `most`, in the returned text or in `bound`.

    The driver reads a result whole, and a statement's own LIMIT overrides the session's limit.
    """
    code = blank_comments_and_quotes(text, "mysql")
    if not (_SELECT.match(code) and (limit := _OWN_LIMIT.search(code))):
        return text
    if limit[1] != "?":
        return f"{text[: limit.start(1)]}{most}{text[limit.end(1) :]}" if float(limit[1]) > most else text
    at = -code.count("?", limit.start(1))
    with suppress(ValueError, IndexError):
        if float(str(bound[at])) > most:
            bound[at] = most
    return text


def _native(row: Sequence[Any], columns: Sequence[Any]) -> Iterator[Any]:
    for value, (_, kind, _, _, _, scale, _) in zip(row, columns, strict=True):
        convert = _vector if scale == _VECTOR_SCALE else _CONVERSIONS.get(kind)
        yield convert(value) if convert and value is not None else value


def _clock_time(value: timedelta) -> str:
    """Formats a TIME value, which can be negative or longer than 24 hours."""
    minutes, rest = divmod(abs(value), timedelta(minutes=1))
    fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
    return f"{'-' if value.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{rest.seconds:02}{fraction}"


def _vector(stored: bytes) -> list[float]:
    """Unpacks a VECTOR, which is a run of little-endian 4-byte floats."""
    return [single_precision(number) for (number,) in struct.iter_unpack("<f", stored)]


_CONVERSIONS: dict[int, Callable[[Any], Any]] = {
    FIELD_TYPE.BIT: int.from_bytes,
    FIELD_TYPE.FLOAT: single_precision,
    FIELD_TYPE.JSON: Raw,
    FIELD_TYPE.TIME: _clock_time,
}


def _message(error: Exception) -> object:
    return error.args[-1] if isinstance(error, MySQLError) and error.args else error


def _refusal(error: Exception, *, write: bool, ad_hoc: bool) -> CallError:
    number = error.args[0] if error.args else None
    if number in _LOCK_CLASHES:
        return conflict(_message(error))
    read_only = not (write or ad_hoc) and number == _READ_ONLY
    return declined(_message(error), read_only=read_only, denied=ad_hoc and number == _TABLE_DENIED)
