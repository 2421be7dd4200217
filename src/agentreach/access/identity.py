"""Authentication: from a bearer secret to its holder. Only hashes of keys and tokens are kept.

A session token survives a restart. It ends early if the host key that asked for it ends, or if its agent leaves the
config.

After a rotation, the holder's other keys work for `grace` more seconds, 0 by default. The routes under
`/v1/admin/keys`, `reach.identity.rotate` and `reach.identity.revoke` do the same as `reach keys`. A change is audited,
survives a restart and reaches every process on the store.
"""

import asyncio
import hashlib
import secrets
from typing import TYPE_CHECKING, cast

from agentreach.access.principal import KeyKind, Principal
from agentreach.config.settings import Settings
from agentreach.core.caller import Caller
from agentreach.core.clock import HOUR
from agentreach.core.errors import CallError
from agentreach.core.model import suggest
from agentreach.storage.changes import OWNER, Record
from agentreach.storage.keys import TOPIC, KeyTable, StoredKey
from agentreach.storage.sessions import SessionTable
from agentreach.storage.store import Store

if TYPE_CHECKING:
    from agentreach.access.jwt import Jwts

__all__ = ["ADMIN", "Identity", "KeyKind", "Principal"]

ADMIN = "admin"
"""The name of the operator who holds `operator_key`."""
TOKEN_LIFETIME = HOUR

_TOKEN = "reach_session_"


