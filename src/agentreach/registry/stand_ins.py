"""Puts a mock or a recording in the place of a tool's back end, and leaves every other setting as it is."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from agentreach.config.load import Config
from agentreach.config.settings import SourceEntry, ToolEntry
from agentreach.config.testing import Mock
from agentreach.core import codec
from agentreach.core.adapter import Adapter, AdapterSettings, Environment, Listing, Offer, Source
from agentreach.core.call import Call
from agentreach.core.errors import CallError, ConfigError, Declined
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Home, Tool
from agentreach.registry.plugins import adapter_class, adapter_settings, build_adapter
from agentreach.registry.recording import RecordedSource, Recording
from agentreach.text.spelling import is_glob


def has_back_end(tool: Tool) -> bool:
    """Returns False for a mock, and for a saved plan or Python function whose work is to call other tools."""
    adapter = tool.adapter
    is_coordinator = adapter.delegates(tool.target) and not adapter.settings.footprint().urls
    return not (adapter.calls or is_coordinator or isinstance(adapter, adapter_class("mock")))


class OfflineAdapter(Adapter[AdapterSettings]):
    """Answers from the recording, and refuses every call if there is no recording."""

    def __init__(self, recording: Recording | None, environment: Environment) -> None:
        super().__init__(AdapterSettings(), environment)
        self._recording = recording
        self.delegating: list[Any] = []
        """The targets for which the real adapter delegates. The request guard trusts their results less."""

    def delegates(self, target: Any) -> bool:
        return target in self.delegating

    async def call(self, call: Call) -> Outcome:
        if self._recording is None:
            raise Declined(f"Reach is offline, and {call.tool.name} has no mock in `overrides` and no `recording`.")
        call.record.facts["answered_by"] = "recording"
        return await self._recording.answer(call)


class OfflineSource(OfflineAdapter, Source[AdapterSettings]):
    """Lists a source's tools from the files that describe them, or else from the recording.

    Args:
        described: The real source, if it can list its tools without its back end.
        recording: The recording that is being replayed.
        environment: The adapter's environment.
    """

    local = True

    def __init__(self, described: Source[Any] | None, recording: Recording | None, environment: Environment) -> None:
        super().__init__(recording, environment)
        self._described = described
        self.is_unknown = False
        """Whether nothing says which tools the source has."""

    async def tools(self) -> Listing:
        recorded = self._recording.sources.get(self.name) if self._recording else None
        if source := self._described:
            source.name, source.masks = self.name, self.masks
            try:
                listing = await source.tools()
            except (ConfigError, CallError) as error:
                # A Python file may need a secret merely to be imported.
                if not recorded:
                    raise ConfigError(str(error)) from None
                self._described = None
            else:
                self.timeout, self.links_pages = source.timeout, source.links_pages
                return listing
        if recorded:
            self.timeout, self.links_pages, self.delegating = (
                recorded.timeout,
                recorded.links_pages,
                recorded.delegating,
            )
            return Listing(recorded.tools)
        self.is_unknown = True
        return Listing(
            [], [f"its tools are not in the recording {self._recording.path.name}"] if self._recording else []
        )

    def delegates(self, target: Any) -> bool:
        return self._described.delegates(target) if self._described else super().delegates(target)

    async def call(self, call: Call) -> Outcome:
        return await (self._described.call(call) if self._described else super().call(call))


class StandIns:
    """Applies a config's mocks and recording to tools and sources as they are built."""

    def __init__(self, config: Config, environment: Environment) -> None:
        self._environment = environment
        self._is_offline = config.offline
        self._overrides = config.settings.overrides
        with config.origin.at("recording"):
            recording = Recording(config.settings.recording) if config.settings.recording else None
        self._replayed = recording if recording and recording.is_replaying else None
        self.recording = recording if recording and not self._replayed and config.mode != "inspect" else None
        """The recording that real answers are added to, if one is being made."""
        for name, override in self._overrides.items():
            with config.origin.at("overrides", name):
                self._mock(override.mock)

    def apply(self, tool: Tool, mock: Mock | None = None) -> Tool:
        """Returns the tool with its back end replaced, or the same tool if nothing stands in for its back end.

        Args:
            tool: The tool, whose effect and timeout were derived from its real adapter.
            mock: The mock in its source's overrides. One in the top-level `overrides` wins.
        """
        if matching := [pattern for pattern in self._overrides if fnmatchcase(tool.name, pattern)]:
            closest = max(reversed(matching), key=lambda pattern: (not is_glob(pattern), pattern != "*"))
            mock = self._overrides[closest].mock
        # A health probe would ask the real back end, and take the tool offline.
        settings: dict[str, Any] = {"health": None} if tool.spec.health else {}
        if mock is not None:
            adapter = self._mock(mock)
        elif self._is_offline and has_back_end(tool):
            adapter = offline = OfflineAdapter(self._replayed, self._environment)
            offline.delegating = [tool.target] if tool.adapter.delegates(tool.target) else []
        elif self._is_offline and settings:
            adapter = tool.adapter
        else:
            return tool
        real = tool.adapter
        adapter.backend, adapter.calls, adapter.links_pages = real.backend, real.calls, real.links_pages
        return replace(tool, adapter=adapter, spec=tool.spec.model_copy(update=settings))

    def source(
        self, entry: SourceEntry, home: Home, build: Callable[[], Source[Any]], *, complete: bool
    ) -> Source[Any]:
        """Checks a source's mocks, and returns its adapter, which offline is one that starts and connects to nothing.

        Args:
            entry: The source's definition.
            home: Where the source was defined.
            build: Builds the real adapter.
            complete: False if a placeholder stands for a variable in the definition, so that it may not be valid.
        """
        for mock in (override.mock for override in entry.overrides.values() if override.mock is not None):
            if home == "api" and adapter_settings(_entry(mock), self._environment, source=False)[1].footprint().local:
                raise CallError("forbidden", "A mock's function runs on this machine, so only reach.yaml may name one.")
            self._mock(mock)
        if not self._is_offline:
            return build()
        # A database source counts as local because it lists quickly, but it asks its database.
        if "sql" in (entry.model_extra or ()):
            adapter_settings(entry, self._environment, source=True)
            return OfflineSource(None, self._replayed, self._environment)
        try:
            real = build()
        except ConfigError:
            if complete:
                raise
            return OfflineSource(None, self._replayed, self._environment)
        return OfflineSource(real if real.local or real.from_file else None, self._replayed, self._environment)

    async def record_listing(self, source: Source[Any], offers: Iterable[Offer]) -> None:
        """Adds a source's accepted tools to the recording, if one is being made."""
        if self.recording:
            tools, delegating = [], []
            for offer in offers:
                tools.append(replace(offer, target=offer.target if isinstance(offer.target, str) else offer.name))
                delegating += [tools[-1].target] if source.delegates(offer.target) else []
            plain = codec.decode(codec.encode(msgspec.to_builtins(tools, enc_hook=str)))
            hidden = msgspec.convert(self._environment.secrets.redact(plain), list[Offer])
            await self.recording.add_source(
                source.name, RecordedSource(hidden, source.timeout, source.links_pages, delegating)
            )

    def _mock(self, mock: Mock) -> Adapter[Any]:
        return build_adapter(_entry(mock), self._environment, source=False)


def _entry(mock: Mock) -> ToolEntry:
    return ToolEntry.model_validate({"mock": mock})
