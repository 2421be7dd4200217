"""Chooses the version of a tool that a caller gets.

A session is pinned to the version that it first saw. Any other caller gets its side of the rollout, or the current
version if there is no rollout.

`reach rollout TOOL` shows calls, success rate and latency for each side, from the latest 10,000 calls in the audit.
`--share` sets a rollout in place of the definition's, `--end` gives every new session the current version, and `reach
rollback` abandons a new version.
"""

import random
from collections.abc import Iterable, Mapping

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.spec import Rollout
from agentreach.core.tool import Tool
from agentreach.registry.versions import History, Versions, guarded
from agentreach.storage.registry import RENEWAL, PinTable
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background

_REMEMBERED = 20_000
# The command line's default session spans any number of runs, and must show each edit.
_UNPINNED = (None, "cli")


def in_share(rollout: Rollout, name: str, sticky: object, intent: str | None) -> bool:
    """Returns whether a call falls in a rollout's share.

    The choice is a hash of `sticky`, so every process chooses alike, and raising the share only adds callers. Without
    `sticky`, the choice is random.
    """
    if rollout.intent and not all(word in (intent or "").casefold() for word in rollout.intent.casefold().split()):
        return False
    return (int(codec.digest([name, sticky])[:8], 16) / 16**8 if sticky else random.random()) < rollout.share


class VersionSelector:
    """Selects a tool's version for each caller, and keeps each session's pins."""

    def __init__(
        self,
        store: Store,
        versions: Versions,
        history: History,
        rollouts: Mapping[str, tuple[int | None, Rollout | None]],
    ) -> None:
        self._clock = store.clock
        self._table = PinTable(store)
        self._versions = versions
        self._history = history
        self._rollouts = rollouts
        self._pins: dict[tuple[str, str], int] = {}
        self._background = Background()

    def rollout(self, tool: Tool) -> Rollout | None:
        """Returns the rollout in force for a tool. An operator's setting wins over the tool's definition."""
        if tool.name in self._rollouts:
            version, rollout = self._rollouts[tool.name]
            if version in (None, tool.version):
                return rollout
        return tool.spec.rollout

    def is_plain(self, call: Call, tool: Tool) -> bool:
        """Returns True if the call is known to get `tool` itself, without reading the store."""
        if self.rollout(tool):
            return False
        if call.caller.session in _UNPINNED or tool.source:
            return True
        key = call.caller.scope, tool.name
        if tool.version == 1 and key not in self._pins:
            # There is no other version to be pinned to, so the pin need only go with the audit row.
            self._remember({key: 1})
            call.writes.append(self._table.claim(call.caller.scope, {tool.name: 1}))
        return self._pins.get(key) == tool.version

    async def shown(self, caller: Caller, tools: Iterable[Tool], intent: str | None = None) -> list[Tool]:
        """Returns the version of each tool that the caller's session gets, and pins the session to those versions."""
        tools = list(tools)
        if caller.session in _UNPINNED:
            return tools
        await self._versions.number(own := [tool for tool in tools if not tool.source])
        pins = {tool.name: self._pins.get((caller.scope, tool.name), 0) for tool in own}
        if unseen := [tool for tool in own if not pins[tool.name]]:
            pins |= await self._pin(caller, unseen, intent)
        return [tool if tool.source else await self._pinned(caller, tool, pins[tool.name], intent) for tool in tools]

    async def served(self, call: Call, tool: Tool) -> Tool:
        """Returns the version of the tool that runs this call."""
        if call.caller.session in _UNPINNED:
            return await self._side(tool, call.options.idempotency_key, call.options.intent)
        return (await self.shown(call.caller, [tool], call.options.intent))[0]

    async def approved(self, call: Call, tool: Tool, number: int) -> Tool | None:
        """Returns the version that an approved call was held with, or None if the caller can no longer get it."""
        if number != tool.version and call.caller.session in _UNPINNED and not self.rollout(tool):
            return None
        return await self._version(tool, number)

    async def baseline(self, tool: Tool, rollout: Rollout) -> Tool | None:
        """Returns the version for the callers outside the rollout's share, or None if there is no such version."""
        chosen = await self._history.version(tool, rollout.against) if rollout.against else None
        other = chosen or await self._history.before(tool)
        return other and guarded(other, tool)

    def open(self) -> None:
        """Starts the periodic renewal of the pins that are in use."""
        self._background.every(RENEWAL, self._clock, self._forget)

    async def close(self) -> None:
        """Stops renewing pins."""
        await self._background.close()

    async def _side(self, tool: Tool, sticky: object, intent: str | None) -> Tool:
        rollout = self.rollout(tool)
        if rollout is None or rollout.tool or in_share(rollout, tool.name, sticky, intent):
            return tool
        return await self.baseline(tool, rollout) or tool

    async def _pin(self, caller: Caller, tools: list[Tool], intent: str | None) -> dict[str, int]:
        wanted = {tool.name: (await self._side(tool, caller.scope, intent)).version for tool in tools}
        pins = await self._table.pin(caller.scope, wanted)
        self._remember({(caller.scope, name): number for name, number in pins.items()})
        return pins

    async def _pinned(self, caller: Caller, tool: Tool, number: int, intent: str | None) -> Tool:
        if pinned := await self._version(tool, number):
            return pinned
        await self._table.drop(caller.scope, tool.name, number)
        return await self._version(tool, (await self._pin(caller, [tool], intent))[tool.name]) or tool

    async def _version(self, tool: Tool, number: int) -> Tool | None:
        if number == tool.version:
            return tool
        other = await self._history.version(tool, number)
        return other and guarded(other, tool)

    def _remember(self, pins: Mapping[tuple[str, str], int]) -> None:
        if len(self._pins) > _REMEMBERED:
            self._pins.clear()
        self._pins |= pins

    async def _forget(self) -> None:
        """Clears the cached pins. The pins that are still in use are then claimed again, which renews them."""
        self._pins.clear()
