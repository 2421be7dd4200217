"""The table of connected accounts, and the cache that spares most calls a query."""

import asyncio
import math
import secrets
from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple, Self

import msgspec
from cachetools import FIFOCache
from msgspec import Struct

from agentreach.core.account import Connection
from agentreach.core.call import Statement
from agentreach.core.caller import Caller
from agentreach.core.clock import as_datetime
from agentreach.core.codec import JsonObject
from agentreach.core.errors import StoreError
from agentreach.storage.database import Row
from agentreach.storage.store import Store

CONNECTED = "accounts.connected"
"""The topic that is signalled when an account is connected."""
_REMOVED = "accounts.removed"

_CACHED_ACCOUNTS = 20_000
_CACHE_LEASE = 0.2
"""The real seconds for which a process trusts its cache without asking whether any account was removed."""
_RENEW_EARLY = 60.0

OWNED = "tenant = ? AND user_id = ?"
_NAMING_USERS = ("accounts", "account_links", "sessions")
_COLUMNS = "tenant, user_id, credential, id, serial, refresher, tokens"
_SELECT = f"SELECT {_COLUMNS} FROM accounts"


class User(NamedTuple):
    """One person. Two tenants' users are two people even if they have the same id."""

    tenant: str
    """Empty for a user without a tenant."""
    id: str

    @classmethod
    def of(cls, caller: Caller) -> Self | None:
        """Returns the caller's user, or None if the host has named none."""
        return cls(caller.tenant or "", caller.user) if caller.user else None


class Tokens(Struct):
    """The secrets of one account, and the times at which the access token is due for a refresh and expires."""

    access: str
    refresh: str | None = None
    renew_at: float | None = None
    expires_at: float | None = None

    @classmethod
    def granted(cls, answer: JsonObject, now: float) -> Self:
        """Reads a token endpoint's answer to a request that was sent at `now`."""
        tokens = cls(answer["access_token"].strip(), answer.get("refresh_token") or None)
        if lifetime := float(answer.get("expires_in") or 0):
            tokens.expires_at = now + lifetime
            tokens.renew_at = tokens.expires_at - (min(_RENEW_EARLY, lifetime / 10) if tokens.refresh else 0)
        return tokens


class StoredAccount(NamedTuple):
    """One row of the table, decrypted."""

    user: User
    credential: str
    id: str
    serial: int
    """Rises with each refresh."""
    refresher: str
    """The process that is refreshing the tokens. Empty if none is."""
    tokens: Tokens


