"""Shares each source's state and log with the other processes on the store, and restarts a source in all of them.

`reach status` and `reach logs` also see the sources that another process runs on the same store, such as an editor's
`reach mcp`. If no process runs a source, they try it. Over REST, use `GET /v1/admin/sources`, `GET
/v1/admin/sources/{name}/logs` and `POST /v1/admin/sources/{name}/restart`. In Python, `reach.admin` has
`reports.sources()`, `reports.source_log(name)` and `restart_source(name)`.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from agentreach.core.clock import Clock
from agentreach.core.errors import StoreError
from agentreach.registry.source import SourceFeed
from agentreach.storage.source_status import LIFETIME, RESTART_TOPIC, SourceReport, SourceStatusTable
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background

# A server may print many lines a second, and they share one write.
_PUBLISH_DELAY = 0.3


def report_on(feed: SourceFeed) -> SourceReport:
    """Returns a source's state and log in this process."""
    status = feed.adapter.status
    tools = sum(not tool.passthrough for tool in feed.tools)
    return SourceReport(feed.name, status.state, status.reason, tools, status.log())


class StatusPublisher:
    """Writes a source's report to the store soon after each change."""

    def __init__(self, feeds: Mapping[str, SourceFeed], store: Store) -> None:
        self.table = SourceStatusTable(store)
        self._feeds = feeds
        self._publishes = store.maintains
        self._changed: set[str] = set()
        self._background = Background()
        self._following = False
        store.signals.listen(RESTART_TOPIC, self._restart_requested)

    def follow(self, feed: SourceFeed) -> None:
        """Publishes a source's report now, and whenever the report changes."""
        if not self._publishes:
            return
        if not self._following:
            self._following = True
            self._background.every(LIFETIME / 2, Clock(), self._renew)
        feed.adapter.status.on_change = lambda: self._note(feed.name)
        self._note(feed.name)

    async def restart(self, name: str) -> None:
        """Restarts a source in every process that runs it."""
        self._feeds[name].restart()
        await self.table.request_restart(name)

    async def close(self) -> None:
        """Publishes what is outstanding, and stops."""
        self._publishes = False
        await self._background.close()
        await self._publish()

    def _note(self, name: str) -> None:
        if self._publishes:
            if not self._changed:
                self._background.spawn(self._publish_soon())
            self._changed.add(name)

    async def _renew(self) -> None:
        for name in self._feeds:
            self._note(name)

    async def _publish_soon(self) -> None:
        await asyncio.sleep(_PUBLISH_DELAY)
        await self._publish()

    async def _publish(self) -> None:
        changed, self._changed = self._changed, set()
        if reports := [report_on(self._feeds[name]) for name in changed if name in self._feeds]:
            with suppress(StoreError):
                await self.table.put(reports)

    async def _restart_requested(self) -> None:
        for name in await self.table.take_restarts() if self._publishes else ():
            if feed := self._feeds.get(name):
                feed.restart()
