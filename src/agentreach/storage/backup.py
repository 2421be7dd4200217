"""Backs a store up into a SQLite file, while Reach goes on serving.

A backup is one moment of a SQLite or PostgreSQL store. Unless the config has `secret_key`, the key is written beside
the backup, as in `monday.db.key`. Keep that file apart from the backup, and put it back beside the store to restore.

If a store's file is damaged or removed, or PostgreSQL loses its audit table, calls are refused with `internal` until a
backup is restored and Reach is restarted.
"""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from agentreach.config.load import Config
from agentreach.core.clock import Clock
from agentreach.core.errors import ReachError, StoreError
from agentreach.storage.moving import write_key
from agentreach.storage.store import POSTGRES, Store
from agentreach.util.threads import run_in_thread


async def back_up(config: Config, file: Path) -> Path | None:
    """Copies one moment of the config's store into a new SQLite file. The store itself is neither migrated nor changed.

    Returns:
        The file beside the backup that holds its key, or None if the key is the config's `secret_key`.
    """
    key_file = Path(f"{file}.key")
    for taken in (file, key_file, Path(f"{file}-wal")):
        if taken.exists():
            raise ReachError(f"{taken} exists. Name a new file for the backup.")
    if not file.parent.is_dir():
        raise ReachError(f"There is no folder {file.parent}. Create it, or name another place for the backup.")
    location, path = config.settings.store or "", Store(config, Clock()).path
    if not (location.startswith(POSTGRES) or (path and path.is_file())):
        raise ReachError(f"There is no store to back up: {f'{path} does not exist' if path else 'it is in memory'}.")
    try:
        # The backup gets its name only once it is whole.
        with tempfile.TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as folder:
            (draft := Path(folder, "backup")).touch(mode=0o600)
            if path:
                key = None if config.settings.secret_key else await run_in_thread(_key_of, path)
                await run_in_thread(_copy_sqlite, path, draft)
            else:
                from agentreach.storage.postgres.copy import copy_out

                key = await copy_out(location, config.origin.base, draft)
            if key:
                await run_in_thread(write_key, key_file, key)
            await run_in_thread(_publish, draft, file)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"The backup to {file} failed: {error}") from error
    return key_file if key else None


def _key_of(store: Path) -> str:
    return Path(f"{store}.key").read_text().strip()


def _copy_sqlite(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source, isolation_level=None)) as connection:
        # This applies to the copy alone, which can then shrink even if the original cannot.
        if not connection.execute("PRAGMA auto_vacuum").fetchone()[0]:
            connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
        connection.execute("VACUUM INTO ?", (str(target),))


def _publish(draft: Path, file: Path) -> None:
    with draft.open("rb+") as opened:
        os.fsync(opened.fileno())
    draft.rename(file)
