"""A tool's other versions, made callable again."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import get_args

from pydantic import ValidationError

from agentreach.core.errors import CallError, ConfigError
from agentreach.core.spec import Effect, ToolSpec
from agentreach.core.tool import Tool
from agentreach.registry.retirement import Retirement
from agentreach.registry.versions import Versions

log = logging.getLogger("agentreach")

_GUARDS = ("confirm", "approver", "rate", "deprecate_after")


class History:
    def __init__(self, versions: Versions, retirement: Retirement, build: Callable[[Tool, ToolSpec], Tool]) -> None:
        """`build` makes a spec into a tool under the rules of the given tool's home."""
        self._versions = versions
        self._retirement = retirement
        self._build = build
        self._made: dict[str, dict[int, Tool | None]] = {}
        self._functions: dict[tuple[str, int], Tool] = {}

    def replaced(self, tool: Tool) -> None:
        """A Python function cannot be made again from the store, so it is kept."""
        if tool.spec.model_extra:
            self._retirement.retire(tool.adapter)
        elif tool.version:
            self._functions[tool.name, tool.version] = tool
        self.forget(tool.name)

    def made(self) -> list[Tool]:
        return [tool for versions in self._made.values() for tool in versions.values() if tool]

    def forget(self, *names: str) -> None:
        """With no names, all that was made, as when credentials change."""
        for name in names or list(self._made):
            for tool in self._made.pop(name, {}).values():
                if tool and tool.spec.model_extra:
                    self._retirement.retire(tool.adapter)

    async def version(self, current: Tool, number: int) -> Tool | None:
        """None if it was withdrawn, or cannot be made again."""
        if current.source or (current.name, number) in self._versions.withdrawn:
            return None
        made = self._made.setdefault(current.name, {})
        if number not in made:
            made[number] = self._functions.get((current.name, number)) or await self._rebuild(current, number)
        return made[number]

    async def before(self, current: Tool) -> Tool | None:
        for number in range(current.version - 1, 0, -1):
            if tool := await self.version(current, number):
                return tool
        return None

    async def _rebuild(self, current: Tool, number: int) -> Tool | None:
        table, name = self._versions.table, current.name
        # Or a name that the file once gave to a command would let the network bring that command back.
        if not any((each.number, each.home) == (number, current.home) for each in (await table.of([name]))[name]):
            return None
        try:
            tool = self._build(current, ToolSpec.model_validate((await table.kept(name, number)).definition))
        except (ConfigError, CallError, ValidationError) as error:
            log.info("Version %d of %s cannot be made again: %s", number, name, error)
            return None
        tool.version = number
        self._retirement.track(tool.adapter)
        return tool if tool.spec.enabled else None


def guarded(other: Tool, current: Tool) -> Tool | None:
    """Another version under the current one's safeguards too, so that keeping a version evades none."""
    if current.effect == "read" and other.effect != "read":
        # Doors and the delivery stage go by the current version in judging whether a call may be cancelled.
        return None
    made = current.derived(_guarded_versions)
    if other not in made:
        guards = {key: value for key in _GUARDS if (value := getattr(current.spec, key))}
        masks = [*other.spec.mask, *(mask for mask in current.spec.mask if mask not in other.spec.mask)]
        spec = other.spec.model_copy(update={**guards, "mask": masks, "tags": current.spec.tags})
        made[other] = replace(other, spec=spec, _derived={})
        if get_args(Effect).index(current.effect) > get_args(Effect).index(other.effect):
            made[other].effect, made[other].idempotency = current.effect, current.idempotency
            made[other].spec = spec.model_copy(update={"cache": None})
    return made[other]


def _guarded_versions(current: Tool) -> dict[Tool, Tool]:
    return {}
