"""The stage that gives a call its user's accounts, and the ways in which a host connects and removes accounts."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

from agentreach.accounts.consent import Consent
from agentreach.accounts.providers import Providers
from agentreach.accounts.refresh import Refresher, is_due
from agentreach.accounts.table import AccountTable, StoredAccount, Tokens, User
from agentreach.config.settings import Settings
from agentreach.core.account import Account, Auth, Connection, NeedsAuth
from agentreach.core.call import Call, Proceed
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.secrets import Secrets
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background

log = logging.getLogger("agentreach")

RecordChange = Callable[[str, str, str, JsonObject | None, Caller], Awaitable[None]]
Listener = Callable[[User, str], Coroutine[Any, Any, object]]

_LONGEST_TOKEN = 16_384
_ACCOUNTS_FOR_LISTING = 3
_LISTENERS_SECONDS = 5.0
"""How long connecting waits for the work that it resumes. Longer work goes on in the background."""


class Accounts:
    """Keeps each user's own accounts.

    Args:
        settings: The config, for its credentials and its public URL.
        store: Where the accounts are kept.
        secrets: Is told of each token that is used, so that the token is hidden.
        record: Writes a change to the audit.
    """

    def __init__(self, settings: Settings, store: Store, secrets: Secrets, record: RecordChange) -> None:
        self.clock = store.clock
        self.secrets = secrets
        self.providers = Providers(settings)
        self.table = AccountTable(store)
        self.consent = Consent(store, self.providers)
        self.refresher = Refresher(store, self.table, self.providers)
        self._record = record
        self._listeners: list[Listener] = []
        self._background = Background()

    async def require(self, credentials: Sequence[str], call: Call, proceed: Proceed) -> Outcome:
        """The stage: sets `call.accounts`, or ends the call with `needs_auth`.

        It comes before the cache, limits and approval, so that none is spent on a call that cannot run.
        """
        call.accounts = {}
        for name in credentials:
            account = call.accounts[name] = await self.account(call.caller, name)
            await account.token()
        return await proceed(call)

    async def account(self, caller: Caller, credential: str) -> Account:
        """Returns the account of the caller's user, or raises `NeedsAuth`."""
        if (stored := await self.table.get(_user_of(caller, credential), credential)) is None:
            raise NeedsAuth(await self.link(caller, credential))
        return _UserAccount(self, stored, caller)

    async def find(self, caller: Caller, credential: str) -> Account | None:
        """Returns the account of the caller's user, or None. Using the account never issues a link."""
        stored = await self.table.get(_user_of(caller, credential), credential)
        return stored and _UserAccount(self, stored, None)

    async def link(self, caller: Caller, credential: str) -> Auth:
        """Returns what the caller's user must do to connect an account."""
        return await self.consent.issue(_user_of(caller, credential), credential, _hosted_agent(caller))

    async def connect(
        self, caller: Caller, credential: str, token: str, refresh_token: str | None, expires_in: float | None
    ) -> Connection:
        """Stores tokens that the host already has, as an account of the caller's user."""
        self.providers.named(credential)
        for given in (token, *([] if refresh_token is None else [refresh_token])):
            text = given.strip() if isinstance(given, str) else ""
            if not (0 < len(text) <= _LONGEST_TOKEN and text.isascii() and text.isprintable()):
                raise CallError("invalid_params", f"A token is one line of 1 to {_LONGEST_TOKEN:,} ASCII characters.")
        if expires_in is not None and not 0 < expires_in < math.inf:
            raise CallError("invalid_params", "`expires_in` is a number of seconds above 0.")
        answer = {"access_token": token, "refresh_token": (refresh_token or "").strip(), "expires_in": expires_in}
        tokens = Tokens.granted(answer, self.clock.now())
        return await self._store(_user_of(caller, credential), credential, tokens, _host_name(caller.agent))

    async def confirm(self, id: str, user: User, agent: str | None) -> Connection:
        """Makes the tokens of a finished consent usable, if the person who gave consent is the link's own user.

        Args:
            id: The connection's id, which the browser brought to the host.
            user: Who is signed in to the host's site in that browser.
            agent: The agent whose host says so.
        """
        if (await self.consent.find(id, "authorized")).details.agent != agent:
            raise CallError("forbidden", "Only the host of the agent whose call made the link can confirm it.")
        return await self.confirm_as(id, user, _host_name(agent))

    async def confirm_for(self, caller: Caller, id: str) -> Connection:
        """Confirms a connection as the user and the host of a session."""
        return await self.confirm(id, _user_of(caller), caller.agent)

    async def implied_tenant(self, id: str, user: str) -> str:
        """Returns the tenant of a user whom the host names by id alone, unless that id could mean two people."""
        tenant = (await self.consent.find(id, "authorized")).user.tenant
        if tenant and await self.table.has_namesake(User(tenant, user)):
            raise CallError("forbidden", "Several tenants have a user with this id. Send `tenant` as well.")
        return tenant

    async def confirm_as(self, id: str, user: User, by: str) -> Connection:
        """Confirms a connection for a user whom `by` has identified. For any other user, the tokens are dropped."""
        link = await self.consent.take(id, "authorized")
        credential, tokens = link.details.credential, link.details.tokens
        if link.user != user or tokens is None:
            await self._audit(by, "account.refuse", link.user, credential)
            raise CallError("forbidden", "This link was made for another user, so nothing was connected.")
        return await self._store(user, credential, tokens, by)

    async def connections(self, caller: Caller) -> list[Connection]:
        """Lists the accounts of the caller's user."""
        return await self.table.connections(_user_of(caller))

    async def disconnect(self, caller: Caller, credential: str) -> bool:
        """Removes an account of the caller's user and revokes its tokens. Says whether there was an account."""
        if removed := await self.table.delete(user := _user_of(caller), credential):
            detail = {"revoked": await self._revoke(removed)}
            await self._audit(_host_name(caller.agent), "account.disconnect", user, credential, detail)
        else:
            self.providers.named(credential)
        return removed is not None

    async def connection_id(self, caller: Caller, credential: str) -> str | None:
        """Returns the id of the caller's account, which changes each time that the user connects."""
        stored = await self.table.load(_user_of(caller), credential)
        return stored and stored.id

    async def earliest(self, credential: str) -> list[Account]:
        """Returns a few of the accounts that were connected first, for a source that cannot be listed without one."""
        return [_UserAccount(self, each, None) for each in await self.table.earliest(credential, _ACCOUNTS_FOR_LISTING)]

    async def erase(self, user: str, tenant: str | None) -> None:
        """Removes all of a user's accounts, and revokes their tokens."""
        await asyncio.gather(*map(self._revoke, await self.table.erase(User(tenant or "", user))))

    def on_connect(self, listener: Listener) -> None:
        """Has `listener` called with the user and the credential, whenever this process connects an account."""
        self._listeners.append(listener)

    async def close(self) -> None:
        """Waits for the resumed work and the refreshes that are under way."""
        await self._background.drain()
        await self.refresher.close()

    async def _store(self, user: User, credential: str, tokens: Tokens, by: str) -> Connection:
        connection = await self.table.put(user, credential, tokens)
        for secret in filter(None, (tokens.access, tokens.refresh)):
            self.secrets.add_token(secret)
        await self._audit(by, "account.connect", user, credential)
        if started := [self._background.spawn(listener(user, credential)) for listener in self._listeners]:
            await asyncio.wait(started, timeout=_LISTENERS_SECONDS)
        return connection

    async def _revoke(self, account: StoredAccount) -> bool:
        """Asks the provider to end a removed account's tokens, and says whether it did.

        Tokens that are replaced or refused are not revoked, since some providers would end the person's others too.
        """
        if not ((settings := self.providers.credentials.get(account.credential)) and settings.user_oauth):
            return False
        try:
            client = await self.providers.client(account.credential)
            return await client.revoke(account.tokens.access, account.tokens.refresh)
        except CallError as error:
            log.warning("A user's %s account is removed, but may not be revoked: %s", account.credential, error.message)
            return False

    def _audit(
        self, by: str, action: str, user: User, credential: str, detail: JsonObject | None = None
    ) -> Awaitable[None]:
        return self._record(by, action, credential, detail, Caller(user=user.id, tenant=user.tenant or None))


