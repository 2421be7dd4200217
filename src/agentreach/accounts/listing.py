"""Lists a source again when an account is connected, if the source could not be listed without one."""

import asyncio

from agentreach.accounts.table import CONNECTED, User
from agentreach.registry.registry import Registry
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background


class Relister:
    """Spares the first user of such a source the wait for the registry's next retry, in every process."""

    def __init__(self, store: Store, registry: Registry) -> None:
        self._registry = registry
        self._background = Background()
        store.signals.listen(CONNECTED, self._signalled)

    async def after_connect(self, user: User, credential: str) -> None:
        """Lists the waiting sources, so that their tools are there when the host's request returns."""
        await self._relist()

    async def close(self) -> None:
        """Cancels the listings that are under way."""
        await self._background.close()

    async def _signalled(self) -> None:
        self._background.spawn(self._relist())

    async def _relist(self) -> None:
        if self._registry.own_tools.private_feeds:
            # The user's MCP clients must hear of the tools that they now have.
            self._registry.changed()
        # A first listing that is still under way may have looked for accounts before this one was stored.
        await self._registry.wait_for_sources()
        waiting = [feed for feed in self._registry.feeds.values() if feed.failure and feed.adapter.waits_for_account]
        # The feed retries and reports a failure by itself.
        await asyncio.gather(*(feed.refresh() for feed in waiting), return_exceptions=True)
