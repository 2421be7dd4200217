"""One source's tools, kept listed whatever becomes of the source."""

import asyncio
import logging
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ValidationError

from agentreach.config.settings import SourceEntry
from agentreach.core.adapter import Listing, Offer, Source
from agentreach.core.errors import ConfigError
from agentreach.core.model import suggest
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool
from agentreach.registry.build import build_tool

log = logging.getLogger("agentreach")

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 30.0
# A hung attempt is given up, or the source could never join on recovery.
_LISTING_TIMEOUT = 120.0


class SourceFeed:
    def __init__(
        self, name: str, entry: SourceEntry, adapter: Source[Any], name_limit: int, listed: Callable[[], None]
    ) -> None:
        self.name = name
        self.adapter = adapter
        self.tools: list[Tool] = []
        self.problems: list[str] = []
        self.tried = asyncio.Event()
        """Set once the first listing has ended, well or badly."""
        self._entry = entry
        self._name_limit = name_limit
        self._listed = listed
        self._stale = asyncio.Event()
        adapter.name, adapter.changed = name, self._stale.set

    async def refresh(self) -> None:
        self._stale.clear()
        async with asyncio.timeout(_LISTING_TIMEOUT):
            listing = await self.adapter.tools()
        self._accept(listing)
        self.tried.set()

    async def follow(self) -> None:
        """Lists the source whenever it changes. While it is down, its last known tools stay."""
        wait, failing = _FIRST_WAIT, not self.tried.is_set()
        while True:
            if not failing:
                await self._stale.wait()
            try:
                await self.refresh()
                wait, failing = _FIRST_WAIT, False
            except Exception as error:
                self._report([f"cannot be listed: {str(error) or type(error).__name__}"])
                self.tried.set()
                await self.adapter.environment.clock.sleep(wait)
                wait, failing = min(wait * 2, _LONGEST_WAIT), True

    def _accept(self, listing: Listing) -> None:
        known = {tool.name: tool for tool in self.tools}
        problems, tools = [*listing.problems], []
        for offer in listing.offers:
            try:
                tool = build_tool(self._spec(offer), self.adapter, self._name_limit, source=self.name, offer=offer)
            except (ConfigError, ValidationError) as error:
                problems.append(f"{offer.name} is left out: {error}")
                continue
            old = known.get(tool.name)
            same = old and (old.spec, old.effect, old.target) == (tool.spec, tool.effect, tool.target)
            tools.append(old if old and same else tool)
        names = [offer.name for offer in listing.offers]
        for pattern in self._entry.overrides:
            if pattern != "*" and not any(self._matches(name, pattern) for name in names):
                problems.append(f"the override '{pattern}' matches no tool. {suggest(pattern, names)}")
        self.tools = tools
        self._report(problems)
        self._listed()

    def _spec(self, offer: Offer) -> ToolSpec:
        settings = dict(offer.settings)
        overrides = self._entry.overrides
        for pattern in sorted(overrides, key=lambda pattern: (pattern != "*", "*" not in pattern)):
            if self._matches(offer.name, pattern):
                settings |= {key: getattr(overrides[pattern], key) for key in overrides[pattern].model_fields_set}
        return ToolSpec.model_validate({**settings, "name": self._prefixed(offer.name)})

    def _prefixed(self, name: str) -> str:
        prefix = self.name if self._entry.prefix is None else self._entry.prefix.rstrip("_")
        return f"{prefix}_{name}" if prefix else name

    def _matches(self, name: str, pattern: str) -> bool:
        return fnmatchcase(name, pattern) or self._prefixed(name) == pattern

    def _report(self, problems: list[str]) -> None:
        problems = [f"source {self.name}: {self.adapter.environment.secrets.scrub(problem)}" for problem in problems]
        for problem in problems:
            if problem not in self.problems:
                log.warning(problem)
        self.problems = problems
