"""The `Database` for PostgreSQL.

Calls that end together share one commit, which for ordinary reads and writes is one round trip. A write also makes two
queries of its own, for earlier identical calls and holds. Ordinary calls commit in parallel across replicas. Changes to
shared rows (sessions, approvals, the registry, learning, and limits without Redis) commit one batch at a time.

When PostgreSQL's disk is full, calls are refused and `/readyz` answers 503. Calls that had begun are recorded later.
The server's administrator must make room, since deleting needs some too. Reach then resumes by itself.

A replica commits one batch at a time, so a call waits for up to two disk syncs, and a write for four.
"""

import asyncio
import logging
import math
import os
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import asyncpg
from cachetools import LRUCache

from agentreach.core.call import Statement
from agentreach.core.errors import StoreError
from agentreach.storage.database import AUDIT_ENDS, Answer, Batch, Batcher, Database, Rejected, Row
from agentreach.storage.postgres.batch import CHANNEL, bound, trips
from agentreach.storage.postgres.connection import (
    FAILURES,
    connect,
    failing_clearly,
    migrate,
    options,
    prepare,
    secured,
    unusable,
)
from agentreach.util.concurrency import Background

log = logging.getLogger("agentreach")

_READERS = 4
_COMMIT_SECONDS = 8.0
_READ_SECONDS = 30.0
_PING_SECONDS = 2.0
_RECONNECT_SECONDS = 0.1
_SETTLE_SECONDS = 0.005
_DAMAGE = (asyncpg.DataCorruptedError, asyncpg.IndexCorruptedError, asyncpg.UndefinedTableError)
_GRACE_SECONDS = 1.0
"""A live process that lost its connection is back within this, so one that stays away longer counts as dead."""
_PROBE_SECONDS = 0.25
_PROBE_BYTES = 256 * 1024
"""More than the room that is left in a table's pages, so that the probe needs the disk."""
_PROBE = "INSERT INTO audit (trace_id, started, microseconds, tool, status, detail) VALUES ($1, 0, 0, '', 'probe', $2)"