@dataclass(slots=True)
class _UserAccount:
    """Implements `Account` for one caller, whose host is the one that can confirm a new link."""

    accounts: Accounts
    stored: StoredAccount
    caller: Caller | None

    @property
    def id(self) -> str:
        return self.stored.id

    async def token(self) -> str:
        tokens, clock = self.stored.tokens, self.accounts.clock
        if is_due(tokens, clock.now()):
            try:
                await self.renew()
            except CallError as error:
                # A refresh is tried early, so a provider's brief outage need not fail the call.
                if isinstance(error, NeedsAuth) or clock.now() >= (tokens.expires_at or 0):
                    raise
        self.accounts.secrets.add_token(token := self.stored.tokens.access)
        return token

    async def renew(self) -> None:
        if (fresh := await self.accounts.refresher.refreshed(self.stored)) is None:
            raise await self.needs_auth()
        self.stored = fresh
        if fresh.tokens.refresh:
            self.accounts.secrets.add_token(fresh.tokens.refresh)

    async def needs_auth(self) -> NeedsAuth:
        name = self.stored.credential
        return NeedsAuth(await self.accounts.link(self.caller, name) if self.caller else Auth(name))


def _user_of(caller: Caller, credential: str | None = None) -> User:
    if (user := User.of(caller)) is None:
        what = f"The credential '{credential[:100]}' is each user's own account" if credential else "Users own accounts"
        raise CallError("forbidden", f"{what}, and this session has no user. The host must open it with `user`.")
    return user


def _hosted_agent(caller: Caller) -> str | None:
    """Returns the agent that has a host. An agent that another agent called has none of its own."""
    return caller.above[0].agent if caller.above else caller.agent


def _host_name(agent: str | None) -> str:
    return f"host of {agent or 'owner'}"
