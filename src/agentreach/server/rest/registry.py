"""The routes for registering, changing and reviewing tools and sources."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.registry.reports import (
    Comparison,
    HeldChange,
    RolloutView,
    SourceLog,
    SourceSummary,
    ToolDetail,
    ToolPage,
    ToolQuery,
    ToolSummary,
)
from agentreach.server.http import Request
from agentreach.server.routes import Audience, Routes, operators
from agentreach.storage.source_status import SourceReport

routes = Routes()

_ADMINS, _READERS = operators(), operators("auditor")
_PROVIDERS = Audience("a provider's key", lambda who: who.kind == "provider")
_REGISTRANTS = Audience(
    f"{_ADMINS.description}, or {_PROVIDERS.description}", lambda who: _ADMINS.admits(who) or _PROVIDERS.admits(who)
)
_TOOL = "/v1/admin/tools/{name:path}"


class Removed(Struct):
    """The tool or source that was removed."""

    name: str


class Switched(Struct):
    """A tool, and whether it is now enabled."""

    name: str
    enabled: bool


class Rollback(Struct, forbid_unknown_fields=True):
    """The version to return to. The default is the previous version."""

    to: Annotated[int, Meta(ge=1, le=2**31)] | None = None


class Edit(Struct, forbid_unknown_fields=True):
    """An edited copy of a tool's `editable` definition."""

    version: int
    """The version that was edited."""
    definition: JsonObject
    preview: bool = False
    """Only check the definition and show the diff."""


class Edited(Struct):
    """The diff that an edit makes, with secrets hidden."""

    diff: str


class Heartbeat(Struct, forbid_unknown_fields=True):
    """The provider's tools that are alive. The default is all of them."""

    tools: list[str] | None = None


class Heard(Struct):
    """The tools that a heartbeat marked as alive."""

    tools: list[str]
    interval: float
    """Seconds until the next heartbeat is due."""


class SourceList(Struct):
    """Every source."""

    sources: list[SourceSummary]


class SourceProcesses(Struct):
    """A source's state and log in each running process, the latest to report first."""

    processes: list[SourceReport]


class ChangeList(Struct):
    """The upstream changes that are held."""

    changes: list[HeldChange]


class Verdict(Struct, forbid_unknown_fields=True):
    """A decision on a held change."""

    accept: bool


class Reviewed(Verdict):
    """The held change that was decided, and the decision."""

    id: str


@routes.add("GET", "/v1/admin/tools", _READERS)
async def registered_tools(request: Request, query: ToolQuery) -> ToolPage:
    """List and search every tool, with its health and where it is defined."""
    return await request.reach.admin.reports.tools(query)


@routes.add("POST", "/v1/admin/tools", _REGISTRANTS)
async def register_tool(request: Request, body: JsonObject) -> ToolSummary:
    """Register a tool spec with a `name`. A changed spec makes a new version."""
    by, provider = _registrant(request)
    return request.reach.admin.reports.summary(await request.reach.admin.register(body, by=by, provider=provider))


@routes.add("POST", f"{_TOOL}/edit", _ADMINS)
async def edit_tool(request: Request, name: str, body: Edit) -> Edited:
    """Change a tool that was registered here. A hidden value that is left alone keeps its secret."""
    admin, by = request.reach.admin, request.principal.name
    return Edited(await admin.edit(name, body.version, body.definition, preview=body.preview, by=by))


@routes.add("POST", f"{_TOOL}/disable", _ADMINS)
async def disable_tool(request: Request, name: str) -> Switched:
    """Take a tool from every caller at once."""
    await request.reach.admin.disable(name, by=request.principal.name)
    return Switched(name, enabled=False)


@routes.add("POST", f"{_TOOL}/enable", _ADMINS)
async def enable_tool(request: Request, name: str) -> Switched:
    """Undo a disable."""
    await request.reach.admin.enable(name, by=request.principal.name)
    return Switched(name, enabled=True)


@routes.add("POST", f"{_TOOL}/rollback", _ADMINS)
async def roll_back(request: Request, name: str, body: Rollback) -> ToolSummary:
    """Go to an earlier version, or back to one that was rolled back, and move sessions off the later ones."""
    await request.reach.admin.rollback(name, body.to, by=request.principal.name)
    return await _summary(request, name)


@routes.add("GET", f"{_TOOL}/rollout", _READERS)
async def compare_rollout(request: Request, name: str) -> Comparison:
    """Compare success and latency on the sides of a rollout."""
    return await request.reach.admin.reports.comparison(name)


