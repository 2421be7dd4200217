"""Starts, replaces and stops sources.

Sources join as they come. A first listing waits up to 10 s for them, and one that is down is tried again, at most 30 s
apart, while its last known tools stay.

`prefix: ""` keeps a source's bare names. Where a bare name is already taken, the source's name is put back in front.

A tool keeps the name that it was given. Where a model vendor would refuse that name, models are shown a portable one
with a hash, such as `crm_v2_5f1c09aa`, which depends on no other tool. Calls may use either.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from agentreach.config.settings import SourceEntry
from agentreach.core.adapter import Source
from agentreach.core.tool import Home
from agentreach.registry.catalogue import Catalogue
from agentreach.registry.retirement import Retirement
from agentreach.registry.source import SourceFeed
from agentreach.registry.stand_ins import StandIns
from agentreach.registry.status import StatusPublisher
from agentreach.registry.versions import Versions
from agentreach.storage.registry import UPSTREAM_TOPIC, UpstreamTable
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background

FIRST_LISTING_WAIT = 10.0


class SourceManager:
    """Runs a background task for each source, and passes the source's changes on to the catalogue."""

    def __init__(
        self,
        catalogue: Catalogue,
        store: Store,
        versions: Versions,
        retirement: Retirement,
        name_limit: int,
        stand_ins: StandIns,
    ) -> None:
        self.upstream = UpstreamTable(store)
        self.status = StatusPublisher(catalogue.feeds, store)
        self.joining: set[asyncio.Task[None]] = set()
        """A task for each source that has just started and has not answered yet."""
        self._catalogue = catalogue
        self._versions = versions
        self._publishes = store.maintains
        self._inspecting = store.inspecting
        self._retirement = retirement
        self._name_limit = name_limit
        self._stand_ins = stand_ins
        self._following: dict[SourceFeed, asyncio.Task[None]] = {}
        self._background = Background()
        store.signals.listen(UPSTREAM_TOPIC, self.reconsider)

    def make(self, name: str, home: Home, entry: SourceEntry, adapter: Source[Any]) -> SourceFeed:
        """Creates the feed for a source, without starting it."""
        return SourceFeed(name, home, entry, adapter, self._name_limit, self.upstream, self._stand_ins)

    def start(self, feed: SourceFeed) -> None:
        """Starts following a source, in place of any running source with the same name."""
        if (old := self._catalogue.feeds.get(feed.name)) and old is not feed:
            self._end(old)
        self._catalogue.feeds[feed.name] = feed
        self._retirement.track(feed.adapter)
        self.status.follow(feed)
        if self._inspecting:
            # A check that only read what was remembered would pass a server that no longer starts.
            feed.adapter.dormant = False
        feed.on_listing = partial(self._on_listing, feed)
        self._following[feed] = self._background.spawn(feed.follow())
        if not feed.tried.is_set():
            self.joining.add(waiting := self._background.spawn(self._first_listing(feed)))
            waiting.add_done_callback(self.joining.discard)
        feed.on_listing()

    def stop(self, name: str) -> None:
        """Stops a source, and removes its tools from the catalogue."""
        self._end(self._catalogue.feeds.pop(name))
        self._catalogue.changed()

    async def reconsider(self) -> None:
        """Rebuilds the tools of each source that has held changes, because a review may have decided them."""
        for feed in [feed for feed in self._catalogue.feeds.values() if feed.held]:
            await feed.reconsider()

    async def close(self) -> None:
        """Stops following every source."""
        await self._background.close()
        await self.status.close()

    def _on_listing(self, feed: SourceFeed) -> None:
        if feed.failure:
            self._catalogue.alert("tool.offline", feed.name, {"reason": feed.failure})
            return
        for name, digest in feed.held.items():
            self._catalogue.alert("change.held", name, {"source": feed.name, "digest": digest})
        self._catalogue.changed()
        if self._publishes and not all(tool.version for tool in feed.tools):
            self._background.spawn(self._number(feed))

    async def _number(self, feed: SourceFeed) -> None:
        await self._versions.number(tool for tool in self._catalogue.tools.values() if tool.source == feed.name)

    def _end(self, feed: SourceFeed) -> None:
        if following := self._following.pop(feed, None):
            following.cancel()
        feed.tried.set()
        self._retirement.retire(feed.adapter)

    @staticmethod
    async def _first_listing(feed: SourceFeed) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(FIRST_LISTING_WAIT):
                await feed.tried.wait()
