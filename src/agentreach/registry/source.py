"""Keeps the tools of one source up to date, and keeps them in the catalogue while the source is down."""

import asyncio
import logging
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from pydantic import ValidationError

from agentreach.config.settings import SourceEntry
from agentreach.core.adapter import Listing, Offer, Source
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import LONGEST_NAME, Home, Tool, wire_name
from agentreach.registry.builder import build_tool, infer_effect
from agentreach.registry.overrides import Overrides
from agentreach.registry.review import digest_of, reviewed
from agentreach.registry.stand_ins import OfflineSource, StandIns
from agentreach.storage.registry import UpstreamTable

log = logging.getLogger("agentreach")

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 30.0
# A hung attempt is given up, or the source could never join on recovery.
_LISTING_TIMEOUT = 120.0

_definition = attrgetter("spec", "adapter.settings", "effect", "target", "broad", "problems")


class SourceFeed:
    """Lists one source, and builds its tools with the overrides and the review applied."""

    def __init__(
        self,
        name: str,
        home: Home,
        entry: SourceEntry,
        adapter: Source[Any],
        name_limit: int,
        table: UpstreamTable,
        stand_ins: StandIns,
    ) -> None:
        self.name = name
        self.home = home
        self.entry = entry
        self.adapter = adapter
        self.tools: list[Tool] = []
        self.by_name: dict[str, Tool] = {}
        self.held: dict[str, str] = {}
        """For each tool whose upstream definition is not the accepted one, that definition's digest."""
        self.display: dict[str, JsonObject] = {}
        """Each offer's `display`, by the source's own name for the tool."""
        self.private_to: str | None = None
        """The credential of the user's account that the source was listed with, if it was."""
        self.digests: dict[str, str] = {}
        """For such a source, the digest of each definition that is served, by its target."""
        self.failure: str | None = None
        self.problems: list[str] = []
        self.tried = asyncio.Event()
        """Is set once the first listing has succeeded or failed."""
        self.on_listing: Callable[[], None] = lambda: None
        self._name_limit = name_limit
        self._table = table
        self._stand_ins = stand_ins
        self._listing: Listing | None = None
        self._accepting = asyncio.Lock()
        self._stale, self._retry = asyncio.Event(), asyncio.Event()
        adapter.name, adapter.changed = name, self._stale.set
        adapter.masks = lambda: [mask for settings in self.entry.overrides.values() for mask in settings.mask]

    async def refresh(self) -> None:
        """Fetches the source's listing, and rebuilds the tools from it."""
        self._stale.clear()
        async with asyncio.timeout(_LISTING_TIMEOUT):
            self._listing = await self.adapter.tools()
        self.failure = None
        self.adapter.status.set("idle" if self.adapter.dormant else "ready")
        await self.reconsider(fresh=True)
        self.tried.set()

    async def follow(self) -> None:
        """Lists the source whenever it changes, and retries with backoff.

        The last known tools stay while it is down.
        """
        wait, failing = _FIRST_WAIT, not self.tried.is_set()
        while True:
            if not failing:
                await self._stale.wait()
            try:
                await self.refresh()
                wait, failing = _FIRST_WAIT, False
            except Exception as error:
                cause = str(error) or type(error).__name__
                self.adapter.status.set("failed", cause)
                self.failure = f"cannot be listed: {cause}"
                self._report(self.failure)
                self.tried.set()
                self.on_listing()
                await self._pause(wait)
                wait, failing = min(wait * 2, _LONGEST_WAIT), True

    @property
    def listed(self) -> bool:
        """Whether the source has ever listed its tools."""
        return self._listing is not None

    @property
    def is_unknown(self) -> bool:
        """Whether Reach is offline, and neither a file nor a recording says which tools the source has."""
        return isinstance(self.adapter, OfflineSource) and self.adapter.is_unknown

    def placeholder(self, offered: str) -> Tool | None:
        """Returns the tool that the source would have if it offered this name, or None if it could have none."""
        overrides = Overrides(self.entry.overrides, [offered], lambda name: (self._prefixed(name), self._name_of(name)))
        try:
            return self._tool(Offer(offered, {}, "read"), overrides)
        except (ConfigError, ValidationError):
            return None

    def restart(self) -> None:
        """Starts the source again at once, even if it is waiting to retry."""
        self.adapter.status.set("starting")
        self.adapter.restart()
        self._retry.set()

    async def _pause(self, seconds: float) -> None:
        self._retry.clear()
        timer = self.adapter.environment.clock.call_later(seconds, self._retry.set)
        try:
            await self._retry.wait()
        finally:
            timer.cancel()

    async def reconsider(self, *, fresh: bool = False) -> None:
        """Rebuilds the tools from the last listing, for example after a review or a change of overrides."""
        async with self._accepting:
            if listing := self._listing:
                trusted = self.entry.follow_changes or self.adapter.local or self.adapter.from_file
                held = {} if trusted else await reviewed(self._table, self.name, listing, fresh=fresh)
                offers = (held.get(offer.name, offer) for offer in listing.offers)
                await self._stand_ins.record_listing(self.adapter, filter(None, offers))
                self._accept(listing, held)

    def _accept(self, listing: Listing, held: dict[str, Offer | None]) -> None:
        problems, tools = [*listing.problems], []
        names = [offer.name for offer in listing.offers]
        overrides = Overrides(self.entry.overrides, names, lambda name: (self._prefixed(name), self._name_of(name)))
        served = list(filter(None, (held.get(offer.name, offer) for offer in listing.offers)))
        for offer in served:
            try:
                tool = self._tool(offer, overrides)
            except (ConfigError, ValidationError) as error:
                problems.append(f"{offer.name} is left out: {error}")
                continue
            old = self.by_name.get(tool.name)
            same = old and _definition(old) == _definition(tool)
            tools.append(old if old and same else tool)
        problems += () if self.is_unknown else overrides.problems()
        self.display = {offer.name: offer.display for offer in listing.offers if offer.display}
        self.private_to = listing.private_to
        self.digests = {offer.target: digest_of(offer) for offer in served} if listing.private_to else {}
        self.tools, self.by_name = tools, {tool.name: tool for tool in tools}
        self.held = {self._name_of(offer.name): digest_of(offer) for offer in listing.offers if offer.name in held}
        for name, accepted in held.items():
            problems.append(f"{name} {'has changed' if accepted else 'is new'} upstream. See `reach changes`.")
        self._report(*problems)
        self.on_listing()

    def _tool(self, offer: Offer, overrides: Overrides) -> Tool:
        settings = {**offer.settings, **overrides.settings(offer.name), "name": self._name_of(offer.name)}
        if self.entry.paginate is not None:
            settings.setdefault("paginate", self.entry.paginate)
        mock = settings.pop("mock", None)
        by_glob = "repeats" in overrides.broad(offer.name)
        if self.entry.guard_by_name and by_glob and infer_effect(offer.name, None) == "destructive":
            settings["repeats"] = "guard"
        tool = build_tool(
            ToolSpec.model_validate(settings), self.adapter, self._name_limit, "source", (self.name, offer)
        )
        tool.broad, tool.problems = overrides.broad(offer.name), overrides.missed(offer.name)
        return self._stand_ins.apply(tool, mock)

    def _name_of(self, offered: str) -> str:
        name = self._prefixed(offered)
        return name if len(name) <= LONGEST_NAME else wire_name(name, LONGEST_NAME)

    @property
    def prefix(self) -> str:
        """What the names of the source's tools begin with."""
        prefix = self.name if self.entry.prefix is None else self.entry.prefix.rstrip("_")
        return prefix and f"{prefix}_"

    def _prefixed(self, name: str) -> str:
        return self.prefix + name

    def _report(self, *found: str) -> None:
        problems = [f"source {self.name}: {self.adapter.environment.secrets.scrub(problem)}" for problem in found]
        for problem in sorted(set(problems) - set(self.problems)):
            log.warning(problem)
        self.problems = problems
