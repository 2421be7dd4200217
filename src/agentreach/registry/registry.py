"""The catalogue: declared tools and every source's, under one set of names."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

from agentreach.config.load import Config
from agentreach.core import limits
from agentreach.core.adapter import Adapter, Environment, Source
from agentreach.core.background import Background
from agentreach.core.errors import ConfigError
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool
from agentreach.registry.build import build_tool
from agentreach.registry.names import wire_name
from agentreach.registry.plugins import build_adapter
from agentreach.registry.sources import SourceFeed
from agentreach.registry.versions import Versions
from agentreach.storage.store import Store

FIRST_LISTING_WAIT = 10.0


class _Snapshot(NamedTuple):
    tools: dict[str, Tool]
    passthrough: dict[str, Tool]
    by_any_name: dict[str, Tool]


class Registry:
    def __init__(self, config: Config, environment: Environment, store: Store) -> None:
        self._environment = environment
        self._origin = config.origin
        self._name_limit = config.settings.name_limit
        self._versions = Versions(store)
        self._background = Background()
        self._subscribers: list[Callable[[], None]] = []
        self._declared: dict[str, Tool] = {}
        self._retired: list[Adapter[Any]] = []
        self._feeds: list[SourceFeed] = []
        self._snapshot: _Snapshot | None = None
        self._clashes: list[str] = []
        self._first_listing: asyncio.Task[None] | None = None

        for name, entry in config.settings.tools.items():
            with config.origin.at("tools", name):
                given = {key: value for key, value in entry if key in entry.model_fields_set}
                self.add([self.build(ToolSpec.model_validate({**given, "name": name}))])
        for name, source in config.settings.sources.items():
            with config.origin.at("sources", name):
                adapter = cast(Source[Any], build_adapter(source, environment, source=True))
            self._feeds.append(SourceFeed(name, source, adapter, self._name_limit, self._changed))

    @property
    def tools(self) -> Mapping[str, Tool]:
        return (self._snapshot or self._merge()).tools

    @property
    def passthrough(self) -> Mapping[str, Tool]:
        return self._merge().passthrough

    def named(self, name: str) -> Tool | None:
        return (self._snapshot or self._merge()).by_any_name.get(name)

    def online(self, tool: Tool) -> bool:
        return True

    def subscribe(self, changed: Callable[[], None]) -> None:
        self._subscribers.append(changed)

    @property
    def problems(self) -> list[str]:
        """What keeps sources or their tools out of the catalogue."""
        self._merge()
        waiting = [f"source {feed.name}: has not answered yet" for feed in self._feeds if not feed.tried.is_set()]
        return [*waiting, *(problem for feed in self._feeds for problem in feed.problems), *self._clashes]

    @property
    def sources(self) -> Mapping[str, Source[Any]]:
        return {feed.name: feed.adapter for feed in self._feeds}

    def build(self, spec: ToolSpec, adapter: Adapter[Any] | None = None) -> Tool:
        return build_tool(spec, adapter or build_adapter(spec, self._environment, source=False), self._name_limit)

    def add(self, tools: Iterable[Tool]) -> None:
        """Adds all the tools or none. Each replaces any of its name."""
        added = {tool.name: tool for tool in tools}
        if len(self._declared) + sum(name not in self._declared for name in added) > limits.TOOLS:
            raise ConfigError(f"Reach holds at most {limits.TOOLS:,} tools.")
        # A call may still be using a replaced tool's adapter, so that is closed with the rest.
        self._retired += [self._declared[name].adapter for name in added if name in self._declared]
        self._declared |= added
        self._changed()

    async def number(self, *tools: Tool) -> None:
        """Gives every new definition its version."""
        await self._versions.number({*tools, *self.tools.values()})

    async def open(self) -> None:
        for feed in self._feeds:
            if feed.adapter.local:
                with self._origin.at("sources", feed.name):
                    await feed.refresh()
            self._background.spawn(feed.follow())
        self._first_listing = self._background.spawn(self._wait_for_sources())

    @property
    def starting(self) -> bool:
        """Whether a source may still be about to join."""
        return self._first_listing is not None and not self._first_listing.done()

    async def listed(self, name: str | None = None) -> None:
        """Waits for sources that are still starting, until 10 s after opening at most, or until `name` is there."""
        while self._first_listing and self.starting and not (name and self.named(name)):
            await asyncio.wait([self._first_listing], timeout=0.02 if name else None)

    async def ready(self) -> None:
        """Waits until every source has listed its tools or failed to."""
        for feed in self._feeds:
            await feed.tried.wait()

    async def close(self) -> None:
        await self._background.close()
        adapters = [*self._retired, *(tool.adapter for tool in self._declared.values()), *self.sources.values()]
        await asyncio.gather(*(adapter.close() for adapter in set(adapters)), return_exceptions=True)

    async def _wait_for_sources(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(FIRST_LISTING_WAIT):
                await self.ready()

    def _changed(self) -> None:
        self._snapshot = None
        for changed in self._subscribers:
            changed()

    def _merge(self) -> _Snapshot:
        """Where names clash, a declared tool keeps its own, then the source that is earlier in the config."""
        if self._snapshot:
            return self._snapshot
        tools, self._clashes = dict(self._declared), []
        for feed in self._feeds:
            for tool in feed.tools:
                if tool.name in tools:
                    tool = tool.derived(self._under_source_name)
                    self._clashes.append(f"source {feed.name}: a name is taken, so its tool is {tool.name}")
                if len(tools) >= limits.TOOLS:
                    self._clashes.append(f"source {feed.name}: some tools are past the limit of {limits.TOOLS:,}")
                    break
                tools.setdefault(tool.name, tool)
        enabled = {name: tool for name, tool in tools.items() if tool.spec.enabled}
        self._snapshot = _Snapshot(
            tools={name: tool for name, tool in enabled.items() if not tool.passthrough},
            passthrough={name: tool for name, tool in enabled.items() if tool.passthrough},
            by_any_name={tool.wire_name: tool for tool in enabled.values()} | enabled,
        )
        return self._snapshot

    def _under_source_name(self, tool: Tool) -> Tool:
        name = f"{tool.source}_{tool.name}"
        spec = tool.spec.model_copy(update={"name": name})
        return replace(tool, name=name, wire_name=wire_name(name, self._name_limit), spec=spec, version=0, _derived={})
