"""Keeps this process in step with what operators and providers have put in the store."""

import logging
from typing import TYPE_CHECKING

from pydantic import ValidationError

from agentreach.config.settings import SourceEntry
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.spec import Rollout, ToolSpec
from agentreach.core.tool import Tool
from agentreach.registry.builder import ToolBuilder
from agentreach.registry.health import Provided
from agentreach.storage.registry import ENTRIES_TOPIC, Entry, EntryTable
from agentreach.storage.store import Store
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from agentreach.registry.registry import Registry

log = logging.getLogger("agentreach")

_REJECTED = (ConfigError, CallError, ValidationError)


def withdrawal(name: str, version: int) -> Entry:
    """Returns the store entry that withdraws one version of a tool."""
    return Entry("withdrawn", f"{name} {version}", [name, version])


def reinstatement(name: str, version: int) -> Entry:
    """Returns the store entry that undoes a `withdrawal`."""
    return withdrawal(name, version)._replace(value=None)


class StoreSync:
    """Applies the stored tools, sources and operator settings to this process's registry.

    Each process checks an entry against its own config, and leaves out an entry that its config does not allow.
    """

    def __init__(self, registry: "Registry", store: Store) -> None:
        self.tools: dict[str, JsonObject] = {}
        self.sources: dict[str, JsonObject] = {}
        self.problems: dict[str, str] = {}
        self._registry = registry
        self._table = EntryTable(store)
        self._serial = 0
        store.signals.listen(ENTRIES_TOPIC, self.sync)

    async def put(self, *entries: Entry) -> None:
        """Stores entries. They are in force in this process on return, and soon afterwards in every other process."""
        await self._table.put(*entries)
        await self.sync()

    async def sync(self) -> None:
        """Applies the entries that were stored since the last sync."""
        async with self._registry.changing:
            entries, serial = await self._table.since(self._serial)
            tools = {name: value for kind, name, value in entries if kind == "tool" and value != self.tools.get(name)}
            built = await run_in_thread(self._build, tools) if tools else {}
            # Nothing is awaited between these steps, so no call finds a tool without its heartbeat or withdrawal.
            for entry in entries:
                self._apply(entry)
            self._install(built)
            if tools or any(entry.kind != "heard" for entry in entries):
                await self._registry.apply_rollbacks()
            self._serial = serial

    async def reconfigure(self, earlier: ToolBuilder) -> None:
        """Checks every entry against a new config, and rebuilds those whose credentials or services changed."""
        registry, builder = self._registry, self._registry.builder
        built, serving = await run_in_thread(self._build, self.tools), registry.homes["api"]
        for name, tool in built.items():
            if tool and name in serving and builder.same_dependencies(earlier, tool.spec):
                built[name] = serving[name]
        self._install(built)
        for name in self.sources:
            self._start(name, earlier)

    def _apply(self, entry: Entry) -> None:
        registry, (kind, name, value) = self._registry, entry
        if kind == "withdrawn" and value is None:
            tool, _, version = name.rpartition(" ")
            registry.versions.withdrawn.discard((tool, int(version)))
        elif kind == "withdrawn":
            registry.versions.withdrawn.add((value[0], value[1]))
        elif kind == "disabled":
            (registry.disabled.add if value else registry.disabled.discard)(name)
        elif kind == "heard":
            registry.health.heard[name] = value
        elif kind == "rollout" and value is None:
            registry.rollouts.pop(name, None)
        elif kind == "rollout":
            registry.rollouts[name] = value["version"], value["rollout"] and Rollout.model_validate(value["rollout"])
        else:
            known = self.tools if kind == "tool" else self.sources
            known.pop(name, None)
            known.update({name: value} if value else {})
            if kind == "source":
                self._start(name)

    def _build(self, entries: dict[str, JsonObject]) -> dict[str, Tool | None]:
        built: dict[str, Tool | None] = dict.fromkeys(entries)
        for name, value in entries.items():
            try:
                if value:
                    spec = ToolSpec.model_validate(value["spec"])
                    built[name] = tool = self._registry.builder.tool(spec, "api", provider=value["provider"])
                    tool.version = value["version"]
                self.problems.pop(f"tool {name}", None)
            except _REJECTED as error:
                self._report(f"tool {name}", error)
        return built

    def _install(self, built: dict[str, Tool | None]) -> None:
        registry = self._registry
        for name, tool in built.items():
            registry.health.provided.pop(name, None)
            if tool and (provider := self.tools[name]["provider"]):
                heartbeat = registry.builder.config.settings.providers[provider].heartbeat
                registry.health.provided[name] = Provided(provider, heartbeat)
        if built:
            registry.put("api", built)

    def _start(self, name: str, earlier: ToolBuilder | None = None) -> None:
        registry, running = self._registry, self._registry.feeds.get(name)
        self.problems.pop(f"source {name}", None)
        if running and running.home == "config":
            return
        try:
            if name in self.sources:
                entry = SourceEntry.model_validate(self.sources[name])
                adapter = registry.builder.source(entry, "api")
                if not (running and earlier and registry.builder.same_dependencies(earlier, entry)):
                    registry.source_manager.start(registry.source_manager.make(name, "api", entry, adapter))
                return
        except _REJECTED as error:
            self._report(f"source {name}", error)
        if running:
            registry.source_manager.stop(name)

    def _report(self, subject: str, error: Exception) -> None:
        problem = self._registry.builder.environment.secrets.scrub(f"{subject}: is left out: {error}")
        if self.problems.get(subject) != problem:
            log.warning(problem)
        self.problems[subject] = problem