@routes.add("PUT", f"{_TOOL}/rollout", _ADMINS)
async def set_rollout(request: Request, name: str, body: RolloutView) -> ToolSummary:
    """Send a share of the callers to the current version, or to another tool."""
    await request.reach.admin.roll_out(name, msgspec.structs.asdict(body), by=request.principal.name)
    return await _summary(request, name)


@routes.add("DELETE", f"{_TOOL}/rollout", _ADMINS)
async def end_rollout(request: Request, name: str) -> ToolSummary:
    """Give every new caller this tool's current version."""
    await request.reach.admin.roll_out(name, None, by=request.principal.name)
    return await _summary(request, name)


@routes.add("GET", _TOOL, _READERS)
async def tool_versions(request: Request, name: str) -> ToolDetail:
    """Read a tool's definition, and its versions with their diffs."""
    return await request.reach.admin.reports.tool(name)


@routes.add("DELETE", _TOOL, _REGISTRANTS)
async def remove_tool(request: Request, name: str) -> Removed:
    """Remove a tool that was registered here."""
    by, provider = _registrant(request)
    await request.reach.admin.remove(name, by=by, provider=provider)
    return Removed(name)


@routes.add("POST", "/v1/admin/heartbeat", _PROVIDERS)
async def heartbeat(request: Request, body: Heartbeat) -> Heard:
    """Say that a provider's tools are alive: those named, or all."""
    name = request.principal.name
    interval = request.reach.engine.config.settings.providers[name].heartbeat
    return Heard(await request.reach.admin.heartbeat(name, body.tools), interval)


@routes.add("GET", "/v1/admin/sources", _READERS)
async def registered_sources(request: Request) -> SourceList:
    """List the sources, each with its state and problems."""
    return SourceList(request.reach.admin.reports.sources())


@routes.add("POST", "/v1/admin/sources", _ADMINS)
async def register_source(request: Request, body: JsonObject) -> SourceSummary:
    """Register a source, written as in reach.yaml with a `name`."""
    if not (isinstance(name := body.pop("name", None), str) and name.isprintable() and 0 < len(name) <= 64):
        raise CallError("invalid_params", "name: give the source a name of at most 64 characters")
    await request.reach.admin.add_source(name, body, by=request.principal.name)
    return next(source for source in request.reach.admin.reports.sources() if source.name == name)


@routes.add("GET", "/v1/admin/sources/{name:path}/logs", _READERS)
async def source_log(request: Request, name: str) -> SourceLog:
    """Read a source's recent stderr, with secrets hidden."""
    return request.reach.admin.reports.source_log(name)


@routes.add("GET", "/v1/admin/sources/{name:path}/processes", _READERS)
async def source_processes(request: Request, name: str) -> SourceProcesses:
    """Read a source's state and recent stderr on every replica and worker, with secrets hidden."""
    if name not in (registry := request.reach.engine.registry).feeds:
        raise CallError("not_found", f"There is no source named '{name[:100]}'.")
    reports = await registry.source_manager.status.table.of(name)
    return SourceProcesses([report for report, is_running in reports if is_running])


@routes.add("POST", "/v1/admin/sources/{name:path}/restart", _ADMINS)
async def restart_source(request: Request, name: str) -> SourceSummary:
    """Start a source's program or connection again."""
    await request.reach.admin.restart_source(name, by=request.principal.name)
    return next(source for source in request.reach.admin.reports.sources() if source.name == name)


@routes.add("DELETE", "/v1/admin/sources/{name:path}", _ADMINS)
async def remove_source(request: Request, name: str) -> Removed:
    """Remove a source that was registered here, with its tools."""
    await request.reach.admin.remove_source(name, by=request.principal.name)
    return Removed(name)


@routes.add("GET", "/v1/admin/changes", _READERS)
async def held_changes(request: Request) -> ChangeList:
    """List the upstream changes that are held, each with its diff."""
    return ChangeList(await request.reach.admin.reports.changes())


@routes.add("POST", "/v1/admin/changes/{id}", _ADMINS)
async def review_change(request: Request, id: str, body: Verdict) -> Reviewed:
    """Accept or reject a held change."""
    await request.reach.admin.review(id, body.accept, by=request.principal.name)
    return Reviewed(body.accept, id)


def _registrant(request: Request) -> tuple[str, str | None]:
    who = request.principal
    return (f"provider {who.name}", who.name) if who.kind == "provider" else (who.name, None)


async def _summary(request: Request, name: str) -> ToolSummary:
    reports = request.reach.admin.reports
    return reports.summary(await reports.current(name))
