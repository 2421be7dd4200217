"""A server's audit, as a `Reader`."""

import msgspec

from agentreach.audit.reading import Ended, Mark
from agentreach.remote.link import Link
from agentreach.storage.audit import AuditPage, AuditQuery


class RemoteAudit:
    def __init__(self, link: Link) -> None:
        self._request = link.request

    async def page(self, query: AuditQuery) -> AuditPage:
        return await self._request("GET", "/v1/admin/audit", AuditPage, msgspec.to_builtins(query))

    async def ended(self, query: AuditQuery, after: Mark | None) -> Ended:
        return await self._request("POST", "/v1/admin/audit/follow", Ended, {"query": query, "after": after})