class Identity:
    """Authenticates keys, session tokens and JWTs, and issues and revokes keys and tokens.

    Args:
        settings: The settings that define the agents, operators, providers and their keys.
        store: The store that holds issued keys and revocations.
        record: Writes an operator's change to the audit.
    """

    def __init__(self, settings: Settings, store: Store, record: Record) -> None:
        self._record = record
        self._store = store
        self._table = KeyTable(store)
        self._sessions = SessionTable(store)
        self._stored: list[StoredKey] = []
        # Held from reading the keys to indexing them, so that an older list never replaces a newer one.
        self._changing = asyncio.Lock()
        self.configure(settings)
        store.signals.listen(TOPIC, self.load)

    def configure(self, settings: Settings) -> None:
        """Replaces the configured keys and JWT settings with those in `settings`."""
        self._settings = settings
        self.jwts: Jwts | None = None
        if settings.jwt:
            from agentreach.access import jwt

            self.jwts = jwt.Jwts(settings.jwt, settings.agents, self._store.clock)
        self._configured = [
            StoredKey(_hash(key), *_holder(where), issued=False, revoked=None) for where, key in settings.keys().items()
        ]
        self._index()

    async def load(self) -> None:
        """Reads the issued and revoked keys from the store."""
        async with self._changing:
            await self._read()

    def by_key(self, secret: str) -> Principal | None:
        """Returns the holder of a valid key, or None. Unlike `authenticate`, this needs no I/O."""
        return self.by_hash(_hash(secret))

    async def authenticate(self, secret: str) -> Principal:
        """Returns the holder of a key, a session token or a JWT. Raises `CallError` if the secret is not valid."""
        if principal := self.by_key(secret) or await self._by_token(secret):
            return principal
        if self.jwts and secret.count(".") == 2:
            return await self.jwts.principal(secret, _hash(secret))
        raise CallError("unauthenticated", "The key or token is unknown, expired or revoked.")

    async def issue_token(self, caller: Caller, issuer: Principal | None = None) -> tuple[str, float]:
        """Returns a new token for an open session, and the time at which the token expires.

        Args:
            caller: The session.
            issuer: The host that asked for the token. The token also ends when that host's key does.
        """
        token, expires = _TOKEN + secrets.token_urlsafe(32), self._store.clock.now() + TOKEN_LIFETIME
        await self._sessions.add_token(_hash(token), caller, issuer.key_hash if issuer else None, expires)
        return token, expires

    async def rotate(self, kind: KeyKind, name: str, *, grace: float = 0, by: str = OWNER) -> str:
        """Issues a new key and returns it. The key cannot be shown again.

        Args:
            kind: The kind of holder.
            name: The holder's name.
            grace: The seconds for which the holder's other keys go on working.
            by: Who made the change, for the audit.
        """
        key, stored = _new_key(kind, name)
        await self._replace(kind, name, grace, stored)
        await self._record(by, "key.rotate", name, {"kind": kind, "grace": grace})
        return key

    async def revoke(self, kind: KeyKind, name: str, *, by: str = OWNER) -> None:
        """Ends every key of a holder, including a key that is still in the config file.

        Args:
            kind: The kind of holder.
            name: The holder's name.
            by: Who made the change, for the audit.
        """
        await self._replace(kind, name, 0)
        await self._record(by, "key.revoke", name, {"kind": kind})

    async def first_admin_key(self) -> str | None:
        """Issues and returns a key for the admin, or returns None if the admin has ever had a key."""
        if any((key.kind, key.name) == ("operator", ADMIN) for key in [*self._configured, *self._stored]):
            return None
        key, stored = _new_key("operator", ADMIN)
        first = await self._table.put_first(stored)
        await self.load()
        return key if first else None

    async def _replace(self, kind: KeyKind, name: str, grace: float, *new: StoredKey) -> None:
        if self._principal(StoredKey("", kind, name, False, None)) is None:
            others = {"operator": [ADMIN, *self._settings.operators], "provider": [*self._settings.providers]}
            known = others.get(kind, [*self._settings.agents])
            raise CallError("not_found", f"There is no such {kind} as '{name}'. {suggest(name, known)}")
        async with self._changing:
            await self._read()
            # With no grace it ends at 0, and not now, which a clock that is behind would not have reached.
            end = self._store.clock.now() + grace if grace > 0 else 0
            old = [key for key in self._known.values() if (key.kind, key.name) == (kind, name)]
            await self._table.put(
                [*(key._replace(revoked=end if key.revoked is None else min(key.revoked, end)) for key in old), *new]
            )
            await self._read()

    async def _read(self) -> None:
        self._stored = await self._table.all()
        self._index()

    async def _by_token(self, secret: str) -> Principal | None:
        found = await self._sessions.by_token(_hash(secret)) if secret.startswith(_TOKEN) else None
        if found is None:
            return None
        caller, issuer = found
        if (issuer and not self.by_hash(issuer)) or (caller.agent and caller.agent not in self._settings.agents):
            return None
        return Principal("token", caller.agent or "owner", caller)

    def by_hash(self, key_hash: str) -> Principal | None:
        """Returns the holder of the key with this hash, or None if the key is not valid."""
        principal, revoked = self._principals.get(key_hash, (None, None))
        return principal if revoked is None or self._store.clock.now() < revoked else None

    def _index(self) -> None:
        # A stored row for a config key says only when it ends, so taking the key out of the file ends it at once.
        configured = {key.hash: key for key in self._configured}
        self._known = configured | {
            key.hash: configured.get(key.hash, key)._replace(revoked=key.revoked)
            for key in self._stored
            if key.issued or key.hash in configured
        }
        self._principals = {key.hash: (self._principal(key), key.revoked) for key in self._known.values()}

    def _principal(self, key: StoredKey) -> Principal | None:
        kind = cast(KeyKind, key.kind)
        if kind == "provider":
            return Principal(kind, key.name, key_hash=key.hash) if key.name in self._settings.providers else None
        if kind != "operator":
            known = key.name in self._settings.agents
            return Principal(kind, key.name, Caller(key.name), key_hash=key.hash) if known else None
        operator = self._settings.operators.get(key.name)
        if operator is None:
            return Principal.operator(ADMIN, ["admin"], key.hash) if key.name == ADMIN else None
        return Principal.operator(key.name, operator.roles, key.hash, operator.tenant)


def _new_key(kind: KeyKind, name: str) -> tuple[str, StoredKey]:
    key = f"reach_{kind}_{secrets.token_urlsafe(32)}"
    return key, StoredKey(_hash(key), kind, name, issued=True, revoked=None)


def _holder(where: tuple[str | int, ...]) -> tuple[str, str]:
    if where[0] == "providers":
        return "provider", str(where[1])
    if where[0] == "agents":
        return "host" if where[2] == "host_key" else "agent", str(where[1])
    return "operator", str(where[1]) if where[0] == "operators" else ADMIN


def _hash(secret: str) -> str:
    """Hashes a secret with SHA-256. Keys are random and long, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()
