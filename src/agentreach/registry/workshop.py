"""Makes tools and sources under one state of the config."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

from agentreach.config.load import Config
from agentreach.config.settings import SourceEntry
from agentreach.core.adapter import Adapter, Environment, Source
from agentreach.core.codec import Json
from agentreach.core.errors import ConfigError
from agentreach.core.model import Model
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Home, Tool
from agentreach.registry.build import build_tool
from agentreach.registry.isolation import split_by_processes
from agentreach.registry.perimeter import Perimeter
from agentreach.registry.plugins import build_adapter
from agentreach.storage.peers import Peers


class Workshop:
    def __init__(self, config: Config, environment: Environment, peers: Peers, earlier: Self | None = None) -> None:
        """Builds what the config defines, or raises ConfigError. What is the same as in `earlier` is taken from it."""
        self.config, settings = config, config.settings
        self._peers = peers
        # An unchanged credential stays the same object, and so keeps its token.
        had = environment.credentials
        credentials = {name: had[name] if had.get(name) == new else new for name, new in settings.credentials.items()}
        self.environment = replace(environment, credentials=credentials, services=settings.services)
        self.tools: dict[str, Tool] = {}
        self.sources: dict[str, Source[Any]] = {}
        for name, entry in settings.tools.items():
            if earlier and earlier.config.settings.tools.get(name) == entry and self.lends_alike(earlier, entry):
                self.tools[name] = earlier.tools[name]
                continue
            with config.origin.at("tools", name):
                given = {key: value for key, value in entry if key in entry.model_fields_set}
                self.tools[name] = self.tool(ToolSpec.model_validate({**given, "name": name}), "config")
        for name, source in settings.sources.items():
            old = earlier.config.settings.sources.get(name) if earlier else None
            if earlier and old and old.model_extra == source.model_extra and self.lends_alike(earlier, source):
                self.sources[name] = earlier.sources[name]
                continue
            with config.origin.at("sources", name):
                self.sources[name] = self.source(source, "config")

    @cached_property
    def perimeter(self) -> Perimeter:
        adapters = [*(tool.adapter for tool in self.tools.values()), *self.sources.values()]
        return Perimeter(self.config.settings, self.environment, adapters)

    def tool(
        self, spec: ToolSpec, home: Home, *, adapter: Adapter[Any] | None = None, provider: str | None = None
    ) -> Tool:
        if home == "api":
            adapter = self.perimeter.tool_adapter(spec, provider)
        adapter = adapter or build_adapter(spec, self.environment, source=False)
        return build_tool(spec, adapter, self.config.settings.name_limit, home)

    def source(self, entry: SourceEntry, home: Home) -> Source[Any]:
        if self._peers.divided and (split := split_by_processes(entry)):
            raise ConfigError(f"Several processes serve this store, and this source {split}")
        if home == "api":
            return cast(Source[Any], self.perimeter.source_adapter(entry))
        return cast(Source[Any], build_adapter(entry, self.environment, source=True))

    def lends_alike(self, other: Self, entry: Model) -> bool:
        """Whether the credentials and services that an entry names are the same in both."""
        return list(self._lent(entry.model_extra)) == list(other._lent(entry.model_extra))

    def _lent(self, settings: Json) -> Iterator[object]:
        for key, value in settings.items() if isinstance(settings, dict) else ():
            if key == "credential" and isinstance(value, str):
                yield self.environment.credentials.get(value)
            elif key == "service" and isinstance(value, str):
                yield (service := self.environment.services.get(value))
                yield service and self.environment.credentials.get(service.credential)
            else:
                yield from self._lent(value)
