"""Numbers the versions of each tool, and rebuilds earlier versions so that they can be called.

A definition keeps its number across restarts, and any change gets the next number.

Some changes apply at once, to every session: grants and keys, disabling or removing the tool, named credentials and
services, a stricter `effect`, and the new version's `confirm`, `approver`, `rate`, `mask`, `tags` and
`deprecate_after`.

No version is kept for a call with no session, for the command line's default session, for a Python function from an
earlier run of the program, or for a write whose new version is a read. Nor is one kept for a source's tools, since only
the upstream's present state can be called.

Each process serves its own copy of reach.yaml. One that starts with an older copy withdraws nothing, and takes the
version numbers that its definitions had before.

A session keeps the version that it first saw, whether in a list, a search or a call. This holds across restarts and
replicas, until the session has not used the tool for a day. An approved call runs the version that was held, or is
refused. A key that is written straight into a tool's headers is part of the version, so use a named credential for a
key that rotates.

`reach versions TOOL` shows the latest 50 versions with secrets hidden, also those that have since been replaced. `reach
rollback TOOL --to N` withdraws the later versions and moves their sessions off them, and `--to` a withdrawn version
undoes that. A tool of the file stays rolled back until its definition is edited. A source's tools cannot be rolled
back.

`deprecate_after: 2027-06-30` adds a warning to every result after that day, or after a time in ISO 8601.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import get_args

import msgspec
from pydantic import ValidationError

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.secrets import Secrets
from agentreach.core.spec import Effect, ToolSpec, safeguards_for
from agentreach.core.tool import Tool
from agentreach.registry.builder import infer_effect
from agentreach.registry.retirement import Retirement
from agentreach.storage.database import Row
from agentreach.storage.registry import StoredDefinition, Version, VersionTable
from agentreach.storage.store import Store
from agentreach.util.threads import run_in_thread

log = logging.getLogger("agentreach")


# A call that needs its tool's number waits for one batch at most.
_BATCH = 250


def definition_of(tool: Tool) -> JsonObject:
    """Returns the definition that is stored for a version. Rollout settings are not part of a version."""
    given = tool.spec.model_dump(exclude_unset=True, by_alias=True, exclude={"rollout"}, warnings=False)
    plain: JsonObject = msgspec.to_builtins(given, builtin_types=(Decimal,), enc_hook=str, str_keys=True)
    # A plan's effect follows its steps', so it is no part of the plan.
    return plain if tool.adapter.calls else {**plain, "effect": tool.effect}


class Versions:
    """Assigns version numbers through the store, so that every process agrees on them."""

    def __init__(self, store: Store, written: float | None, secrets: Secrets) -> None:
        self.table = VersionTable(store)
        self.written = written
        """When this process's config file was last changed."""
        self.withdrawn: set[tuple[str, int]] = set()
        self._clock = store.clock
        self._secrets = secrets
        self._numbering = asyncio.Lock()

    async def number(self, tools: Iterable[Tool], author: str | None = None) -> None:
        """Sets `version` on each tool that has none, and stores the definitions that are new."""
        waiting = [tool for tool in tools if not tool.version]
        for start in range(0, len(waiting), _BATCH):
            async with self._numbering:
                await self._number(waiting[start : start + _BATCH], author)

    async def _number(self, tools: list[Tool], author: str | None) -> None:
        while tools := [tool for tool in tools if not tool.version]:
            known = await self.table.of([tool.name for tool in tools])
            proposals = await run_in_thread(self._propose, tools, known, author)
            won = await self.table.add([row for _, _, row in proposals]) if proposals else {}
            for tool, digest, _ in proposals:
                tool.version = won.get((tool.name, digest), 0)

    def _propose(
        self, tools: list[Tool], known: Mapping[str, list[Version]], author: str | None
    ) -> list[tuple[Tool, str, Row]]:
        proposals = []
        for tool in tools:
            definition, versions = definition_of(tool), known[tool.name]
            digest = codec.digest(definition)
            tool.version = self._existing(tool, digest, versions)
            if not tool.version:
                number, written = versions[0].number + 1 if versions else 1, tool.home == "config" and self.written
                version = Version(number, digest, tool.home, author, written or None, self._clock.now())
                redacted = (
                    self._secrets.redact(definition) if self._secrets.found_in(codec.encode(definition)) else None
                )
                proposals.append(
                    (tool, digest, self.table.row(tool.name, version, StoredDefinition(definition, redacted)))
                )
        return proposals

    def _existing(self, tool: Tool, digest: str, versions: list[Version]) -> int:
        """Returns the number that this definition already has, or 0 if the definition is a change."""
        same = next((each for each in versions if (each.digest, each.home) == (digest, tool.home)), None)
        if same is None:
            return 0
        if tool.home != "config":
            return same.number if same is versions[0] and (tool.name, same.number) not in self.withdrawn else 0
        # If this config file is no newer than the latest version's file, this replica is lagging. The operator has not
        # changed the definition back.
        lags = self.written is not None and self.written <= (versions[0].written or 0)
        return same.number if same is versions[0] or lags else 0