# A transaction takes this lock before it draws a serial.
_WRITERS = """
    SELECT virtualtransaction FROM pg_locks WHERE relation = to_regclass(?) AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class PostgresDatabase(Database):
    """A PostgreSQL database that reconnects by itself after an outage.

    One connection commits, listens for signals, and holds the advisory lock that shows that this process is alive. A
    small pool of connections reads.
    """

    def __init__(self, url: str, base: Path) -> None:
        self.process = secrets.token_hex(8)
        self._url, self._advice = secured(url, base)
        self._lost, self._notified = asyncio.Event(), asyncio.Event()
        self._reading = asyncio.Semaphore(_READERS)
        self._missing_since: LRUCache[str, float] = LRUCache(1024)
        self._background = Background()
        self._disconnected: str | None = None
        """Why there is no connection. A full disk is an outage too, but leaves the connections working."""
        self._probe_after = 0.0

    async def open(self, *, as_is: bool = False) -> None:
        # Every commit is synced: one that is not would be lost with a killed PostgreSQL, and not only in a power cut.
        self._batcher = Batcher(self._commit, in_thread=False)
        self._is_migrated = not as_is
        await self._connect(migrating=not as_is)
        self._background.spawn(self._stay_connected())

    async def tables(self) -> set[str]:
        visible = "SELECT tablename FROM pg_tables WHERE schemaname = ANY (current_schemas(false))"
        return {name for (name,) in await self.read(visible)}

    async def read(self, sql: str, *values: Any) -> list[Row]:
        sql, accepted = bound(sql, values)
        # Queued here and not in the pool, so that those who waited learn of an outage without trying to connect.
        async with self._reading:
            self._check_connection()
            with failing_clearly():
                rows: list[Row] = await self._readers.fetch(sql, *accepted, timeout=_READ_SECONDS)
                return rows

    async def alive(self, process: str) -> bool:
        while process != self.process:
            if not (await self.read("SELECT pg_try_advisory_xact_lock_shared(?)", _lock_of(process)))[0][0]:
                break
            if time.monotonic() - self._missing_since.setdefault(process, time.monotonic()) > _GRACE_SECONDS:
                return False
            await asyncio.sleep(_RECONNECT_SECONDS)
        self._missing_since.pop(process, None)
        return True

    async def is_shared(self) -> bool:
        others = (
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
            "AND starts_with(application_name, 'reach ') AND application_name <> ? LIMIT 1"
        )
        return bool(await self.read(others, f"reach {self.process}"))

    async def signalled(self) -> None:
        await _wait(self._notified, _PING_SECONDS)
        self._notified.clear()

    async def wait_for_writers(self, table: str) -> None:
        writers = {row[0] for row in await self.read(_WRITERS, table)}
        while writers:
            await asyncio.sleep(_SETTLE_SECONDS)
            writers &= {row[0] for row in await self.read(_WRITERS, table)}

    async def close(self) -> None:
        await self._background.close()
        await self._batcher.drain()
        self._disconnect(StoreError("Reach's store is closed."))

    async def recheck(self) -> None:
        if self.is_full and not self._disconnected and time.monotonic() >= self._probe_after:
            self._probe_after = math.inf
            try:
                if await self._has_room() and not self._disconnected:
                    self.outage, self.is_full = None, False
                    log.warning("PostgreSQL has room again.")
            finally:
                self._probe_after = time.monotonic() + _PROBE_SECONDS
        self.check()

    async def _has_room(self) -> bool:
        """Tries to add a large record, which is never committed."""
        with suppress(*FAILURES):
            async with self._reading, self._readers.acquire() as connection:
                await (transaction := connection.transaction()).start()
                try:
                    await connection.execute(_PROBE, self.process, os.urandom(_PROBE_BYTES), timeout=_COMMIT_SECONDS)
                finally:
                    await transaction.rollback()
                return True
        return False

    def _check_connection(self) -> None:
        if self._disconnected:
            raise StoreError(self._disconnected)

    async def _connect(self, *, migrating: bool = False) -> None:
        name = f"reach {self.process}"
        # Once it has connected, TLS is an unlikely cause.
        with failing_clearly("" if self.outage else self._advice):
            writer = await connect(self._url, name)
            try:
                # An earlier connection of ours may linger, with a commit still to come. The lock waits for its end.
                await writer.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    f"WHERE application_name = '{name}' AND pid <> pg_backend_pid();"
                    f"SELECT pg_advisory_lock({_lock_of(self.process)})",
                    timeout=_COMMIT_SECONDS,
                )
                if migrating:
                    async with writer.transaction():
                        await migrate(writer)
                async with asyncio.timeout(_COMMIT_SECONDS):
                    if self._is_migrated:
                        await writer.execute(AUDIT_ENDS)
                    await writer.add_listener(CHANNEL, lambda *_: self._notified.set())
            except BaseException:
                writer.terminate()
                raise
        writer.add_termination_listener(self._terminated)
        self._readers = await asyncpg.create_pool(
            self._url,
            min_size=0,
            max_size=_READERS,
            init=prepare,
            reset=_as_it_is,
            **options(self._url, "reach reader"),
        )
        self._writer, self._disconnected, self.outage = writer, None, None
        self._missing_since.clear()
        self._lost.clear()

    async def _stay_connected(self) -> None:
        while True:
            while not await _wait(self._lost, _PING_SECONDS):
                with suppress(StoreError):
                    await self.write()
            log.error("%s. Calls are refused until it is back.", self.outage)
            while self._disconnected:
                try:
                    await self._connect()
                except StoreError:
                    await asyncio.sleep(_RECONNECT_SECONDS)
            log.warning("PostgreSQL is back.")
            self._notified.set()

    def _terminated(self, connection: asyncpg.Connection) -> None:
        if connection is self._writer:
            self._disconnect(unusable(ConnectionError("the connection was lost")))

    def _disconnect(self, why: StoreError) -> None:
        if self._disconnected is None:
            self.outage = self._disconnected = str(why)
            self.is_full = False
            self._writer.terminate()
            self._readers.terminate()
            self._lost.set()

    async def _commit(self, batch: Batch) -> list[Answer]:
        """Commits a batch. After any failure but a rejection the commit may have happened, so it is not sent again."""
        units = batch.units()
        try:
            return [*await self._transact(units)]
        except Rejected:
            # One caller's bad statement, or one contended row, must not fail its neighbours.
            return [await self._commit_alone(unit) for unit in units]

    async def _commit_alone(self, unit: Sequence[Statement]) -> Answer:
        try:
            return (await self._transact([unit]))[0]
        except StoreError as error:
            return error

    async def _transact(self, units: Sequence[Sequence[Statement]]) -> list[list[list[Row]]]:
        self._check_connection()
        writer, statements = self._writer, list(chain.from_iterable(units))
        rows: list[list[Row]] = [[] for _ in statements]
        try:
            for trip in trips(statements, impatient=len(units) > 2):
                if trip.answers is None:
                    await writer.execute(trip.sql, timeout=_COMMIT_SECONDS)
                else:
                    rows[trip.answers] = await writer.fetch(trip.sql, *trip.values, timeout=_COMMIT_SECONDS)
        except FAILURES as error:
            if await _rolled_back(writer, error) and not await self._is_damaged(writer, error):
                if isinstance(error, asyncpg.DiskFullError) and not self.outage:
                    self.outage, self.is_full = str(unusable(error)), True
                    self._probe_after = time.monotonic() + _PROBE_SECONDS
                    log.error("%s. Calls are refused until it has room.", self.outage)
                raise Rejected(unusable(error)) from error
            if writer is self._writer:
                self._disconnect(unusable(error))
            raise unusable(error) from error
        remaining = iter(rows)
        return [list(islice(remaining, len(unit))) for unit in units]

    async def _is_damaged(self, writer: asyncpg.Connection, error: Exception) -> bool:
        """Returns whether a failure means that no call can be recorded, and not just that one statement was bad."""
        try:
            if self._is_migrated and isinstance(error, _DAMAGE):
                await writer.execute(AUDIT_ENDS, timeout=_COMMIT_SECONDS)
        except FAILURES:
            return True
        return False


async def _rolled_back(connection: asyncpg.Connection, error: Exception) -> bool:
    if not isinstance(error, OSError):
        with suppress(*FAILURES):
            return bool(await connection.execute("ROLLBACK", timeout=_COMMIT_SECONDS))
    return False


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def _as_it_is(_: asyncpg.Connection) -> None:
    """Skips the pool's reset of a connection. Reads leave nothing behind, and a reset would cost a round trip."""


def _lock_of(process: str) -> int:
    return int.from_bytes(bytes.fromhex(process), signed=True)
