"""Checks a whole plan before any step runs. Each step is checked again by the pipeline when its turn comes.

Before anything runs, Reach checks grants and their constraints, cycles, the arguments that are already known, and each
reference against its tool's `output`. A required argument that is absent or `""` gives `needs_input`. A step whose
required argument comes from a reference that turns out null or `""` fails unsent.
"""

from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any

from cachetools import LRUCache

from agentreach.access.checks import Checks
from agentreach.access.grants import Grants, constrain
from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.caveats import inherited
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.grant import Allowance
from agentreach.core.nesting import provenance_of
from agentreach.core.options import PAGES_ARGUMENT
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.files.arguments import encode_files, with_file_references
from agentreach.plans.missing import complete, wanted
from agentreach.plans.steps import Step, about, source, sources
from agentreach.plans.values import Caveats, filled, is_empty, query_of
from agentreach.registry.registry import Registry
from agentreach.results import references
from agentreach.results.service import Results
from agentreach.results.store import Stored
from agentreach.text import paths
from agentreach.util.schema_paths import clashes, shape_at
from agentreach.util.threads import INLINE_BYTES

_COMBINED = frozenset({"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"})

Gaps = dict[str, JsonObject]
"""The schema of each missing argument, by its path."""


class Checker:
    """Checks a plan's tools, references, arguments and grants, as far as they are known before the plan runs."""

    def __init__(self, registry: Registry, grants: Grants, checks: Checks, results: Results) -> None:
        self._registry = registry
        self._grants = grants
        self._checks = checks
        self._results = results
        self._loosened: LRUCache[tuple[Tool, frozenset[str]], Tool] = LRUCache(1024)
        self._loosening = Lock()

    async def tools(self, call: Call, steps: list[Step]) -> dict[str, Tool]:
        """Returns each step's tool by step id, leaving out the steps whose tool is unknown or not granted."""
        found = {}
        for step in steps:
            await self._registry.wait_for_sources(step.tool)
            if (tool := self._registry.named(step.tool)) and self._grants.allows(call.caller, tool):
                found[step.id] = tool
        # A session runs the versions that it first saw.
        return dict(zip(found, await self._registry.selector.shown(call.caller, found.values()), strict=True))

    async def check(
        self, call: Call, steps: list[Step], tools: dict[str, Tool], given: JsonObject, caveats: Caveats
    ) -> Outcome | None:
        """Checks every step, and returns a `needs_input` outcome if arguments are missing, or else None.

        The stored results that the steps refer to are added to `given`, and their caveats to `caveats`.

        Raises:
            CallError: A step has a mistake, which the message names.
        """
        for step in steps:
            if step.id not in tools:
                message = f"There is no tool named '{step.tool[:100]}'. Search for a tool by what it does."
                raise about(step, CallError("tool_not_found", message))
        gaps = {}
        loaded: dict[str, Stored] = {}
        for step in steps:
            step.arguments = with_file_references(step.arguments, tools[step.id])
            try:
                if call.size >= INLINE_BYTES or references.may_refer(step.arguments):
                    await self._check_references(call, step, tools, given, caveats, loaded)
                gaps[step.id] = await self._check_arguments(call, step, tools[step.id], given)
            except CallError as error:
                raise about(step, error) from None
        lines = [f"step '{id}': {wanted(*gap)}" for id, missing in gaps.items() for gap in missing.items()]
        if not lines:
            return None
        text = "\n".join(["Nothing was run. Ask the user for these, and send the plan again with them:", *lines])
        return Outcome(
            status="needs_input", missing=list({path: 0 for each in gaps.values() for path in each}), text=text
        )

    async def _check_references(
        self,
        call: Call,
        step: Step,
        tools: dict[str, Tool],
        given: JsonObject,
        caveats: Caveats,
        loaded: dict[str, Stored],
    ) -> None:
        for reference in await references.within_limit(step.arguments, is_large=call.size >= INLINE_BYTES):
            name, _ = source(reference)
            if name in tools:
                _check_against_output(step, tools[step.id], reference, tools[name])
            elif (digest := codec.digest(reference)) not in given:
                try:
                    found = await self._results.fetch(call, reference, loaded)
                    call.request_budget().reserve(digest, found.size)
                except CallError as error:
                    if error.code in ("timeout", "too_large"):
                        raise
                    hint = f" The plan's steps are {', '.join(tools)}." if error.code == "not_found" else ""
                    raise CallError("invalid_params", error.message + hint) from None
                given[digest], caveats[digest] = found.value, inherited(found.caveats, references.label(reference))
                provenance_of(call).absorb(found.provenance, grants=False)

    async def _check_arguments(self, call: Call, step: Step, tool: Tool, given: JsonObject) -> Gaps:
        """Checks the arguments that are already known against the schema and grants, and returns what is missing."""
        trial = call.beneath(tool.name, {}, "plan")
        trial.tool, trial.resolved = tool, True
        self._grants.grant(trial)
        if references.KEY in step.arguments:
            return {}
        # A small plan is checked at once, since a switch to a thread costs more than its checks do.
        is_quick = not given and self._checks.is_quick(trial, call.size)
        later = frozenset[str]()
        if step.after:
            later = _known_later(step) if is_quick else await self._checks.compute(call, partial(_known_later, step))
        now = {name: value for name, value in step.arguments.items() if name not in later and name != PAGES_ARGUMENT}
        known: Any = now
        if given:
            compute = partial(self._results.compute, call)
            known, _ = await filled(now, {}, given, {}, compute, is_large=call.size >= INLINE_BYTES)
        if is_quick:
            return self._check_known(trial, known, later)
        return await self._checks.compute(call, partial(self._check_known, trial, known, later))

    def _check_known(self, trial: Call, known: JsonObject, later: frozenset[str]) -> Gaps:
        tool = trial.tool
        trial.arguments = known
        encode_files(trial)
        trial.arguments = trial.arguments | dict.fromkeys(later, "?")
        self._grants.grant(trial)
        find_gaps = partial(self._gaps, trial.caller, tool, trial.arguments)
        if "" in known.values() and any(known.get(name) == "" for name in find_gaps()):
            return find_gaps()
        if later and tool.spec.input.keys() & _COMBINED:
            if gaps := find_gaps():
                return gaps
        else:
            with self._loosening:
                trial.tool = self._without_rules_for(tool, later)
            try:
                # Repair may find a missing argument under another spelling, or the schema allow a null.
                self._checks.arguments(trial)
            except CallError:
                if gaps := find_gaps():
                    return gaps
                raise
        trial.tool, trial.allowance = tool, _without_constraints_on(trial.allowance, later)
        constrain(trial)
        return {}

    def _gaps(self, caller: Caller, tool: Tool, arguments: JsonObject) -> Gaps:
        stated = {name: value for name, value in arguments.items() if not is_empty(value)}
        return complete(stated, self._grants.input_for(caller, tool))[1]

    def _without_rules_for(self, tool: Tool, names: frozenset[str]) -> Tool:
        """Returns a copy of the tool that accepts anything for these arguments, cached for its compiled validator."""
        if names and (tool, names) not in self._loosened:
            schema = tool.spec.input
            is_open = schema.get("additionalProperties", "properties" not in schema)
            free: JsonObject = {name: {} for name in names if is_open or name in schema.get("properties", ())}
            schema = schema | {"properties": schema.get("properties", {}) | free, "additionalProperties": is_open}
            normalize = {path: how for path, how in tool.spec.normalize.items() if not _within(path, names)}
            spec = tool.spec.model_copy(update={"input": schema, "normalize": normalize})
            self._loosened[tool, names] = replace(tool, spec=spec, _derived={})
        return self._loosened[tool, names] if names else tool


