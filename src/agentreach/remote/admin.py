"""A server's registry, with the methods of `Admin` and its reports. The key, and not `by`, names the operator."""

from typing import Self

from agentreach.core.codec import JsonObject
from agentreach.registry.views import Comparison, HeldChange, ToolDetail, ToolSummary
from agentreach.remote.link import Link, segment


class RemoteAdmin:
    def __init__(self, link: Link) -> None:
        self._request = link.request

    @property
    def reports(self) -> Self:
        return self

    async def tool(self, name: str) -> ToolDetail:
        return await self._request("GET", _path(name), ToolDetail)

    async def comparison(self, name: str) -> Comparison:
        return await self._request("GET", f"{_path(name)}/rollout", Comparison)

    async def changes(self) -> list[HeldChange]:
        return (await self._request("GET", "/v1/admin/changes", dict[str, list[HeldChange]]))["changes"]

    async def disable(self, name: str, *, by: str) -> None:
        await self._request("POST", f"{_path(name)}/disable", dict)

    async def enable(self, name: str, *, by: str) -> None:
        await self._request("POST", f"{_path(name)}/enable", dict)

    async def rollback(self, name: str, to: int | None, *, by: str) -> int:
        return (await self._request("POST", f"{_path(name)}/rollback", ToolSummary, {"to": to})).version

    async def roll_out(self, name: str, settings: JsonObject | None, *, by: str) -> None:
        await self._request("PUT" if settings else "DELETE", f"{_path(name)}/rollout", dict, settings)

    async def review(self, id: str, accept: bool, *, by: str) -> None:
        await self._request("POST", f"/v1/admin/changes/{segment(id)}", dict, {"accept": accept})


def _path(tool: str) -> str:
    return f"/v1/admin/tools/{segment(tool)}"