class History:
    """Provides the earlier versions of tools, for pinned sessions, rollouts and rollbacks."""

    def __init__(self, versions: Versions, retirement: Retirement, build: Callable[[Tool, ToolSpec], Tool]) -> None:
        """Takes `build`, which builds a definition under the rules of a given tool's home."""
        self._versions = versions
        self._retirement = retirement
        self._build = build
        self._made: dict[str, dict[int, Tool | None]] = {}
        self._functions: dict[tuple[str, int], Tool] = {}

    def replaced(self, tool: Tool) -> None:
        """Retires a tool that was replaced. A Python function is kept, because the store cannot rebuild it."""
        if tool.spec.model_extra:
            self._retirement.retire(tool.adapter)
        elif tool.version:
            self._functions[tool.name, tool.version] = tool
        self.forget(tool.name)

    def made(self) -> list[Tool]:
        """Returns every earlier version that is currently built."""
        return [tool for versions in self._made.values() for tool in versions.values() if tool]

    def forget(self, *names: str) -> None:
        """Discards the built versions of the named tools, or of all tools if no name is given."""
        for name in names or list(self._made):
            for tool in self._made.pop(name, {}).values():
                if tool and tool.spec.model_extra:
                    self._retirement.retire(tool.adapter)

    async def version(self, current: Tool, number: int) -> Tool | None:
        """Returns one version of a tool, or None if that version was withdrawn or cannot be rebuilt."""
        return None if (current.name, number) in self._versions.withdrawn else await self.built(current, number)

    async def built(self, current: Tool, number: int) -> Tool | None:
        """Returns one version of a tool even if it was withdrawn, or None if that version cannot be rebuilt."""
        if current.source:
            return None
        made = self._made.setdefault(current.name, {})
        if number not in made:
            made[number] = self._functions.get((current.name, number)) or await self._rebuild(current, number)
        return made[number]

    async def before(self, current: Tool) -> Tool | None:
        """Returns the newest earlier version that can serve, or None."""
        for number in range(current.version - 1, 0, -1):
            if tool := await self.version(current, number):
                return tool
        return None

    async def _rebuild(self, current: Tool, number: int) -> Tool | None:
        table, name = self._versions.table, current.name
        # Only a version from the same home is rebuilt. Otherwise, a caller on the network could bring back a command
        # that the config file once defined under this name.
        if not any((each.number, each.home) == (number, current.home) for each in (await table.of([name]))[name]):
            return None
        try:
            tool = self._build(current, ToolSpec.model_validate((await table.kept(name, number)).definition))
        except (ConfigError, CallError, ValidationError) as error:
            log.info("Version %d of %s cannot be made again: %s", number, name, error)
            return None
        tool.version = number
        # A stored definition always names its effect, also where its author did not.
        tool.inferred = tool.effect == infer_effect(name, tool.adapter.effect)
        self._retirement.track(tool.adapter)
        return tool if tool.spec.enabled else None


def guarded(other: Tool, current: Tool) -> Tool | None:
    """Returns another version of a tool with the current version's safeguards added.

    A session therefore evades no safeguard by keeping an old version. Returns None if the current version is a read and
    the other version is not.
    """
    if current.effect == "read" and other.effect != "read":
        # Interfaces and the shield stage use the current version to decide whether a call may be cancelled.
        return None
    made = current.derived(_guarded_versions)
    if other not in made:
        spec = other.spec.model_copy(update=safeguards_for(other.spec, current.spec))
        made[other] = replace(other, spec=spec, _derived={})
        if get_args(Effect).index(current.effect) > get_args(Effect).index(other.effect):
            made[other].effect, made[other].idempotency = current.effect, current.idempotency
            made[other].spec = spec.model_copy(update={"cache": None})
    return made[other]


def _guarded_versions(current: Tool) -> dict[Tool, Tool]:
    return {}
