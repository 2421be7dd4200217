"""The store: a database, its encryption key and its housekeeping. Every table class is built on a `Store`."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentreach.config.load import Config
from agentreach.core.call import Statement
from agentreach.core.clock import DAY, MINUTE, Clock
from agentreach.core.errors import ConfigError, StoreError, needs_extra
from agentreach.core.model import local_path
from agentreach.storage.clock_jumps import ClockJumps
from agentreach.storage.cluster import Peers, Signals
from agentreach.storage.database import Database
from agentreach.storage.result_parts import PartTable
from agentreach.storage.snapshot import Snapshot
from agentreach.storage.sqlite import SqliteDatabase
from agentreach.storage.vault import Vault, agreed_secret, secret_from_file
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from agentreach.storage.redis import Redis

POSTGRES = ("postgresql://", "postgres://")

SWEEP_ROWS = 250
"""The most rows that one commit deletes."""

_TEND_SECONDS = 0.25
_RETRY_SECONDS = 0.1
_RECOUNT_SECONDS = 5.0
_READY_SECONDS = 2.0


class Store:
    """Opens the configured database and Redis, and deletes expired rows in the background.

    Args:
        config: The config, whose `store`, `redis` and `secret_key` settings are used.
        clock: The clock by which rows expire.
    """

    vault: Vault
    secret: str

    def __init__(self, config: Config, clock: Clock) -> None:
        settings = config.settings
        self.clock = clock
        self.jumps = ClockJumps(clock)
        self.inspecting = config.mode == "inspect"
        """Whether `database` is a private copy, so that nothing written to it lasts."""
        self.maintains = config.mode == "run"
        """Whether this process applies its config to the store: its definitions, retention and exports."""
        self._given_secret = settings.secret_key
        location = settings.store or ".reach/reach.db"
        self._networked = location.startswith(POSTGRES)
        with config.origin.at("store"):
            self.path = None if self._networked else _sqlite_path(location, config.origin.base)
            self.database = _postgres(location, config.origin.base) if self._networked else SqliteDatabase(self.path)
        if self.inspecting:
            self.database = Snapshot(self.database if self._networked or (self.path and self.path.exists()) else None)
        with config.origin.at("redis"):
            self.redis = _redis(settings.redis, clock) if settings.redis else None
        self.signals = Signals(self.database)
        self.peers = Peers(self)
        self.parts = PartTable(self.database, self.commit_eventually)
        self.uncommitted: dict[str, asyncio.Task[None]] = {}
        """The commits still under way that flag a call's or a plan's outcome as undelivered, by id."""
        self._expiring: dict[str, bool] = {}
        self._sweeps: list[tuple[Callable[[float], Awaitable[None]], bool]] = []
        self._chores: list[Callable[[], Awaitable[None]]] = []
        self._background = Background()
        self._eventual_commits = Background()
        self._closing = False

    def expires(self, table: str, *, guards_writes: bool = False) -> None:
        """Has rows of `table` deleted once past their indexed `expires`. Until then, reads must still check it.

        Args:
            table: The table's name.
            guards_writes: Whether the rows keep writes from being repeated, and so must outlast a jump of the clock.
        """
        self._expiring[table] = guards_writes

    def sweeps(self, sweep: Callable[[float], Awaitable[None]], *, frees_space: bool = False) -> None:
        """Registers a function that deletes a table's old rows. Each sweep calls it with the current time.

        Args:
            sweep: The function.
            frees_space: Whether the function changes the store only by `Database.delete`, and so runs on a full disk.
        """
        self._sweeps.append((sweep, frees_space))

    def tends(self, chore: Callable[[], Awaitable[None]]) -> None:
        """Registers work that cannot wait for a sweep. It runs a few times a second, and must be free when idle."""
        self._chores.append(chore)

    def commit_eventually(self, *statements: Statement) -> asyncio.Task[None]:
        """Commits the statements now, or when the database is back. They must do no harm if committed twice."""
        return self._eventual_commits.spawn(self._until_committed(self.database.write(*statements), statements))

    def commit_undelivered(self, id: str, *statements: Statement) -> None:
        """Commits eventually, and lists `id` in `uncommitted` meanwhile, so that a repeat here sees the change."""
        commit = self.uncommitted[id] = self.commit_eventually(*statements)
        commit.add_done_callback(lambda _: self.uncommitted.get(id) is commit and self.uncommitted.pop(id))

    async def open(self) -> None:
        """Connects, applies missing migrations, checks the encryption key and starts the housekeeping."""
        prepare = self._existing_secret if self.inspecting else self._prepare_folder
        given = await run_in_thread(prepare, self.path) if self.path else self._given_secret
        await self.database.open()
        async with AsyncExitStack() as undo:
            undo.push_async_callback(self.close)
            self.secret = await agreed_secret(self.database, given, required=self._networked)
            self.vault = Vault(self.secret)
            if self.path:
                await self.jumps.resume(self.database, self.vault)
            if self.redis:
                await self.redis.open()
            elif self._networked:
                await self.peers.join()
            undo.pop_all()
        self._background.spawn(self.signals.follow())
        # Other processes live in real time, whatever this one's clock says.
        self._background.every(_RECOUNT_SECONDS, Clock(), lambda: self._unless_down(self.peers.remove_dead))
        if self.maintains:
            self._background.every(MINUTE, self.clock, self.sweep)
            self._background.every(_TEND_SECONDS, Clock(), self._tend)

    async def unavailable(self) -> list[str]:
        """Returns the names of the settings, `store` or `redis`, whose servers are down, so that calls are refused."""
        down = ["redis"] if self.redis and self.redis.outage else []
        try:
            async with asyncio.timeout(_READY_SECONDS):
                await self.database.probe()
        except (StoreError, TimeoutError):
            return ["store", *down]
        return down

    async def sweep(self) -> None:
        """Deletes what has expired, in batches small enough not to hold up a call's commit."""
        now = self.clock.now()
        await self._tend()
        if self.database.outage:
            return
        # The registered sweeps come first, since a sweep may need a row that has expired.
        for sweep, _ in self._sweeps:
            await sweep(now)
        for table, guards_writes in sorted(self._expiring.items()):
            await self._expire(table, self.jumps.now(DAY) if guards_writes else now)
        await self.database.shrink()

    async def close(self) -> None:
        """Stops the housekeeping, tries once more to commit what is outstanding, and disconnects."""
        await self._background.close()
        self._closing = True
        await self._eventual_commits.drain()
        with suppress(StoreError):
            await self.peers.leave()
        if self.redis:
            await self.redis.close()
        await self.database.close()

    async def _tend(self) -> None:
        """Does the registered chores. On a full disk, it first deletes whatever can go without other writes."""
        if self.database.is_full:
            with suppress(StoreError):
                await self._free_space(self.clock.now())
        for chore in self._chores:
            if self.database.is_full or not self.database.outage:
                await chore()

    async def _free_space(self, now: float) -> None:
        for sweep, frees_space in self._sweeps:
            if frees_space:
                await sweep(now)
        for table, guards_writes in sorted(self._expiring.items()):
            # The sweeps that cannot run now still need the journal's and the plans' expired rows.
            if not guards_writes:
                await self._expire(table, now)
        await self.database.shrink()
        await self.database.recheck()

    async def _expire(self, table: str, now: float) -> None:
        oldest = f"SELECT expires FROM {table} WHERE expires <= ? ORDER BY expires LIMIT {SWEEP_ROWS}"
        while rows := await self.database.read(oldest, now):
            await self.database.delete((f"DELETE FROM {table} WHERE expires <= ?", (rows[-1][0],)))

    async def _unless_down(self, upkeep: Callable[[], Awaitable[object]]) -> None:
        if not self.database.outage:
            await upkeep()

    async def _until_committed(self, attempt: Awaitable[object], statements: tuple[Statement, ...]) -> None:
        """Retries a commit until it succeeds. Once the store is closing, only one more attempt is made."""
        while True:
            is_last = self._closing
            with suppress(StoreError):
                await attempt
                return
            if is_last:
                return
            await asyncio.sleep(_RETRY_SECONDS)
            attempt = self.database.write(*statements)

    def _existing_secret(self, path: Path) -> str | None:
        """Finds the key, and the faults that `_prepare_folder` would meet, without making anything."""
        folder = next(parent for parent in path.parents if parent.exists())
        if not (path.exists() or (folder.is_dir() and os.access(folder, os.W_OK))):
            raise StoreError(f"Reach's store cannot be made at {path}: {folder} is not a writable folder. Set `store`.")
        file = Path(f"{path}.key")
        return self._given_secret or (file.exists() and file.read_text().strip()) or None

    def _prepare_folder(self, path: Path) -> str:
        try:
            if not path.parent.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                (path.parent / ".gitignore").write_text("*\n")
            return self._given_secret or secret_from_file(Path(f"{path}.key"))
        except OSError as error:
            raise StoreError(f"Reach's store cannot be made at {path}: {error}. Set `store`.") from error


def _sqlite_path(location: str, base: Path) -> Path | None:
    if location == "memory":
        return None
    location = location.removeprefix("sqlite:///")
    if "://" in location:
        raise ConfigError("expected `memory`, the path of a SQLite file, or a postgresql:// URL")
    return local_path(base, location)


def _postgres(url: str, base: Path) -> Database:
    with needs_extra("postgres"):
        from agentreach.storage.postgres import PostgresDatabase
    return PostgresDatabase(url, base)


def _redis(url: str, clock: Clock) -> "Redis":
    with needs_extra("redis"):
        from agentreach.storage.redis import Redis
    return Redis(url, clock)
