"""Refreshes an account's tokens once, however many calls and processes want that.

A provider that rotates refresh tokens accepts each only once, and may revoke the account on seeing one again. So the
calls of one process share a task, and the processes take turns by claiming the account's row.

After a 401, the token is refreshed and the request is sent once more. A second 401 gives `needs_auth`. An account is
removed when its provider refuses the refresh token, but not when the provider is down or refuses Reach's own secret.
`disconnect` deletes Reach's copy of the tokens, and does not revoke them at the provider.
"""

import asyncio

from agentreach.accounts.providers import Providers
from agentreach.accounts.table import AccountTable, StoredAccount, Tokens
from agentreach.core.errors import CallError, Declined, Unreachable
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background, Polling

_LONGEST_WAIT = 25.0
"""For another process, whose discovery and refresh each have a timeout."""
_NOT_THE_USERS_FAULT = frozenset(
    {"invalid_client", "incorrect_client_credentials", "invalid_request", "invalid_scope", "unsupported_grant_type"}
    | {"server_error", "temporarily_unavailable", "slow_down"}
)
"""The refusals that leave an account stored. A wrong client secret must not disconnect every user."""


class Refresher:
    """Replaces access tokens that have expired or been rejected."""

    def __init__(self, store: Store, table: AccountTable, providers: Providers) -> None:
        self._store = store
        self._table = table
        self._providers = providers
        self._running: dict[str, asyncio.Task[StoredAccount | CallError | None]] = {}
        self._background = Background()

    async def refreshed(self, stale: StoredAccount) -> StoredAccount | None:
        """Returns the account with newer tokens, or None if it is revoked, removed or has no refresh token.

        Raises:
            CallError: The provider could not be asked. The account is kept.
        """
        while True:
            if (task := self._running.get(stale.id)) is None or task.done():
                task = self._running[stale.id] = self._background.spawn(self._refresh(stale))
            # A caller's timeout must not break off the refresh, whose answer holds the only valid refresh token.
            result = await asyncio.shield(task)
            if isinstance(result, CallError):
                failure = Unreachable if result.outage else Declined
                raise failure(f"The user's {stale.credential} account could not be refreshed. {result.message}")
            # The task may have been started for older tokens, and have ended with the very tokens that are stale.
            if result is None or result.serial > stale.serial:
                return result

    async def close(self) -> None:
        """Waits for the refreshes that are under way."""
        await self._background.drain()

    async def _refresh(self, stale: StoredAccount) -> StoredAccount | CallError | None:
        try:
            return await self._in_turn(stale)
        except CallError as error:
            return error
        finally:
            del self._running[stale.id]

    async def _in_turn(self, stale: StoredAccount) -> StoredAccount | None:
        polling, database = Polling(), self._store.database
        while (current := await self._table.load(stale.user, stale.credential)) and current.id == stale.id:
            if current.serial > stale.serial and not is_due(current.tokens, self._store.clock.now()):
                return current
            if not (current.tokens.refresh and self._providers.named(current.credential).user_oauth):
                break
            if current.refresher not in ("", database.process) and await database.alive(current.refresher):
                if polling.waited > _LONGEST_WAIT:
                    raise Unreachable("Another process is still refreshing it.")
                await polling.wait()
            elif await self._table.claim(current):
                await self._ask_provider(current, current.tokens.refresh)
                latest = await self._table.load(stale.user, stale.credential)
                return latest if latest and latest.id == stale.id else None
        return None

    async def _ask_provider(self, account: StoredAccount, refresh_token: str) -> None:
        """Stores the provider's new tokens, or removes the account if the provider has revoked it."""
        tokens, now = account.tokens, self._store.clock.now()
        try:
            client = await self._providers.client(account.credential)
            from agentreach.oauth import GrantRefused

            try:
                tokens = Tokens.granted(await client.refresh(refresh_token), now)
                tokens.refresh = tokens.refresh or refresh_token
            except GrantRefused as refusal:
                if refusal.reason in _NOT_THE_USERS_FAULT:
                    raise
                await self._table.drop(account)
        finally:
            await self._table.release(account, tokens)


def is_due(tokens: Tokens, now: float) -> bool:
    """Says whether an access token has expired, or is about to."""
    return tokens.renew_at is not None and now >= tokens.renew_at
