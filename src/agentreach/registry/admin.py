"""The changes that operators and providers can make to the registry.

Each change is stored, shared with the other processes, and recorded in the audit.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from agentreach.config.origin import Origin
from agentreach.config.settings import SourceEntry
from agentreach.core import codec, limits
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.spec import Rollout, ToolSettings, ToolSpec
from agentreach.core.tool import Tool
from agentreach.registry.editing import as_written, with_secrets
from agentreach.registry.registry import Registry
from agentreach.registry.reports import Reports
from agentreach.registry.review import diff, refuse_scrubbed, scrubbed
from agentreach.registry.sync import reinstatement, withdrawal
from agentreach.storage.changes import OWNER, Record
from agentreach.storage.registry import Entry
from agentreach.storage.store import Store
from agentreach.util.threads import run_in_thread

_HOMES = {"config": "the config file", "program": "the program that embeds Reach", "source": "its source"}


class Admin:
    """Registers, disables and rolls back tools, and manages sources.

    A method that refuses a change raises `CallError`.
    """

    def __init__(self, registry: Registry, store: Store, record: Record, check: Callable[[ToolSettings], None]) -> None:
        """Creates the admin interface of a registry.

        Args:
            registry: The registry to change.
            store: The store that the changes are kept in.
            record: Writes a change to the audit.
            check: Raises `ConfigError` for tool settings that the pipeline could not apply.
        """
        self._check = check
        self.reports = Reports(registry, store)
        self._registry = registry
        self._put = registry.store_sync.put
        self._clock = store.clock
        self._record = record

    async def register(self, spec: Mapping[str, Any], *, by: str = OWNER, provider: str | None = None) -> Tool:
        """Adds or replaces a stored tool.

        The definition must pass `RemotePolicy`, because it may have come over the network.

        Args:
            spec: The tool's definition, as in reach.yaml, with its `name`.
            by: The operator whom the audit names.
            provider: The provider that registers the tool, if any. Its name prefix and allowed hosts then apply.

        Returns:
            The tool, with its version number.
        """
        registry, given = self._registry, dict(spec)
        tool = await self._built(given, provider)
        checked = tool.spec
        await registry.store_sync.sync()
        await registry.wait_for_sources()
        self._require_own(tool.name, provider)
        await registry.versions.number([tool], by)
        if checked.rollout and (old := registry.named(tool.name)):
            given["rollout"] = (await self._same_baseline(checked.rollout, old)).model_dump()
        entries = [Entry("tool", tool.name, {"spec": given, "version": tool.version, "provider": provider})]
        if provider:
            entries.append(Entry("heard", tool.name, self._clock.now()))
        elif checked.rollout:
            entries.append(Entry("rollout", tool.name, None))
        await self._put(*entries)
        await self._record(by, "tool.register", tool.name, {"version": tool.version})
        return tool

    async def edit(
        self, name: str, version: int, spec: Mapping[str, Any], *, preview: bool = False, by: str = OWNER
    ) -> str:
        """Replaces a stored tool with an edited copy of its definition, and keeps the secrets that the copy hides.

        Args:
            name: The tool's name.
            version: The version that was edited. The edit is refused if another version serves by now.
            spec: The whole new definition, in which a hidden value that was left alone stands for the real value.
            preview: Whether only to check the definition, and change nothing.
            by: The operator whom the audit names.

        Returns:
            The diff from the current definition, with secrets hidden.
        """
        old, secrets = await self.reports.current(name), self._registry.builder.environment.secrets
        self._require_own(name, None)
        if provided := self._registry.health.provided.get(name):
            raise CallError("conflict", f"{name} is defined by the provider {provided.provider}. Change it there.")
        if old.version != version:
            raise CallError("conflict", f"{name} has changed to version {old.version} meanwhile. Edit it again.")
        real, edited = as_written(old), {**spec, "name": name}
        shown = scrubbed(real, secrets)
        given = with_secrets(edited, shown, real)
        new = await self._built(given, None)
        await new.adapter.close()
        if given != edited and (new.adapter.backend is None or new.adapter.backend != old.adapter.backend):
            raise CallError("forbidden", "A hidden secret is not sent to a new host. Type the secret again.")
        if not preview:
            await self.register(given, by=by)
        return diff(shown, scrubbed(as_written(new), secrets), (f"version {version}", "edited"))

    async def remove(self, name: str, *, by: str = OWNER, provider: str | None = None) -> None:
        """Removes a stored tool.

        Sessions lose their pinned versions of the tool, even if it is registered again.

        Args:
            name: The tool's name.
            by: The operator whom the audit names.
            provider: The provider that asks, if any. A provider can remove only its own tools.
        """
        await self._registry.store_sync.sync()
        if provider and self._registry.store_sync.tools.get(name, {}).get("provider") != provider:
            # A provider must not learn of other tools, so the answer is the same whether or not the name is in use, and
            # suggests no similar names.
            raise CallError("tool_not_found", f"This key has registered no tool named '{name[:100]}'.")
        self._require_own(name, provider)
        if name not in self._registry.store_sync.tools:
            raise self.reports.unknown(name)
        versions = (await self._registry.versions.table.of([name]))[name]
        await self._put(Entry("tool", name, None), *(withdrawal(name, version.number) for version in versions))
        await self._record(by, "tool.remove", name, {})

    async def heartbeat(self, provider: str, names: list[str] | None = None) -> list[str]:
        """Records that a provider's tools are alive.

        Args:
            provider: The provider's name.
            names: The tools to mark. By default, all of the provider's tools are marked.

        Returns:
            The names that were marked. A name that the provider has not registered is left out.
        """
        await self._registry.store_sync.sync()
        own = {name for name, provided in self._registry.health.provided.items() if provided.provider == provider}
        alive = sorted(own if names is None else own.intersection(names))
        await self._put(*(Entry("heard", name, self._clock.now()) for name in alive))
        return alive

    async def disable(self, name: str, *, by: str = OWNER) -> None:
        """Hides a tool from every caller until it is enabled again.

        Args:
            name: The tool's name.
            by: The operator whom the audit names.
        """
        await self._put(Entry("disabled", await self._known(name), True))
        await self._record(by, "tool.disable", name, {})

    async def enable(self, name: str, *, by: str = OWNER) -> None:
        """Undoes `disable`.

        A tool whose definition says `enabled: false` cannot be enabled here.

        Args:
            name: The tool's name.
            by: The operator whom the audit names.
        """
        if (tool := self._registry.everything.get(await self._known(name))) and not tool.spec.enabled:
            raise CallError("conflict", f"{name} has `enabled: false` in its definition. Change that instead.")
        await self._put(Entry("disabled", name, None))
        await self._record(by, "tool.enable", name, {})

    async def rollback(self, name: str, to: int | None = None, *, by: str = OWNER) -> int:
        """Returns a tool to another version, and withdraws every later version.

        `to` may name a version that was withdrawn, which undoes a rollback.

        Args:
            name: The tool's name.
            to: The version to return to. The default is the baseline of a running rollout, or else the previous
                version.
            by: The operator whom the audit names.

        Returns:
            The number of the version that now serves.
        """
        registry, tool = self._registry, await self.reports.current(name)
        latest = registry.declared(name) or tool
        if to is None:
            target = await self.reports.previous(tool)
        else:
            target = latest if to == latest.version else await registry.history.built(tool, to)
        if target is None or target.version == tool.version or target.version > latest.version:
            wanted = "no earlier version" if to is None else f"no other version {to}"
            raise CallError("conflict", f"{name} has {wanted} that can serve. Change its definition, or disable it.")
        later = (withdrawal(name, number + 1) for number in range(target.version, latest.version))
        is_withdrawn = (name, target.version) in registry.versions.withdrawn
        await self._put(*later, *([reinstatement(name, target.version)] if is_withdrawn else []))
        await self._record(by, "tool.rollback", name, {"from": tool.version, "to": target.version})
        return target.version

    async def roll_out(self, name: str, settings: Mapping[str, Any] | None, *, by: str = OWNER) -> None:
        """Sets a tool's rollout, which takes the place of any rollout in the tool's definition.

        Args:
            name: The tool's name.
            settings: The `rollout` settings. With None, all new callers get the current version.
            by: The operator whom the audit names.
        """
        tool, rollout = await self.reports.current(name), None
        if settings is not None:
            with _invalid(settings):
                rollout = await self._same_baseline(Rollout.model_validate(dict(settings)), tool)
            if rollout.tool:
                other = await self.reports.current(rollout.tool)
                if other is tool or (tool.effect == "read" and other.effect != "read"):
                    raise CallError("invalid_params", "`tool` must be another tool, and a read if this one is.")
            elif not await self._registry.selector.baseline(tool, rollout):
                raise CallError("conflict", f"{name} has no earlier version for the other callers. Give a `tool`.")
        value = {"version": None if rollout and rollout.tool else tool.version, "rollout": rollout and dict(rollout)}
        await self._put(Entry("rollout", name, value))
        await self._record(by, "tool.rollout", name, value)

    async def add_source(self, name: str, settings: Mapping[str, Any], *, by: str = OWNER) -> None:
        """Adds or replaces a stored source.

        The source is refused if its tools cannot be listed.

        Args:
            name: The source's name.
            settings: The source's definition, as in reach.yaml.
            by: The operator whom the audit names.
        """
        registry = self._registry
        _require_addressable(name)
        self._require_stored_source(name)
        with _invalid(settings):
            entry = SourceEntry.model_validate(dict(settings))
            adapter = registry.builder.source(entry, "api")
            for overrides in entry.overrides.values():
                self._check(overrides)
            adapter.name = name
            try:
                await adapter.tools()
            finally:
                await adapter.close()
        await self._put(Entry("source", name, dict(settings)))
        await self._record(by, "source.register", name, {})
        await registry.wait_for_sources()

    async def remove_source(self, name: str, *, by: str = OWNER) -> None:
        """Removes a stored source, its tools, and the record of which definitions were accepted.

        Args:
            name: The source's name.
            by: The operator whom the audit names.
        """
        await self._registry.store_sync.sync()
        self._require_stored_source(name)
        if name not in self._registry.store_sync.sources:
            raise CallError("not_found", f"There is no source named '{name[:100]}'.")
        await self._put(Entry("source", name, None))
        await self._registry.source_manager.upstream.forget(name)
        await self._record(by, "source.remove", name, {})

    async def restart_source(self, name: str, *, by: str = OWNER) -> None:
        """Starts a source's program or connection again, in every process. Calls in flight finish where they are.

        Args:
            name: The source's name.
            by: The operator whom the audit names.
        """
        if name not in self._registry.feeds:
            raise CallError("not_found", f"There is no source named '{name[:100]}'.")
        await self._registry.source_manager.status.restart(name)
        await self._record(by, "source.restart", name, {})

    async def review(self, id: str, accept: bool, *, by: str = OWNER) -> None:
        """Accepts or rejects an upstream change that is held for review.

        Args:
            id: The id of the held change.
            accept: True to serve the new definition, and False to keep the accepted definition.
            by: The operator whom the audit names.
        """
        if not (found := await self._registry.source_manager.upstream.decide(codec.storable(id), accept)):
            raise CallError("not_found", f"No change '{id[:100]}' is held. The tool may have changed again since.")
        await self._registry.source_manager.reconsider()
        await self._record(by, "change.accept" if accept else "change.reject", found[0], {"tool": found[1], "id": id})

    async def _built(self, given: Mapping[str, Any], provider: str | None) -> Tool:
        """Checks a definition from the network, and builds its tool."""
        with _invalid(given):
            checked = ToolSpec.model_validate(given)
            _require_addressable(checked.name)
            tool = await run_in_thread(lambda: self._registry.builder.tool(checked, "api", provider=provider))
            self._check(checked)
            self._registry.require_room([tool.name])
        return tool

    async def _known(self, name: str) -> str:
        """Returns `name` if such a tool exists, and raises `CallError` if not.

        Stored versions count as proof, because the tool may exist only in another process, or its source may be down.
        """
        registry = self._registry
        await registry.wait_for_sources(name)
        if name in registry.everything or name in registry.disabled or await self.reports.has_versions(name):
            return name
        raise self.reports.unknown(name)

    async def _same_baseline(self, rollout: Rollout, serving: Tool) -> Rollout:
        """Makes a new rollout keep the baseline of the rollout that is still running.

        Otherwise the callers outside the share would be moved to the first trial version, which they were being spared.
        """
        running = self._registry.selector.rollout(serving)
        if rollout.tool or rollout.against or running is None or running.tool or running.share == 1:
            return rollout
        baseline = await self._registry.selector.baseline(serving, running)
        return rollout.model_copy(update={"against": baseline and baseline.version})

    def _require_own(self, name: str, provider: str | None) -> None:
        """Refuses a change to a tool that was not registered through the API, or that another provider owns."""
        registry = self._registry
        offered = (feed.by_name[name] for feed in registry.feeds.values() if name in feed.by_name)
        tool = registry.declared(name) or next(offered, None)
        if tool and tool.home != "api":
            raise CallError("conflict", f"{name} is defined by {_HOMES[tool.home]}. Change it there, or disable it.")
        if provider and (stored := registry.store_sync.tools.get(name)) and stored["provider"] != provider:
            raise CallError("forbidden", f"{name} was registered by someone else.")

    def _require_stored_source(self, name: str) -> None:
        if name in self._registry.builder.sources:
            raise CallError("conflict", f"The source {name} is defined by the config file. Change it there.")


def _require_addressable(name: str) -> None:
    """Refuses a name that looks like another name, or that a URL could not hold, since it could never be removed."""
    if name != name.strip():
        raise CallError("invalid_params", "A name cannot begin or end with a space.")
    if {".", ".."} & set(name.split("/")):
        raise CallError("invalid_params", "A name cannot be '.' or '..', which a URL cannot hold.")


@contextmanager
def _invalid(given: Mapping[str, Any]) -> Iterator[None]:
    """Checks the outline of a definition, and turns a config error in the block into `invalid_params`."""
    if codec.nests_deeper(dict(given), limits.NESTING):
        raise CallError("too_large", f"The definition is nested more than {limits.NESTING} deep. Flatten it.")
    if not str(given.get("name", "")).isprintable():
        raise CallError("invalid_params", "name: this holds a control character")
    refuse_scrubbed(dict(given))
    try:
        with Origin().at():
            yield
    except ConfigError as error:
        raise CallError("invalid_params", str(error)) from None
