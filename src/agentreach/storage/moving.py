"""Moving a store from SQLite to PostgreSQL, and moving its key out of the database.

`reach store copy` copies every table in one transaction, and refuses a database that has data. `--from FILE` names
another SQLite file, and the target then defaults to the config's `store`.

A PostgreSQL store that an earlier version made without `secret_key` holds its own key. It still opens, with a warning.
`reach store move-key /etc/reach/store.key` writes the key to that new file and deletes it from the database. Running
servers carry on. Before each next starts, give it the key, as in `secret_key: ${file:/etc/reach/store.key}`. Earlier
backups still hold the key.
"""

import os
from pathlib import Path

from agentreach.config.load import Config
from agentreach.core.clock import Clock
from agentreach.core.errors import ReachError, needs_extra
from agentreach.storage.store import POSTGRES, Store
from agentreach.util.threads import run_in_thread


async def copy_store(config: Config, url: str) -> tuple[dict[str, int], Path | None]:
    """Copies the config's SQLite store into an empty PostgreSQL database. The key itself is never copied.

    Returns:
        The number of rows copied by table, and the key file if the store has such a file.
    """
    if not url.startswith(POSTGRES):
        raise ReachError("Give the database to copy into as a postgresql:// URL.")
    with needs_extra("postgres"):
        from agentreach.storage.postgres.copy import copy
    store = Store(config, Clock())
    if not (store.path and store.path.is_file()):
        raise ReachError("The config's `store` is not an existing SQLite file. Name the one to copy with --from.")
    await store.open()
    try:
        # Every process has a file here, so this also finds `reach mcp` and programs that embed Reach.
        others = set(await run_in_thread(os.listdir, f"{store.path}.processes")) - {store.database.process}
        in_use = any([await store.database.alive(process) for process in others])
    finally:
        await store.close()
    if in_use:
        raise ReachError("Reach is running on this store, and what it records next would be lost. Stop it first.")
    key_file = None if config.settings.secret_key else Path(f"{store.path}.key")
    return await copy(store.path, url, config.origin.base), key_file


async def move_key(config: Config, file: Path) -> None:
    """Writes the key that a PostgreSQL store holds to a new file, and only then deletes it from the database."""
    if not (config.settings.store or "").startswith(POSTGRES):
        raise ReachError("The config's `store` is not PostgreSQL. A SQLite file never holds its key.")
    database = Store(config, Clock()).database
    # Servers of an earlier version may be running on this store, so it is not migrated.
    await database.open(as_is=True)
    try:
        kept = "SELECT secret FROM store_key WHERE secret IS NOT NULL"
        if not (rows := "store_key" in await database.tables() and await database.read(kept)):
            raise ReachError("This store does not hold its key, so there is nothing to move.")
        await run_in_thread(write_key, file, rows[0][0])
        await database.change("UPDATE store_key SET secret = NULL", synced=True)
        # PostgreSQL would keep the earlier row in the table's file, and so in physical backups.
        await database.read("VACUUM FULL store_key")
    finally:
        await database.close()


def write_key(file: Path, secret: str) -> None:
    """Writes the key to a file. The file may already hold this key, so that an interrupted move can be repeated."""
    if file.exists() and file.read_bytes() != secret.encode():
        raise ReachError(f"{file} exists, and holds something else. Name a new file. The key was not moved.")
    file.touch(mode=0o600)
    with file.open("r+") as opened:
        opened.write(secret)
        opened.flush()
        os.fsync(opened.fileno())
