"""Read-only reports on the registry, for operators: tools, versions, sources, held changes and rollouts."""

from datetime import datetime
from itertools import groupby
from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentreach.core import codec
from agentreach.core.clock import as_datetime
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.model import Model, nearest
from agentreach.core.source_status import SourceState
from agentreach.core.spec import Effect
from agentreach.core.tool import Home, Tool
from agentreach.registry.editing import as_written
from agentreach.registry.registry import Registry
from agentreach.registry.review import diff, scrubbed
from agentreach.registry.versions import definition_of
from agentreach.storage import audit
from agentreach.storage.store import Store

State = Literal["online", "offline", "disabled"]


class ToolQuery(Struct, forbid_unknown_fields=True):
    """The filters and paging of a tool listing."""

    q: str = ""
    """Words that the name, description or tags must hold."""
    source: str | None = None
    state: State | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: str = ""


class RolloutView(Struct, forbid_unknown_fields=True):
    """The settings of a running rollout."""

    share: float
    tool: str | None = None
    against: int | None = None
    intent: str | None = None


class ToolSummary(Struct):
    """One tool in a listing. `reason` says why it is offline, and `held` whether a change awaits review."""

    name: str
    description: str
    effect: Effect
    version: int
    home: Home
    source: str | None
    provider: str | None
    adapter: str
    state: State
    reason: str | None
    tags: list[str]
    held: bool
    rollout: RolloutView | None
    endpoint: str | None
    """The method and URL that a call goes to, if the tool makes one HTTP request."""


class ToolPage(Struct):
    """One page of a tool listing. `next` is the cursor of the following page."""

    tools: list[ToolSummary]
    next: str | None
    total: int
    problems: list[str]


class VersionView(Struct):
    """One version of a tool, with its diff from the latest earlier version that is not withdrawn."""

    version: int
    created: datetime
    by: str
    current: bool
    withdrawn: bool
    diff: str
    against: int | None
    """The version that `diff` starts from."""
    switch: str | None
    """The diff from the current version, if the tool can be switched to this version."""


class ToolDetail(Struct):
    """A tool with its definition and its latest versions. Secrets are redacted."""

    tool: ToolSummary
    definition: JsonObject
    versions: list[VersionView]
    previous: int | None
    """The version that a rollback returns to by default."""
    editable: JsonObject | None
    """The whole definition to start an edit from, if an operator may edit the tool."""


class SourceSummary(Struct):
    """One source, with the number of its tools and its current problems."""

    name: str
    adapter: str
    home: Home
    tools: int
    problems: list[str]
    state: SourceState
    reason: str | None
    """Why the source has failed."""


class SourceLog(Struct):
    """The end of what a source's program has written to stderr, with secrets hidden."""

    name: str
    log: str


class HeldChange(Struct):
    """An upstream change to a tool that has not been accepted, with its diff from the accepted definition."""

    id: str
    source: str
    tool: str
    seen: datetime
    rejected: bool
    diff: str


class Arm(Struct):
    """The success rate and latency of one version of a tool."""

    tool: str
    version: int
    calls: int
    success_rate: float
    p50_ms: float
    p95_ms: float


class Comparison(Struct):
    """A tool's rollout, and the results of each version or tool that has served its calls."""

    rollout: RolloutView | None
    arms: list[Arm]


_VERSIONS_SHOWN = 50
# The caller causes these errors, so they say nothing about the quality of a version.
_REFUSALS = ("forbidden", "rate_limited", "conflict")


