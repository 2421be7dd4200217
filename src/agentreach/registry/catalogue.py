"""The catalogue, which merges the declared tools and the tools of every source into one namespace."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from agentreach.core import limits
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError
from agentreach.core.tool import Home, Tool, wire_name
from agentreach.registry.builder import derive_effects
from agentreach.registry.source import SourceFeed

Alert = Callable[[str, str, JsonObject], None]
"""A function that is told of trouble. It takes the event's type, the tool's or source's name, and the details."""


class _Snapshot(NamedTuple):
    everything: dict[str, Tool]
    tools: dict[str, Tool]
    passthrough: dict[str, Tool]
    by_any_name: dict[str, Tool]
    clashes: list[str]


class Catalogue:
    """Looks up tools by name, wherever they were defined.

    Code that changes `homes`, `feeds`, `disabled` or `rolled_back` must call `changed`. They are merged only when the
    catalogue is next read, so a change costs little.
    """

    def __init__(self, name_limit: int) -> None:
        self.homes: dict[Home, dict[str, Tool]] = {"api": {}, "config": {}, "program": {}}
        """The declared tools, by where they were defined. If two homes have the same name, the later home wins."""
        self.feeds: dict[str, SourceFeed] = {}
        self.disabled: set[str] = set()
        self.rolled_back: dict[Tool, Tool] = {}
        """For each tool that was rolled back, the version that serves instead."""
        self._name_limit = name_limit
        self._subscribers: list[Callable[[], None]] = []
        self._watchers: list[Alert] = []
        self._snapshot: _Snapshot | None = None

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The enabled tools by name, without the passthrough entries."""
        return (self._snapshot or self._merge()).tools

    @property
    def passthrough(self) -> Mapping[str, Tool]:
        """The enabled passthrough entries, such as an MCP server's resources and prompts."""
        return self._merge().passthrough

    @property
    def everything(self) -> Mapping[str, Tool]:
        """Every tool and passthrough entry by name, including the disabled ones."""
        return self._merge().everything

    @property
    def clashes(self) -> list[str]:
        """A message for each source tool that was renamed, and for each source that exceeded the tool limit."""
        return self._merge().clashes

    def named(self, name: str) -> Tool | None:
        """Returns the enabled tool with this name or wire name, or None."""
        if self._snapshot is None and (tool := self.declared(name)):
            # So that registering a tool and then calling it does not merge the whole catalogue each time.
            tool = self.rolled_back.get(tool, tool)
            if self.enables(tool) and not tool.adapter.calls:
                return tool
        return (self._snapshot or self._merge()).by_any_name.get(name)

    def enables(self, tool: Tool) -> bool:
        """Returns whether neither the tool's definition nor an operator has disabled the tool."""
        return tool.spec.enabled and tool.name not in self.disabled

    def declared(self, name: str) -> Tool | None:
        """Returns the tool that the program, the config or the API declared under this name, or None."""
        homes = self.homes
        return homes["program"].get(name) or homes["config"].get(name) or homes["api"].get(name)

    def require_room(self, names: list[str]) -> None:
        """Raises `ConfigError` if adding tools with these names would exceed the limit on tools."""
        self.require_count(sum(map(len, self.homes.values())) + sum(not self.declared(name) for name in names))

    @staticmethod
    def require_count(count: int) -> None:
        """Raises `ConfigError` if `count` exceeds the limit on tools."""
        if refusal := limits.too_many_tools(count):
            raise ConfigError(refusal)

    def subscribe(self, changed: Callable[[], None]) -> None:
        """Registers a function to call whenever the catalogue changes."""
        self._subscribers.append(changed)

    def watch(self, watcher: Alert) -> None:
        """Registers a function to receive alerts."""
        self._watchers.append(watcher)

    def alert(self, type: str, subject: str, detail: JsonObject) -> None:
        """Passes an alert about a tool or source to every watcher."""
        for watcher in self._watchers:
            watcher(type, subject, detail)

    def changed(self) -> None:
        """Discards the merged view, and notifies the subscribers."""
        self._snapshot = None
        for changed in self._subscribers:
            changed()

    def _merge(self) -> _Snapshot:
        """Returns the merged view, and builds it first if the catalogue has changed.

        When names clash, a declared tool wins, and then the source that comes first in the config.
        """
        if self._snapshot:
            return self._snapshot
        tools, clashes = self.homes["api"] | self.homes["config"] | self.homes["program"], []
        tools |= {tool.name: other for tool, other in self.rolled_back.items() if tools.get(tool.name) is tool}
        for feed in self.feeds.values():
            for tool in feed.tools:
                if tool.name in tools:
                    tool = tool.derived(self._under_source_name)
                    clashes.append(f"source {feed.name}: a name is taken, so its tool is {tool.name}")
                if len(tools) >= limits.TOOLS:
                    clashes.append(f"source {feed.name}: some tools are past the limit of {limits.TOOLS:,}")
                    break
                tools.setdefault(tool.name, tool)
        enabled = {name: tool for name, tool in tools.items() if self.enables(tool)}
        by_any_name = {tool.wire_name: tool for tool in enabled.values()} | enabled
        derive_effects(by_any_name)
        self._snapshot = _Snapshot(
            everything=tools,
            tools={name: tool for name, tool in enabled.items() if not tool.passthrough},
            passthrough={name: tool for name, tool in enabled.items() if tool.passthrough},
            by_any_name=by_any_name,
            clashes=clashes,
        )
        return self._snapshot

    def _under_source_name(self, tool: Tool) -> Tool:
        name = f"{tool.source}_{tool.name}"
        spec = tool.spec.model_copy(update={"name": name})
        return replace(tool, name=name, wire_name=wire_name(name, self._name_limit), spec=spec, version=0, _derived={})
