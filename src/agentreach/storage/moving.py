"""From SQLite to PostgreSQL."""

from agentreach.config.load import Config
from agentreach.core.clock import Clock
from agentreach.core.errors import ReachError
from agentreach.core.extras import needs_extra
from agentreach.storage.store import POSTGRES, Store


async def copy_store(config: Config, url: str) -> dict[str, int]:
    """Gives the rows copied, by table. A key from a key file goes along; a `secret_key` stays in the config."""
    if not url.startswith(POSTGRES):
        raise ReachError("Give the database to copy into as a postgresql:// URL.")
    with needs_extra("postgres"):
        from agentreach.storage.postgres.copying import copy
    store = Store(config, Clock())
    if not (store.path and store.path.is_file()):
        raise ReachError("The config's `store` is not an existing SQLite file. Name the one to copy with --from.")
    await store.open()
    try:
        servers = await store.peers.join()
    finally:
        await store.close()
    if servers:
        raise ReachError("A server is running on this store, and what it records next would be lost. Stop it first.")
    return await copy(store.path, url, config.origin.base, None if config.settings.secret_key else store.secret)