class Reports:
    """Builds the reports that the admin API, the console and the command line show."""

    def __init__(self, registry: Registry, store: Store) -> None:
        self._registry = registry
        self._store = store
        self._secrets = registry.builder.environment.secrets

    async def current(self, name: str) -> Tool:
        """Returns the current version of a tool, even a disabled tool, or raises `tool_not_found`."""
        await self._registry.store_sync.sync()
        await self._registry.wait_for_sources(name)
        if not (tool := self._registry.everything.get(name)):
            raise self.unknown(name)
        await self._registry.versions.number([tool])
        return tool

    def unknown(self, name: str) -> CallError:
        """Returns the error for an unknown tool name, which suggests the nearest name."""
        near = nearest(name[:100], self._registry.everything)
        advice = f" Did you mean '{near}'?" if near else ""
        return CallError("tool_not_found", f"There is no tool named '{name[:100]}'.{advice}")

    async def has_versions(self, name: str) -> bool:
        """Returns whether the store has any version of a tool with this name."""
        return bool((await self._registry.versions.table.of([codec.storable(name)])).get(name))

    async def tools(self, query: ToolQuery) -> ToolPage:
        """Returns one page of the tools that match the query, in order of name."""
        words = query.q.casefold().split()
        found = [
            tool
            for _, tool in sorted(self._registry.everything.items())
            if not tool.passthrough
            and query.source in (None, tool.source)
            and (query.state is None or query.state == self._state(tool))
            and all(word in tool.derived(_searched) for word in words)
        ]
        rest = [tool for tool in found if tool.name > query.cursor]
        await self._registry.versions.number(page := rest[: query.limit])
        following = page[-1].name if len(rest) > len(page) else None
        return ToolPage(list(map(self.summary, page)), following, len(found), self._registry.problems)

    def summary(self, tool: Tool) -> ToolSummary:
        """Returns a tool's entry in a listing."""
        registry, spec = self._registry, tool.spec
        feed, provided = registry.feeds.get(tool.source or ""), registry.health.provided.get(tool.name)
        return ToolSummary(
            name=tool.name,
            description=spec.description,
            effect=tool.effect,
            version=tool.version,
            home=tool.home,
            source=tool.source,
            provider=provided.provider if provided and tool.home == "api" else None,
            adapter=_kind(feed.entry if feed else spec),
            state=self._state(tool),
            reason=registry.health.fault(tool),
            tags=spec.tags,
            held=bool(feed and tool.name in feed.held),
            rollout=self._rollout(tool),
            endpoint=scrubbed({"url": tool.adapter.endpoint(tool.target)}, self._secrets)["url"],
        )

    async def tool(self, name: str) -> ToolDetail:
        """Returns a tool's definition and its latest versions, newest first."""
        tool, versions = await self.current(name), self._registry.versions
        kept = (await versions.table.of([name]))[name][: _VERSIONS_SHOWN + 1]
        read = {each.number: await self._shown(name, each.number) for each in kept}
        serving = read.get(tool.version) or await self._shown(name, tool.version)
        views = []
        for number, _, home, author, _, created in kept[:_VERSIONS_SHOWN]:
            against = next((n for n in read if n < number and (name, n) not in versions.withdrawn), None)
            can_serve = number != tool.version and home == tool.home and not tool.source
            label = f"version {number}"
            views.append(
                VersionView(
                    version=number,
                    created=as_datetime(created),
                    by=author or home,
                    current=number == tool.version,
                    withdrawn=(name, number) in versions.withdrawn,
                    diff=diff(read.get(against or 0), read[number], (f"version {against or 0}", label)),
                    against=against,
                    switch=diff(serving, read[number], (f"version {tool.version}", label)) if can_serve else None,
                )
            )
        summary, previous = self.summary(tool), await self.previous(tool)
        editable = scrubbed(as_written(tool), self._secrets) if tool.home == "api" and not summary.provider else None
        definition = scrubbed(definition_of(tool), self._secrets)
        return ToolDetail(summary, definition, views, previous.version if previous else None, editable)

    async def previous(self, tool: Tool) -> Tool | None:
        """Returns the version that a rollback returns to: a running rollout's baseline, or else the one before."""
        registry = self._registry
        rollout = registry.selector.rollout(tool)
        baseline = await registry.selector.baseline(tool, rollout) if rollout and not rollout.tool else None
        return baseline or await registry.history.before(tool)

    def sources(self) -> list[SourceSummary]:
        """Returns a summary of each source."""
        return [
            SourceSummary(
                name,
                _kind(feed.entry),
                feed.home,
                sum(not tool.passthrough for tool in feed.tools),
                feed.problems,
                feed.adapter.status.state,
                feed.adapter.status.reason,
            )
            for name, feed in self._registry.feeds.items()
        ]

    def source_log(self, name: str) -> SourceLog:
        """Returns a source's recent stderr in this process, or raises `not_found`."""
        if name not in self._registry.feeds:
            raise CallError("not_found", f"There is no source named '{name[:100]}'.")
        return SourceLog(name, self._registry.feeds[name].adapter.status.log())

    async def changes(self) -> list[HeldChange]:
        """Returns the upstream changes that are held or were rejected."""
        hide, labels = self._secrets.redact, ("accepted", "upstream")
        return [
            HeldChange(id, source, tool, as_datetime(seen), rejected, diff(old and hide(old), hide(new), labels))
            for id, source, tool, seen, rejected, old, new in await self._registry.source_manager.upstream.changes()
        ]

    async def comparison(self, name: str) -> Comparison:
        """Compares the versions of a tool, or the two tools of its rollout, on calls sampled from the audit."""
        rollout = self._rollout(await self.current(name))
        samples = await audit.samples(self._store, name, rollout.tool if rollout else None)
        counted = sorted((each for each in samples if each.code not in _REFUSALS), key=_arm_of)
        return Comparison(rollout, [_arm(*arm, list(calls)) for arm, calls in groupby(counted, _arm_of)])

    async def _shown(self, name: str, number: int) -> JsonObject:
        definition, redacted = await self._registry.versions.table.kept(name, number)
        return scrubbed(redacted or definition, self._secrets)

    def _state(self, tool: Tool) -> State:
        if not self._registry.enables(tool):
            return "disabled"
        return "online" if self._registry.online(tool) else "offline"

    def _rollout(self, tool: Tool) -> RolloutView | None:
        rollout = self._registry.selector.rollout(tool)
        return RolloutView(**dict(rollout)) if rollout else None


def _searched(tool: Tool) -> str:
    return " ".join([tool.name, tool.spec.description, *tool.spec.tags]).casefold()


def _kind(entry: Model) -> str:
    return next(iter(entry.model_extra or ()), "python")


def _arm_of(sample: audit.Sample) -> tuple[str, int]:
    return sample.tool, sample.version


def _arm(tool: str, version: int, calls: list[audit.Sample]) -> Arm:
    times = sorted(call.microseconds / 1000 for call in calls)
    success = sum(call.code is None for call in calls) / len(calls)
    return Arm(tool, version, len(calls), round(success, 4), times[len(times) // 2], times[len(times) * 95 // 100])
