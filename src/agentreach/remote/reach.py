"""What `Reach.connect` gives.

A server's registry, with the methods of `Admin` and its reports. The key, and not `by`, names the operator.

A server's audit, as a `Reader`.
"""

import secrets
from collections.abc import Mapping
from typing import Any, Self

import msgspec

from agentreach.approvals.callback import OnApproval
from agentreach.audit.reader import Ended, Mark
from agentreach.core.clock import Clock
from agentreach.core.errors import ConfigError, ReachError
from agentreach.core.spec import ToolSpec
from agentreach.protocols import AdminProtocol, ReportsProtocol
from agentreach.registry.reports import Comparison, HeldChange, ToolDetail, ToolSummary
from agentreach.remote.client import Channel, Link, RequestFailed, segment
from agentreach.remote.session import RemoteSession
from agentreach.storage.audit import AuditPage, AuditQuery


class RemoteReach:
    """A server, with the methods of `Reach`. What they may do depends on the key."""

    def __init__(self, url: str, *, key: str, timeout: float | None = 600, clock: Clock | None = None) -> None:
        """`timeout` is how many seconds the server may stay silent before the connection counts as broken."""
        self.link = Link(url, key, timeout)
        self._clock = clock or Clock()

    async def session(
        self,
        id: str | None = None,
        *,
        agent: str | None = None,
        context: Mapping[str, Any] | None = None,
        on_approval: OnApproval | None = None,
        default_id: str | None = None,
    ) -> RemoteSession:
        """Starts or continues a session of the key's own agent. The admin's key is the owner's, and may name any.

        With no `id`, it is a token's own session, or else `default_id` or a new one.
        """
        if id == "":
            raise ReachError("A session's id cannot be empty.")
        channel = Channel(self.link, self._clock, id or default_id or secrets.token_hex(12), agent)
        try:
            await channel.open(context)
        except RequestFailed as error:
            if error.code in ("not_found", "forbidden", "invalid_params"):
                raise ReachError(error.message) from None
            raise
        if id is not None and channel.opened.id != id:
            raise ReachError(f"This token is for the session '{channel.opened.id}', not '{id}'.")
        if on_approval and channel.opened.context is None:
            raise ReachError("Only a host approves. Connect with the agent's host key, or leave out on_approval.")
        return RemoteSession(channel, on_approval)

    async def tools(self) -> list[ToolSpec]:
        """The tools that this key may call, without their back ends."""
        channel = Channel(self.link, self._clock, None, None)
        await channel.open(None)
        return [
            ToolSpec.model_construct(**{field: getattr(tool, field) for field in tool.__struct_fields__})
            for tool in await RemoteSession(channel, None).catalog()
        ]

    async def register(self, *tools: Mapping[str, Any] | ToolSpec) -> None:
        """Adds specs in order, with the admin's key or a provider's. One that is refused leaves those before it."""
        if not all(isinstance(tool, Mapping | ToolSpec) for tool in tools):
            raise ReachError(
                "A server takes tool specs, and cannot run this program's functions. Serve them over HTTP."
            )
        for done, tool in enumerate(tools):
            spec = (
                tool.model_dump(mode="json", by_alias=True, exclude_unset=True) if isinstance(tool, ToolSpec) else tool
            )
            try:
                await self.link.request("POST", "/v1/admin/tools", dict, dict(spec))
            except RequestFailed as error:
                kind = ConfigError if error.code == "invalid_params" else ReachError
                raise kind(error.message + (f" (The {done} before it were registered.)" if done else "")) from None

    async def ready(self) -> None:
        """Waits for the server's slow sources, and for its search index to catch up."""
        await self.link.request("POST", "/v1/ready", dict)

    async def open(self) -> None:
        await self.link.open()

    async def close(self) -> None:
        await self.link.close()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class RemoteAdmin(AdminProtocol, ReportsProtocol):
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

    async def roll_out(self, name: str, settings: Mapping[str, Any] | None, *, by: str) -> None:
        await self._request(
            "PUT" if settings else "DELETE", f"{_path(name)}/rollout", dict, settings and dict(settings)
        )

    async def review(self, id: str, accept: bool, *, by: str) -> None:
        await self._request("POST", f"/v1/admin/changes/{segment(id)}", dict, {"accept": accept})


def _path(tool: str) -> str:
    return f"/v1/admin/tools/{segment(tool)}"


class RemoteAudit:
    def __init__(self, link: Link) -> None:
        self._request = link.request

    async def page(self, query: AuditQuery) -> AuditPage:
        return await self._request("GET", "/v1/admin/audit", AuditPage, msgspec.to_builtins(query))

    async def ended(self, query: AuditQuery, after: Mark | None) -> Ended:
        return await self._request("POST", "/v1/admin/audit/follow", Ended, {"query": query, "after": after})