def _known_later(step: Step) -> frozenset[str]:
    """Returns the names of the arguments that take something from another step."""
    return frozenset(name for name, value in step.arguments.items() if set(sources(value)) & set(step.after))


def _check_against_output(step: Step, tool: Tool, reference: JsonObject, provider: Tool) -> None:
    path = paths.parse(source(reference)[1] if len(reference) == 1 else query_of(reference).path or "")
    if not provider.spec.output:
        return
    try:
        shape = shape_at(provider.spec.output, path)
    except CallError as error:
        raise CallError(error.code, f"It refers to '{reference[references.KEY][:200]}', but {error.message}") from None
    for name, schema in tool.spec.input.get("properties", {}).items():
        if step.arguments.get(name) is reference and len(reference) == 1 and clashes(shape, schema, tool.spec.input):
            message = f"'{name}' takes one value, and '{reference[references.KEY]}' is an {shape['type']}."
            raise CallError("invalid_params", f"{message} Refer to a part of it.")


def _without_constraints_on(allowance: Allowance, names: frozenset[str]) -> Allowance:
    if not (names and any(grant.where for grant in allowance.grants)):
        return allowance
    grants = [
        grant.model_copy(
            update={"where": {path: rule for path, rule in grant.where.items() if not _within(path, names)}}
        )
        if grant.where
        else grant
        for grant in allowance.grants
    ]
    return replace(allowance, grants=grants)


def _within(path: str, names: frozenset[str]) -> bool:
    return path in names or references.split(path)[0] in names
