"""The one key that every process on a store must use."""

import secrets

from agentreach.core.errors import StoreError
from agentreach.storage.database import Database
from agentreach.storage.vault import Vault

_SELECT = "SELECT proof, secret FROM store_key"


async def agreed_secret(database: Database, given: str | None) -> str:
    """`given`, if it is the store's key. With none given, the one in the database, which the first process makes."""
    rows = await database.read(_SELECT)
    if not rows:
        secret = given or secrets.token_urlsafe(32)
        first = (Vault(secret).seal_bytes(b""), None if given else secret)
        _, rows = await database.write(
            ("INSERT INTO store_key VALUES (1, ?, ?) ON CONFLICT DO NOTHING", first), (_SELECT, ()), synced=True
        )
    proof, kept = rows[0]
    chosen: str | None = given or kept
    if chosen is None:
        raise StoreError("The store is encrypted with a `secret_key`, and this config has none. Set the same one.")
    Vault(chosen).open_bytes(proof)
    return chosen
