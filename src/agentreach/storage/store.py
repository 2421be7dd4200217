"""The store: a database, its encryption key, and its housekeeping. Each table's module is built on one."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from agentreach.config.load import Config
from agentreach.core.background import Background
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.errors import ConfigError, StoreError
from agentreach.storage.database import Database
from agentreach.storage.signals import POLL_SECONDS, Signals
from agentreach.storage.sqlite import SqliteDatabase
from agentreach.storage.vault import Vault, secret_from_file

_SWEEP_ROWS = 1000


class Store:
    vault: Vault

    def __init__(self, config: Config, clock: Clock) -> None:
        self.clock = clock
        self._secret = config.settings.secret_key
        with config.origin.at("store"):
            self._path = _sqlite_path(config.settings.store, config.origin.base)
        self.database: Database = SqliteDatabase(self._path)
        self.signals = Signals(self.database)
        self._expiring: set[str] = set()
        self._sweeps: list[Callable[[float], Awaitable[None]]] = []
        self._background = Background()

    def expires(self, table: str) -> None:
        """Has rows of `table` deleted once past their indexed `expires`. Until then, reads must still check it."""
        self._expiring.add(table)

    def sweeps(self, sweep: Callable[[float], Awaitable[None]]) -> None:
        """For a table that does its own deleting. `sweep` is given the time."""
        self._sweeps.append(sweep)

    async def open(self) -> None:
        self.vault = Vault(await asyncio.to_thread(self._prepare_folder))
        await self.database.open()
        # Other processes live in real time, whatever this one's clock says.
        self._background.every(POLL_SECONDS, Clock(), self.signals.poll)
        self._background.every(MINUTE, self.clock, self.sweep)

    async def sweep(self) -> None:
        """Deletes what has expired, in batches small enough not to hold up a call's commit."""
        now = self.clock.now()
        for table in sorted(self._expiring):
            oldest = f"SELECT expires FROM {table} WHERE expires <= ? ORDER BY expires LIMIT {_SWEEP_ROWS}"
            while rows := await self.database.read(oldest, now):
                await self.database.change(f"DELETE FROM {table} WHERE expires <= ?", rows[-1][0])
        for sweep in self._sweeps:
            await sweep(now)

    async def close(self) -> None:
        await self._background.close()
        await self.database.close()

    def _prepare_folder(self) -> str:
        if self._path is None:
            return secrets.token_urlsafe(32)
        try:
            if not self._path.parent.exists():
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self._path.parent / ".gitignore").write_text("*\n")
            return self._secret or secret_from_file(Path(f"{self._path}.key"))
        except OSError as error:
            raise StoreError(f"Reach's store cannot be made at {self._path}: {error}. Set `store`.") from error


def _sqlite_path(store: str | None, base: Path) -> Path | None:
    if store == "memory":
        return None
    location = (store or ".reach/reach.db").removeprefix("sqlite:///")
    if "://" in location:
        raise ConfigError("expected `memory`, or the path of a SQLite file")
    return base / Path(location).expanduser()