class AccountTable:
    """Stores users' tokens, encrypted.

    A cached account must not outlive its removal on another process. So each process checks for removals whenever
    its lease on the cache has run out, and a removal returns only once every lease from before it has.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        self._cache: FIFOCache[tuple[User, str], StoredAccount] = FIFOCache(_CACHED_ACCOUNTS)
        self._removals: Sequence[Row] = ()
        self._leased_until = -math.inf

    async def get(self, user: User, credential: str) -> StoredAccount | None:
        """Returns a user's account, or None. Its tokens may since have been refreshed by another process."""
        if (now := monotonic()) >= self._leased_until:
            removals = await self._database.look_up("SELECT serial FROM signals WHERE topic = ?", _REMOVED)
            if removals != self._removals:
                self._forget_cached()
            self._removals, self._leased_until = removals, now + _CACHE_LEASE
        return self._cache.get((user, credential)) or await self.load(user, credential)

    async def load(self, user: User, credential: str) -> StoredAccount | None:
        """Reads a user's account from the store, or returns None."""
        # If an account is removed during the query, what was read goes into a cache that is no longer used.
        cache = self._cache
        rows = await self._database.look_up(f"{_SELECT} WHERE {OWNED} AND credential = ?", *user, credential)
        if not rows:
            return None
        account = cache[user, credential] = self._account(rows[0])
        return account

    async def earliest(self, credential: str, limit: int) -> list[StoredAccount]:
        """Returns the accounts of a credential that were connected first."""
        rows = await self._database.read(f"{_SELECT} WHERE credential = ? ORDER BY connected LIMIT {limit}", credential)
        return [self._account(row) for row in rows]

    async def connections(self, user: User) -> list[Connection]:
        """Lists a user's accounts by the names of their credentials."""
        rows = await self._database.read(f"SELECT credential, connected FROM accounts WHERE {OWNED} ORDER BY 1", *user)
        return [Connection(credential, as_datetime(connected)) for credential, connected in rows]

    async def latest(self, tenant: str | None, user: str | None, limit: int) -> list[tuple[User, Connection]]:
        """Lists the accounts that were connected last, optionally only those of one tenant or user id."""
        tests = {test: value for test, value in (("tenant = ?", tenant), ("user_id = ?", user)) if value is not None}
        rows = await self._database.read(
            f"SELECT tenant, user_id, credential, connected FROM accounts WHERE {' AND '.join(tests) or 'TRUE'} "
            f"ORDER BY connected DESC LIMIT {limit}",
            *tests.values(),
        )
        return [(User(*owner), Connection(name, as_datetime(connected))) for *owner, name, connected in rows]

    async def has_namesake(self, user: User) -> bool:
        """Says whether another tenant is known to have a user with the same id."""
        selects = [f"SELECT 1 FROM {table} WHERE COALESCE(tenant, '') != ? AND user_id = ?" for table in _NAMING_USERS]
        return bool(await self._database.read(f"{' UNION ALL '.join(selects)} LIMIT 1", *user * len(selects)))

    async def put(self, user: User, credential: str, tokens: Tokens) -> Connection:
        """Stores an account, in place of any that the user has for the credential."""
        now = self._store.clock.now()
        replaced, *_ = await self._database.write(
            (f"DELETE FROM accounts WHERE {OWNED} AND credential = ? RETURNING id", (*user, credential)),
            self.insert(user, credential, tokens, now),
            self._store.signals.signal(CONNECTED),
            synced=True,
        )
        if replaced:
            await self._remove()
        return Connection(credential, as_datetime(now))

    def insert(self, user: User, credential: str, tokens: Tokens, now: float) -> Statement:
        """Returns the statement that stores an account under a new id."""
        return (
            "INSERT INTO accounts VALUES (?, ?, ?, ?, 0, '', ?, ?) ON CONFLICT (user_id, tenant, credential) DO UPDATE "
            "SET id = excluded.id, refresher = '', tokens = excluded.tokens, connected = excluded.connected",
            (*user, credential, secrets.token_hex(12), self._store.vault.seal(tokens), now),
        )

    async def delete(self, user: User, credential: str) -> StoredAccount | None:
        """Removes and returns an account, or returns None if there was none."""
        delete = f"DELETE FROM accounts WHERE {OWNED} AND credential = ? RETURNING {_COLUMNS}"
        rows, *_ = await self._remove((delete, (*user, credential)))
        return self._account(rows[0]) if rows else None

    async def erase(self, user: User) -> list[StoredAccount]:
        """Removes and returns a user's accounts. The links and waits that would lead to more go too."""
        pending = ((f"DELETE FROM {table} WHERE {OWNED}", user) for table in ("account_links", "account_waits"))
        rows, *_ = await self._remove((f"DELETE FROM accounts WHERE {OWNED} RETURNING {_COLUMNS}", user), *pending)
        return [self._account(row) for row in rows]

    async def claim(self, account: StoredAccount) -> bool:
        """Makes this process the one that refreshes an account. It fails if the row has changed since it was read."""
        test, values = _unchanged(account)
        update = f"UPDATE accounts SET refresher = ? WHERE {test} AND refresher = ? RETURNING id"
        return bool(await self._database.change(update, self._database.process, *values, account.refresher))

    async def release(self, account: StoredAccount, tokens: Tokens) -> None:
        """Ends a refresh, and stores the tokens to use from now on."""
        test, values = _unchanged(account)
        update = (
            f"UPDATE accounts SET tokens = ?, serial = serial + ?, refresher = '' WHERE {test}",
            (self._store.vault.seal(tokens), int(tokens is not account.tokens), *values),
        )
        try:
            await self._database.write(update, synced=True)
        except StoreError:
            # The provider has retired the old refresh token, so the new one must not be lost.
            await self._store.commit_eventually(update)

    async def drop(self, account: StoredAccount) -> None:
        """Removes an account that its provider has revoked, unless the user has connected again."""
        test, values = _unchanged(account)
        await self._remove((f"DELETE FROM accounts WHERE {test}", values))

    async def _remove(self, *statements: Statement) -> list[list[Row]]:
        """Commits the statements, and returns once no process can still have what they removed in its cache."""
        try:
            rows = await self._database.write(*statements, self._store.signals.signal(_REMOVED), synced=True)
        finally:
            self._forget_cached()
        if await self._database.is_shared():
            await asyncio.sleep(_CACHE_LEASE)
        return rows

    def _forget_cached(self) -> None:
        self._cache = FIFOCache(_CACHED_ACCOUNTS)

    def _account(self, row: Row) -> StoredAccount:
        tenant, user, credential, id, serial, refresher, sealed = row
        tokens = msgspec.json.decode(self._store.vault.open_bytes(sealed), type=Tokens)
        return StoredAccount(User(tenant, user), credential, id, serial, refresher, tokens)


def _unchanged(account: StoredAccount) -> tuple[str, tuple[object, ...]]:
    test = f"{OWNED} AND credential = ? AND id = ? AND serial = ?"
    return test, (*account.user, account.credential, account.id, account.serial)
