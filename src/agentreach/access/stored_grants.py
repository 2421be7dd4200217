"""The grants that admins give through the API. They apply beside those of reach.yaml, in every process.

`POST /v1/admin/agents/{agent}/grants` answers with the grant's `id`, and `DELETE` on that id withdraws the grant. A
`GET` lists all the agent's grants and the versions of the stored ones. `GET /v1/admin/callers?tool=NAME` says who can
call a tool.

A stored grant reaches every replica, and is tried after those of reach.yaml under the same rules. So a grant that names
a tool replaces a broad one for that tool, and withdrawing it brings the broad one back. Each change is audited as
`grant.add` or `grant.withdraw`. Stored grants go by the agent's name, and apply while reach.yaml defines that agent.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from agentreach.access.grants import Grants
from agentreach.access.rule_checks import grant_problems
from agentreach.config.origin import Origin
from agentreach.core import codec, limits
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.grant import Grant
from agentreach.core.model import suggest
from agentreach.core.tool import Catalog
from agentreach.storage.changes import OWNER, Record
from agentreach.storage.grants import TOPIC, GrantTable, GrantVersion
from agentreach.storage.store import Store

_MOST_GRANTS = 1000
_LARGEST_GRANT_BYTES = 64 * 1024

Written = dict[str, JsonObject]
"""One agent's stored grants as they were written, by id, oldest first."""


class StoredGrants:
    """Adds and withdraws an agent's stored grants. Each change makes a new version, and is recorded in the audit.

    Args:
        grants: Enforces the grants.
        catalog: The registered tools.
        store: The store that keeps the versions.
        record: Writes an operator's change to the audit.
        changed: Is called after a change, so that clients learn that their tools may differ.
    """

    def __init__(
        self, grants: Grants, catalog: Catalog, store: Store, record: Record, changed: Callable[[], None]
    ) -> None:
        self.table = GrantTable(store)
        self.current: dict[str, GrantVersion] = {}
        """The latest version of each agent that has ever had a stored grant."""
        self._grants = grants
        self._catalog = catalog
        self._record = record
        self._changed = changed
        # Held from reading the versions to applying them, so that an older reading never replaces a newer one.
        self._loading = asyncio.Lock()
        store.signals.listen(TOPIC, self.load)

    async def load(self) -> None:
        """Reads the latest versions from the store, and applies those that are new."""
        async with self._loading:
            for agent, latest in (await self.table.latest()).items():
                if latest != self.current.get(agent):
                    self._grants.set_stored(agent, [Grant.model_validate(each) for each in latest.grants.values()])
                    self.current[agent] = latest
                    self._changed()

    async def add(self, agent: str, grant: Mapping[str, Any], *, by: str = OWNER) -> str:
        """Gives an agent a grant, and returns the grant's id. Giving the same grant again changes nothing.

        Args:
            agent: The agent's name.
            grant: The grant, as in reach.yaml.
            by: The operator whom the audit names.
        """
        self.require_agent(agent)
        self._check(written := dict(grant))
        id = codec.digest(written)[:16]

        def added(grants: Written) -> Written:
            if id not in grants and len(grants) >= _MOST_GRANTS:
                raise CallError("too_large", f"An agent may have {_MOST_GRANTS} stored grants. Use a glob or a tag.")
            return grants | {id: written}

        await self._change(agent, added, by, "grant.add", id)
        return id

    async def withdraw(self, agent: str, id: str, *, by: str = OWNER) -> None:
        """Takes a stored grant from an agent.

        Args:
            agent: The agent's name.
            id: The id that `add` returned.
            by: The operator whom the audit names.
        """

        def withdrawn(grants: Written) -> Written:
            if id not in grants:
                raise CallError("not_found", "The agent has no such stored grant. It may have been withdrawn already.")
            return {key: grant for key, grant in grants.items() if key != id}

        await self._change(agent, withdrawn, by, "grant.withdraw", id)

    def require_agent(self, agent: str) -> None:
        """Raises `not_found` unless the config defines the agent."""
        if agent not in (agents := self._grants.agents):
            raise CallError("not_found", f"There is no agent named '{agent[:100]}'. {suggest(agent[:100], agents)}")

    def _check(self, written: JsonObject) -> None:
        """Refuses a grant that is not valid, or whose rules would refuse every call to a tool that it names."""
        if codec.nests_deeper(written, limits.NESTING) or len(codec.encode(written)) > _LARGEST_GRANT_BYTES:
            raise CallError("too_large", "The grant is too large. Split it into several.")
        try:
            with Origin().at():
                grant = Grant.model_validate(written)
        except ConfigError as error:
            raise CallError("invalid_params", str(error)) from None
        for tool in filter(None, map(self._catalog.tools.get, grant.tools)):
            for problem in grant_problems(tool, [grant], named=True):
                raise CallError("invalid_params", f"A rule cannot be applied to {tool.name}. {problem}")

    async def _change(self, agent: str, edit: Callable[[Written], Written], by: str, action: str, id: str) -> None:
        """Stores the edit as the next version. If another process takes that number first, the edit is made again."""
        while True:
            await self.load()
            latest = self.current.get(agent)
            version, before = (latest.number + 1, latest.grants) if latest else (1, {})
            if (after := edit(before)) == before:
                return
            if await self.table.add(agent, version, after, by):
                break
        await self.load()
        await self._record(by, action, agent, {"id": id, "version": version, "grant": (before | after)[id]})
