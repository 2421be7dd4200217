"""A server's registry and audit, for the commands that work on either a server or a store."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from agentreach.audit.reader import Ended, Mark
from agentreach.protocols import AdminProtocol, ReportsProtocol
from agentreach.registry.reports import Comparison, HeldChange, ToolDetail, ToolSummary
from agentreach.remote.client import ServerClient, segment
from agentreach.storage.audit import AuditPage, AuditQuery


class RemoteAdmin(AdminProtocol, ReportsProtocol):
    """A server's registry, with the methods of `Admin`. The key names the operator, so `by` is unused."""

    def __init__(self, server: ServerClient) -> None:
        self._request = server.request

    @property
    def reports(self) -> Self:
        """The reports on the registry's tools."""
        return self

    async def tool(self, name: str) -> ToolDetail:
        """Returns a tool's definition, state and versions."""
        return await self._request("GET", _path(name), ToolDetail)

    async def comparison(self, name: str) -> Comparison:
        """Compares the two sides of a tool's rollout."""
        return await self._request("GET", f"{_path(name)}/rollout", Comparison)

    async def changes(self) -> list[HeldChange]:
        """Lists the upstream changes that are held for review."""
        return (await self._request("GET", "/v1/admin/changes", dict[str, list[HeldChange]]))["changes"]

    async def disable(self, name: str, *, by: str) -> None:
        """Takes a tool out of service."""
        await self._request("POST", f"{_path(name)}/disable", dict)

    async def enable(self, name: str, *, by: str) -> None:
        """Puts a disabled tool back in service."""
        await self._request("POST", f"{_path(name)}/enable", dict)

    async def rollback(self, name: str, to: int | None, *, by: str) -> int:
        """Withdraws the versions after `to`, and returns the version that now serves."""
        return (await self._request("POST", f"{_path(name)}/rollback", ToolSummary, {"to": to})).version

    async def roll_out(self, name: str, settings: Mapping[str, Any] | None, *, by: str) -> None:
        """Sets a tool's rollout, or ends it if `settings` is None."""
        await self._request(
            "PUT" if settings else "DELETE", f"{_path(name)}/rollout", dict, settings and dict(settings)
        )

    async def review(self, id: str, accept: bool, *, by: str) -> None:
        """Accepts or rejects a held upstream change."""
        await self._request("POST", f"/v1/admin/changes/{segment(id)}", dict, {"accept": accept})


def _path(tool: str) -> str:
    return f"/v1/admin/tools/{segment(tool)}"


class RemoteAudit:
    """A server's audit, which can be read as the stored one is."""

    def __init__(self, server: ServerClient) -> None:
        self._request = server.request

    async def page(self, query: AuditQuery) -> AuditPage:
        """Returns one page of the records that match a query."""
        return await self._request("GET", "/v1/admin/audit", AuditPage, msgspec.to_builtins(query))

    async def ended(self, query: AuditQuery, after: Mark | None) -> Ended:
        """Returns the matching records that have ended since a mark, for following the audit."""
        return await self._request("POST", "/v1/admin/audit/follow", Ended, {"query": query, "after": after})
