"""Grants: nothing is allowed that is not granted."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from agentreach.config.access import AgentSettings, Grant
from agentreach.config.settings import Settings
from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.names import LONGEST_NAME, wire_name
from agentreach.core.properties import without_properties
from agentreach.core.tool import Catalog, Tool
from agentreach.gate.conditions import ABSENT, argument, breach, lookup

_EVERYTHING = Grant(tools=["*"])


@dataclass(slots=True)
class Allowance:
    """What one agent may do with one tool."""

    grants: list[Grant]
    bound: dict[str, str]
    """Context keys, by the argument that each sets."""


class _View:
    """One agent's grants, matched against a tool on first need, so that a new tool costs the others nothing."""

    def __init__(self, grants: list[Grant]) -> None:
        self.catalogue: Mapping[str, Tool] | None = None
        self.tools: dict[str, Tool] = {}
        self._named: dict[str, list[Grant]] = {}
        for grant in grants:
            for name in grant.tools:
                self._named.setdefault(name, []).append(grant)
                # A source's tool with so long a name is listed under a shortened one.
                if len(name) > LONGEST_NAME:
                    self._named.setdefault(wire_name(name, LONGEST_NAME), []).append(grant)
        broad = [(grant, [name for name in grant.tools if set(name) & set("*?[")]) for grant in grants]
        self._broad = [(grant, globs) for grant, globs in broad if globs or grant.tags]
        self._allowances: dict[str, tuple[Tool, Allowance | None]] = {}

    def allowance(self, tool: Tool) -> Allowance | None:
        known = self._allowances.get(tool.name)
        if known is None or known[0] is not tool:
            known = self._allowances[tool.name] = tool, self._match(tool)
        return known[1]

    def _match(self, tool: Tool) -> Allowance | None:
        """Grants that name a tool shut out those by glob or tag, so a broad one never loosens a narrow."""
        matching = self._named.get(tool.name) or [
            grant
            for grant, globs in self._broad
            if any(fnmatchcase(tool.name, glob) for glob in globs) or any(tag in tool.spec.tags for tag in grant.tags)
        ]
        bound = {name: source.context for grant in matching for name, source in grant.bind.items()}
        return Allowance(matching, {key: bound[key] for key in bound if _takes(tool, key)}) if matching else None


class Grants:
    def __init__(self, settings: Settings, catalog: Catalog) -> None:
        self._catalog = catalog
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.agents: Mapping[str, AgentSettings] = settings.agents
        self._views: dict[str | None, _View] = defaultdict(lambda: _View([]), {None: _View([_EVERYTHING])})
        for name, agent in settings.agents.items():
            shared = (grant for role in agent.roles for grant in settings.roles[role].grants)
            self._views[name] = _View([*agent.grants, *shared])

    def visible(self, caller: Caller) -> Mapping[str, Tool]:
        view, catalogue = self._views[caller.agent], self._catalog.tools
        if view.catalogue is not catalogue:
            view.catalogue = catalogue
            view.tools = {name: tool for name, tool in catalogue.items() if view.allowance(tool)}
        return view.tools

    def allows(self, caller: Caller, tool: Tool) -> bool:
        return self._views[caller.agent].allowance(tool) is not None

    def input_for(self, caller: Caller, tool: Tool) -> JsonObject:
        schema, allowance = tool.spec.input, self._views[caller.agent].allowance(tool) or Allowance([], {})
        hidden = {
            name
            for name in schema.get("properties", ())
            if name in allowance.bound
            or all(grant.only is not None and name not in grant.only for grant in allowance.grants)
        }
        return without_properties(schema, hidden) if hidden else schema

    def grant(self, call: Call) -> None:
        """The grant stage: finds what applies, and sets the bound arguments."""
        allowance = self._views[call.caller.agent].allowance(call.tool)
        if allowance is None:
            raise CallError("tool_not_found", f"There is no longer a tool named '{call.name}'.")
        if call.reads_only and call.tool.effect != "read":
            raise CallError("forbidden", f"{call.tool.wire_name} is not a read. Use call_tool for it.")
        call.grant = allowance
        if allowance.bound:
            _bind(call, allowance.bound)


def constrain(call: Call) -> None:
    """The constraints stage: `call.grant` becomes the first grant that admits the final arguments."""
    allowance: Allowance = call.grant
    refusal = None
    for grant in allowance.grants:
        problem = (grant.where or grant.only is not None) and _refusal(call, grant, allowance)
        if not problem:
            call.grant = grant
            return
        refusal = refusal or problem
    raise CallError("forbidden", f"This call is not allowed: {refusal}.")


def _refusal(call: Call, grant: Grant, allowance: Allowance) -> str | None:
    if grant.only is not None:
        for name in call.arguments.keys() - {*grant.only, *allowance.bound}:
            return f"'{name}' may not be given; only {', '.join(grant.only) or 'no arguments'}"
    for path, constraint in grant.where.items():
        value = argument(call, path)
        if value is ABSENT and path not in call.arguments:
            value = lookup(call.tool.spec.input, f"properties.{path.replace('.', '.properties.')}.default")
        if needed := breach(value, constraint, call.caller.context):
            return f"'{path}' must be {needed}"
    return None


def _bind(call: Call, bound: Mapping[str, str]) -> None:
    call.arguments = dict(call.arguments)
    for name, key in bound.items():
        value = lookup(call.caller.context, key)
        if value is ABSENT:
            raise CallError("forbidden", f"This tool needs the session's '{key}', which the host has not set.")
        # By text, since repair may have made a held call's 42 into "42".
        differs = name in call.arguments and str(call.arguments[name]) != str(value) and call.arguments[name] != value
        if call.decision:
            if differs or name not in call.arguments:
                raise CallError("forbidden", f"The session's '{key}' changed while the call was held. Call again.")
            continue
        if differs:
            call.warnings.append(f"'{name}' is set by the host, so the value given was not used.")
        call.arguments[name] = value


def _takes(tool: Tool, name: str) -> bool:
    """A grant over many tools binds an argument only in those that can have it."""
    schema = tool.spec.input
    open_ended = schema.get("additionalProperties") or schema.keys() & {
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
        "patternProperties",
    }
    return bool(open_ended or "properties" not in schema or name in schema["properties"])
