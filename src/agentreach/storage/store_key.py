"""The one key that every process on a store must use."""

import logging
import secrets

from agentreach.core.errors import StoreError
from agentreach.storage.database import Database
from agentreach.storage.vault import Vault

log = logging.getLogger("agentreach")

_SELECT = "SELECT proof, secret FROM store_key"
_MOVE_ADVICE = "Run `reach store move-key FILE` to take it out."


async def agreed_secret(database: Database, given: str | None, *, required: bool) -> str:
    """Checks a key against the store's, and returns the key to use. The first process sets the store's key.

    Args:
        database: The open database. It holds a proof of the key, and in older PostgreSQL stores the key itself.
        given: The key from the config or the key file, if there is one.
        required: Whether a new store must be given a key. Otherwise it gets one that ends with this process.
    """
    rows = await database.read(_SELECT)
    if not rows:
        if required and not given:
            raise StoreError(
                "A new PostgreSQL store needs `secret_key`, so that its key is not kept beside its data. "
                "Make one, as with `openssl rand -base64 32`, and give every replica the same."
            )
        given = given or secrets.token_urlsafe(32)
        first = ("INSERT INTO store_key VALUES (1, ?, NULL) ON CONFLICT DO NOTHING", (Vault(given).seal_bytes(b""),))
        _, rows = await database.write(first, (_SELECT, ()), synced=True)
    proof, kept = rows[0]
    if kept and given not in (None, kept):
        raise StoreError(
            f"This store holds its own key, which is not `secret_key`. Remove that setting. {_MOVE_ADVICE}"
        )
    if kept:
        log.warning("The store's key is in its database, where anyone with a backup can read it. %s", _MOVE_ADVICE)
    chosen: str | None = given or kept
    if chosen is None:
        raise StoreError("This config has no key for the store. Set the store's `secret_key`, or restore its key file.")
    try:
        Vault(chosen).open_bytes(proof)
    except StoreError as error:
        raise StoreError(f"{error} Every replica needs the same `secret_key`.") if required else error from None
    return chosen
