"""Shows each user only those tools of a source that the user's own account lists too.

This concerns a source that was listed with one user's account, since even the names of its tools and arguments may be
about that user. A user whose account gives no list is shown the source's `connect` tool instead. A tool that a grant
names exactly is shown to every user of that agent, and a tool that is not shown can still be called by its name.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from agentreach.core.account import Account
from agentreach.core.adapter import CONNECT
from agentreach.core.caller import Caller
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.errors import CallError
from agentreach.core.tool import Tool
from agentreach.registry.review import digest_of
from agentreach.registry.source import SourceFeed

_LIFETIME = 5 * MINUTE
_RETRY_SECONDS = 10.0
_LISTING_SECONDS = 10.0

_Offers = frozenset[tuple[str, str]]
"""The target and the digest of each tool that an account lists."""


class _OwnList(NamedTuple):
    account: str
    shared: object
    """The source's own listing at that time. When it changes, the account's list has probably changed too."""
    offers: _Offers | None
    expires: float


class OwnTools:
    """Fetches and caches what each user's account lists."""

    def __init__(self, feeds: Mapping[str, SourceFeed], clock: Clock) -> None:
        self._feeds = feeds
        self._clock = clock
        self._lists: LRUCache[tuple[str, str | None, str | None], _OwnList] = LRUCache(10_000)
        self._shown: LRUCache[object, tuple[Mapping[str, Tool], Mapping[str, Tool]]] = LRUCache(64)

    @property
    def private_feeds(self) -> list[SourceFeed]:
        """The sources that were listed with one user's account."""
        return [feed for feed in self._feeds.values() if feed.private_to]

    async def load(self, caller: Caller) -> None:
        """Brings the lists of the caller's user up to date. Until then, `shown` may leave out the user's tools."""
        for feed in self.private_feeds if caller.user else ():
            key, accounts = (feed.name, caller.tenant, caller.user), feed.adapter.environment.accounts()
            if account := await accounts.find(caller, feed.private_to or ""):
                self._lists[key] = await self._current(feed, account, self._lists.get(key))
            else:
                self._lists.pop(key, None)

    def shown(
        self, caller: Caller, granted: Mapping[str, Tool], is_named: Callable[[Tool], bool]
    ) -> Mapping[str, Tool]:
        """Returns the granted tools that the caller may be shown, as one object for as long as they stay the same.

        Args:
            caller: Who asks. The owner sees every tool, unless the session has a user.
            granted: The tools that are granted to the caller.
            is_named: Says whether one of the caller's grants names a tool exactly.
        """
        if not (feeds := self.private_feeds) or not (caller.agent or caller.user):
            return granted
        lists = {feed.name: self._lists.get((feed.name, caller.tenant, caller.user)) for feed in feeds}
        own = {source: each and each.offers for source, each in lists.items()}

        def is_shown(tool: Tool) -> bool:
            if tool.source is None or tool.source not in own:
                return True
            if tool.target == CONNECT:
                return bool(caller.user) and own[tool.source] is None
            offer = tool.target, self._feeds[tool.source].digests.get(tool.target)
            return offer in (own[tool.source] or ()) or is_named(tool)

        if (key := (id(granted), bool(caller.user), *own.items())) not in self._shown:
            # Keeping `granted` keeps its id from being used again.
            self._shown[key] = granted, {name: tool for name, tool in granted.items() if is_shown(tool)}
        return self._shown[key][1]

    async def _current(self, feed: SourceFeed, account: Account, known: _OwnList | None) -> _OwnList:
        """Returns an account's list. While the server gives none, the last known list stays."""
        known, shared = known if known and known.account == account.id else None, feed.digests
        if known and known.shared == shared and self._clock.now() < known.expires:
            return known
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                listed = await feed.adapter.offers_for(account)
        except (CallError, TimeoutError):
            return _OwnList(account.id, shared, known.offers if known else None, self._clock.now() + _RETRY_SECONDS)
        offers = frozenset((offer.target, digest_of(offer)) for offer in listed)
        return _OwnList(account.id, shared, offers, self._clock.now() + _LIFETIME)
