"""The registry, which keeps the catalogue up to date as the config, the program, the store and sources change."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentreach.config.load import Config
from agentreach.core.adapter import Adapter, Environment, Source
from agentreach.core.clock import Clock
from agentreach.core.errors import ConfigError
from agentreach.core.spec import Rollout, ToolSpec
from agentreach.core.tool import Home, Tool
from agentreach.registry.builder import ToolBuilder, derive_effects
from agentreach.registry.catalogue import Catalogue
from agentreach.registry.health import Health, Prober
from agentreach.registry.own_tools import OwnTools
from agentreach.registry.retirement import Retirement
from agentreach.registry.rollout import VersionSelector
from agentreach.registry.source import SourceFeed
from agentreach.registry.sources import SourceManager
from agentreach.registry.sync import StoreSync
from agentreach.registry.versions import History, Versions
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

# Finding the health probes means reading the whole catalogue, so a burst of changes shares one pass.
_PROBE_DELAY = 0.2


class Registry(Catalogue):
    """The catalogue of a running engine, with the versions, rollouts, health and sources of its tools."""

    def __init__(self, config: Config, environment: Environment, store: Store, prober: Prober) -> None:
        super().__init__(config.settings.name_limit)
        self._peers = store.peers
        self._publishes = store.maintains
        self.require_count(len(config.settings.tools))
        environment.masks = lambda: self.builder.config.settings.mask
        self.builder = ToolBuilder(config, environment, store.peers)
        self.versions = Versions(store, config.written, environment.secrets)
        self.retirement = Retirement()
        self.history = History(self.versions, self.retirement, self._build_like)
        self.health = Health(store.clock, prober, self.alert)
        self.source_manager = SourceManager(
            self, store, self.versions, self.retirement, config.settings.name_limit, self.builder.stand_ins
        )
        self.own_tools = OwnTools(self.feeds, store.clock)
        self.store_sync = StoreSync(self, store)
        self.rollouts: dict[str, tuple[int | None, Rollout | None]] = {}
        """The rollouts that operators have set, by tool name, each with its version or None for any version."""
        self.selector = VersionSelector(store, self.versions, self.history, self.rollouts)
        self.changing = asyncio.Lock()
        self.config_problems: list[str] = []
        self._background = Background()
        self._unprobed = asyncio.Event()
        self.subscribe(self._unprobed.set)
        self.put("config", self.builder.tools)
        self.feeds.update((feed.name, feed) for feed in self._new_feeds(self.builder))

    def online(self, tool: Tool) -> bool:
        """Returns whether the tool passes its health probe and its provider is sending heartbeats."""
        return self.health.fault(tool) is None

    @property
    def problems(self) -> list[str]:
        """A message for everything that keeps the config, a source or a tool from serving as it is written."""
        feeds = self.feeds.values()
        return [
            *self.config_problems,
            *(f"source {feed.name}: has not answered yet" for feed in feeds if not feed.tried.is_set()),
            *(problem for feed in feeds for problem in feed.problems),
            *self.store_sync.problems.values(),
            *self.clashes,
            *(
                f"tool {tool.name}: is rolled back to version {other.version}, until its definition is edited"
                for tool, other in self.rolled_back.items()
                if tool.home == "config"
            ),
        ]

    @property
    def sources(self) -> Mapping[str, Source[Any]]:
        """The adapter of each source, by the source's name."""
        return {name: feed.adapter for name, feed in self.feeds.items()}

    def build(self, spec: ToolSpec, adapter: Adapter[Any] | None = None) -> Tool:
        """Builds a tool that the program defines, without adding it to the catalogue."""
        return self.builder.tool(spec, "program", adapter=adapter)

    def add(self, tools: Iterable[Tool]) -> None:
        """Adds the program's tools, either all or none. Each replaces the program's earlier tool of that name."""
        added = {tool.name: tool for tool in tools}
        self.require_room(list(added))
        self.put("program", added)

    async def register(self, tools: list[Tool]) -> None:
        """Adds the program's tools as `add` does, and records their versions in the store."""
        await self.versions.number(filter(None, (self.declared(tool.name) for tool in tools)))
        self.add(tools)
        await self.versions.number(tools)

    def put(self, home: Home, tools: Mapping[str, Tool | None]) -> None:
        """Sets tools in one home, by name. A value of None removes the tool."""
        declared = self.homes[home]
        for name, tool in tools.items():
            if (old := declared.get(name)) and old is not tool:
                self.history.replaced(declared.pop(name))
                self.rolled_back.pop(old, None)
            if tool:
                self.retirement.track(tool.adapter)
                declared[name] = tool
        self.changed()

    async def apply_rollbacks(self) -> None:
        """Makes an earlier version serve in place of each tool whose current version is withdrawn."""
        withdrawn, rolled_back = self.versions.withdrawn, {}
        for tool in filter(None, map(self.declared, {name for name, _ in withdrawn})):
            await self.versions.number([tool])
            if (tool.name, tool.version) in withdrawn and (earlier := await self.history.before(tool)):
                rolled_back[tool] = earlier
        self.rolled_back = rolled_back
        self.changed()

    async def configure(self, config: Config, commit: Callable[[], None]) -> None:
        """Applies a changed config, or raises `ConfigError` and changes nothing.

        Args:
            config: The new config.
            commit: Is called at the moment of the switch, so that the rest of the engine changes with the registry.
        """
        async with self.changing:
            earlier = self.builder
            self.require_count(len(config.settings.tools) + len(self.homes["api"]) + len(self.homes["program"]))
            builder = await run_in_thread(ToolBuilder, config, earlier.environment, self._peers, earlier)
            feeds = self._new_feeds(builder)
            await self._list_local(feeds, config)

            commit()
            self.builder, self.versions.written = builder, config.written
            if not all(builder.same_dependencies(earlier, tool.spec) for tool in self.history.made()):
                self.history.forget()
            self.put("config", {**dict.fromkeys(earlier.tools), **builder.tools})
            for name in earlier.sources.keys() - builder.sources.keys():
                self.source_manager.stop(name)
            for feed in feeds:
                self.source_manager.start(feed)
            for name, entry in config.settings.sources.items():
                if self.feeds[name].entry != entry:
                    self.feeds[name].entry = entry
                    await self.feeds[name].reconsider()
            await self.store_sync.reconfigure(earlier)
            await self.apply_rollbacks()
        await self.versions.number(builder.tools.values())

    async def open(self) -> None:
        """Starts the sources, loads the stored entries, and starts the health checks."""
        feeds = list(self.feeds.values())
        await self._list_local(feeds, self.builder.config)
        for feed in feeds:
            self.source_manager.start(feed)
        await self.store_sync.sync()
        self.selector.open()
        self.health.open()
        if self._publishes:
            self._background.spawn(self.versions.number(self.builder.tools.values()))
        self._background.spawn(self._keep_probing())

    @property
    def starting(self) -> bool:
        """Whether any source is still within the wait for its first listing."""
        return bool(self.source_manager.joining)

    async def wait_for_sources(self, name: str | None = None) -> None:
        """Waits for the sources that are still starting, for at most the first 10 seconds of each.

        If `name` is given, the wait ends as soon as that tool exists.
        """
        while self.source_manager.joining and not (name and self.named(name)):
            await asyncio.wait(self.source_manager.joining, timeout=0.02 if name else None)

    async def ready(self) -> None:
        """Waits until every source has listed its tools or failed to."""
        for feed in list(self.feeds.values()):
            await feed.tried.wait()

    async def close(self) -> None:
        """Stops the background work, and closes every adapter."""
        for part in (self._background, self.selector, self.health, self.source_manager, self.retirement):
            await part.close()

    def _new_feeds(self, builder: ToolBuilder) -> list[SourceFeed]:
        entries, running = builder.config.settings.sources, self.sources
        return [
            self.source_manager.make(name, "config", entries[name], adapter)
            for name, adapter in builder.sources.items()
            if running.get(name) is not adapter
        ]

    @staticmethod
    async def _list_local(feeds: list[SourceFeed], config: Config) -> None:
        for feed in feeds:
            if feed.adapter.local:
                try:
                    with config.origin.at("sources", feed.name):
                        await feed.refresh()
                except ConfigError:
                    if not feed.entry.optional:
                        raise

    def _build_like(self, current: Tool, spec: ToolSpec) -> Tool:
        """Builds another version of a tool, under the rules of the current version's home and provider."""
        provided = self.health.provided.get(current.name)
        tool = self.builder.tool(spec, current.home, provider=provided.provider if provided else None)
        if tool.adapter.calls:
            derive_effects({**self.tools, tool.name: tool})
        return tool

    async def _keep_probing(self) -> None:
        while await self._unprobed.wait():
            self._unprobed.clear()
            self.health.watch(self.tools.values())
            await Clock().sleep(_PROBE_DELAY)
