"""Grants, which say which tools and arguments an agent may use. Nothing is allowed that is not granted.

A granted name need not exist yet. A bare value or list under `where` is an `enum`. Opening a session without `context`
keeps the context that the session had.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import deepcopy
from fnmatch import fnmatchcase

from agentreach.access.conditions import ABSENT, argument, breach, lookup, same, twin
from agentreach.access.rule_checks import grant_problems, may_take, tool_problems
from agentreach.config.access import AgentSettings
from agentreach.config.settings import Settings
from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.grant import Allowance, Grant
from agentreach.core.json_schema import without_properties
from agentreach.core.tool import LONGEST_NAME, Catalog, Tool, wire_name
from agentreach.files.arguments import input_for_model
from agentreach.registry.own_tools import OwnTools
from agentreach.text.spelling import is_glob, is_typo

_EVERYTHING = Grant(tools=["*"])
_MOST_NAMED = 5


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
        broad = [(grant, [name for name in grant.tools if is_glob(name)]) for grant in grants]
        self._broad = [(grant, globs) for grant, globs in broad if globs or grant.tags]
        self._allowances: dict[str, tuple[Tool, Allowance | None]] = {}

    def allowance(self, tool: Tool) -> Allowance | None:
        """Returns what the agent may do with the tool, or None if no grant reaches the tool."""
        known = self._allowances.get(tool.name)
        if known is None or known[0] is not tool:
            known = self._allowances[tool.name] = tool, self._match(tool)
        return known[1]

    def names(self, tool: Tool) -> bool:
        """Says whether a grant names the tool exactly."""
        return tool.name in self._named

    def _match(self, tool: Tool) -> Allowance | None:
        """Finds the grants that apply to a tool.

        Grants that name the tool exclude grants by glob or tag, so a broad grant never loosens a narrow grant.
        """
        named = self._named.get(tool.name)
        matching = named or [
            grant
            for grant, globs in self._broad
            if any(fnmatchcase(tool.name, glob) for glob in globs) or any(tag in tool.spec.tags for tag in grant.tags)
        ]
        # A grant over many tools binds an argument only in those that can have it.
        bound = {
            name: source.context
            for grant in matching
            for name, source in grant.bind.items()
            if may_take(tool.spec.input, [name])
        }
        return Allowance(matching, bound, bool(named)) if matching else None

    def examine(self, tool: Tool, allowance: Allowance) -> list[str]:
        """Works out which of the rules cannot be applied to the tool, and keeps that in the allowance."""
        if not allowance.named:
            allowance.lookalikes = [
                name
                for name, grants in self._named.items()
                if any(map(_has_rules, grants)) and not is_glob(name) and is_typo(name, tool.name)
            ]
        found = [*tool.derived(tool_problems), *grant_problems(tool, allowance.grants, named=allowance.named)]
        allowance.problems = list(dict.fromkeys(found))
        return allowance.problems


class Grants:
    """Answers what each agent may see and call. The owner, who is no agent, may call everything.

    Args:
        settings: The settings that define the agents and roles.
        catalog: The registered tools.
        own_tools: Knows which tools of a per-user source each user may be shown.
    """

    def __init__(self, settings: Settings, catalog: Catalog, own_tools: OwnTools) -> None:
        self._catalog = catalog
        self._own_tools = own_tools
        self.stored: dict[str, list[Grant]] = {}
        """The grants that admins have given through the API, by agent."""
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Replaces the configured grants with those in `settings`."""
        self.agents: Mapping[str, AgentSettings] = settings.agents
        self._roles = settings.roles
        self._configured = settings.tools.keys()
        self._views: dict[str | None, _View] = defaultdict(lambda: _View([]), {None: _View([_EVERYTHING])})
        self._views.update({agent: _View(self.of(agent)) for agent in self.agents})

    def set_stored(self, agent: str, grants: list[Grant]) -> None:
        """Replaces an agent's stored grants. They apply only while the config defines the agent."""
        self.stored[agent] = grants
        self._views[agent] = _View(self.of(agent))

    def of(self, agent: str | None) -> list[Grant]:
        """Returns an agent's grants in the order in which they are tried: its own, its roles', then the stored ones."""
        if agent is None:
            return [_EVERYTHING]
        if (settings := self.agents.get(agent)) is None:
            return []
        shared = (grant for role in settings.roles for grant in self._roles[role].grants)
        return [*settings.grants, *shared, *self.stored.get(agent, ())]

    async def prepare(self, caller: Caller) -> None:
        """Fetches what `visible` must know of the caller's own accounts."""
        await self._own_tools.load(caller)

    def visible(self, caller: Caller) -> Mapping[str, Tool]:
        """Returns the granted tools that the caller may be shown, by name."""
        return self._own_tools.shown(caller, self.granted(caller.agent), self._views[caller.agent].names)

    def granted(self, agent: str | None) -> Mapping[str, Tool]:
        """Returns the tools that are granted to an agent, by name."""
        view, catalogue = self._views[agent], self._catalog.tools
        if view.catalogue is not catalogue:
            view.catalogue = catalogue
            view.tools = {name: tool for name, tool in catalogue.items() if view.allowance(tool)}
        return view.tools

    def allows(self, caller: Caller, tool: Tool) -> bool:
        """Says whether any grant gives the tool to the caller."""
        return self._views[caller.agent].allowance(tool) is not None

    def covering(self, agent: str | None, tool: Tool) -> list[Grant]:
        """Returns an agent's grants that apply to a tool."""
        allowance = self._views[agent].allowance(tool)
        return allowance.grants if allowance else []

    def input_for(self, caller: Caller, tool: Tool) -> JsonObject:
        """Returns the tool's input schema without the arguments that the host binds or the caller may not give."""
        schema = tool.derived(input_for_model)
        allowance = self._views[caller.agent].allowance(tool) or Allowance([], {})
        hidden = {
            name
            for name in schema.get("properties", ())
            if name in allowance.bound
            or all(grant.only is not None and name not in grant.only for grant in allowance.grants)
        }
        return without_properties(schema, hidden) if hidden else schema

    def grant(self, call: Call) -> None:
        """The grant stage: refuses a call that no grant covers, or whose rules cannot be applied.

        It needs the resolved tool. It records the applicable grants on the call, and sets the bound arguments.
        """
        allowance = self._views[call.caller.agent].allowance(call.tool)
        if allowance is None:
            raise CallError("tool_not_found", f"There is no longer a tool named '{call.name}'.")
        if call.reads_only and call.tool.effect != "read":
            raise CallError("forbidden", f"{call.tool.wire_name} is not a read. Use call_tool for it.")
        if call.harmless_only and call.tool.may_destroy:
            raise CallError("forbidden", f"{call.tool.wire_name} may be destructive. Use call_tool for it.")
        if allowance.problems != [] or allowance.lookalikes:
            for problem in self._problems(call.caller.agent, call.tool, allowance):
                refusal = f"{call.tool.wire_name} cannot be called, since a rule for it cannot be applied: {problem}"
                raise CallError("forbidden", f"{refusal} Tell the operator.")
        call.allowance = allowance
        if allowance.bound:
            _bind(call, allowance.bound)

    def problems(self) -> Iterator[str]:
        """Describes every rule that cannot be applied as written, and whose calls it refuses."""
        for tool in self._catalog.tools.values():
            own = tool.derived(tool_problems)
            yield from (f"every call to {tool.name} is refused: {problem}" for problem in own)
            for agent in self.agents:
                allowance = self._views[agent].allowance(tool)
                for problem in self._problems(agent, tool, allowance) if allowance else ():
                    if problem not in own:
                        yield f"{agent}'s calls to {tool.name} are refused: {problem}"

    def idle_rules(self) -> Iterator[str]:
        """Describes the broad grants' rules that guard nothing or refuse everything, for want of their argument."""
        for agent in self.agents:
            yield from self._shut_out(agent)
            reached: dict[int, tuple[Grant, list[JsonObject]]] = {}
            for tool in self._catalog.tools.values():
                allowance = self._views[agent].allowance(tool)
                for grant in allowance.grants if allowance and not allowance.named else ():
                    reached.setdefault(id(grant), (grant, []))[1].append(tool.spec.input)
            for grant, inputs in reached.values():
                confirm = grant.confirm if isinstance(grant.confirm, dict) else {}
                summed = [limit.sum for limit in grant.limits if limit.sum]
                for path in dict.fromkeys([*grant.bind, *grant.where, *confirm, *summed, *(grant.only or ())]):
                    if not any(_takes(root, path) for root in inputs):
                        over = ", ".join(grant.tools + grant.tags)
                        yield f"{agent}'s grant of {over} has a rule for '{path}', which none of those tools takes."

    def _shut_out(self, agent: str) -> Iterator[str]:
        """Describes the tools that the agent is shown but cannot call, since `where` needs an argument they lack."""
        lacking: dict[str, list[str]] = defaultdict(list)
        for tool in self._catalog.tools.values():
            allowance = self._views[agent].allowance(tool)
            if allowance and not any(self._problems(agent, tool, allowance)):
                paths = [_lacked(tool, grant) for grant in allowance.grants]
                if paths[0] and all(paths):
                    lacking[paths[0]].append(tool.name)
        for path, names in lacking.items():
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            yield (
                f"{agent} can never call {', '.join(names[:_MOST_NAMED])}{more}, for lack of the argument '{path}' "
                "that `where` needs. Name such a tool in a grant of its own, or leave it out of this grant."
            )

    def _problems(self, agent: str | None, tool: Tool, allowance: Allowance) -> Iterator[str]:
        yield from self._views[agent].examine(tool, allowance) if allowance.problems is None else allowance.problems
        # A mistyped name would leave this tool to a broad grant, without the rules that were written for it.
        for name in allowance.lookalikes:
            if name not in self._catalog.tools and name not in self._configured:
                yield f"a grant with rules names '{name}', which is no tool. Did it mean '{tool.name}'?"


def unmatched(grant: Grant, tools: Mapping[str, Tool]) -> tuple[list[str], list[str]]:
    """Returns the grant's names and globs, and then its tags, that match none of the tools."""

    def matches(pattern: str) -> bool:
        if is_glob(pattern):
            return any(fnmatchcase(name, pattern) for name in tools)
        return pattern in tools or (len(pattern) > LONGEST_NAME and wire_name(pattern, LONGEST_NAME) in tools)

    return (
        [pattern for pattern in grant.tools if not matches(pattern)],
        [tag for tag in grant.tags if not any(tag in tool.spec.tags for tool in tools.values())],
    )


def constrain(call: Call) -> None:
    """The constraints stage: picks the first grant that admits the arguments, or refuses the call.

    It needs the grants that the grant stage found, and the final arguments. It sets `call.grant`.
    """
    allowance = call.allowance
    refusal = None
    for grant in allowance.grants:
        problem = (grant.where or allowance.bound or grant.only is not None) and _refusal(call, grant, allowance)
        if not problem:
            call.grant = grant
            if grant.where:
                call.arguments = _with_defaults(call, grant, call.arguments)
            return
        refusal = refusal or problem
    raise CallError("forbidden", f"This call is not allowed: {refusal}.")


def _refusal(call: Call, grant: Grant, allowance: Allowance) -> str | None:
    if grant.only is not None:
        for name in call.arguments.keys() - {*grant.only, *allowance.bound}:
            # A held call comes back with the defaults that were added to it.
            if not (call.decision and same(call.arguments[name], _with_defaults(call, grant, {}).get(name, ABSENT))):
                return f"'{name}' may not be given; only {', '.join(grant.only) or 'no arguments'}"
    for name, key in allowance.bound.items():
        # A reference that stands for all the arguments replaces the bound ones too.
        if name not in call.arguments or _differs(call.arguments[name], lookup(call.caller.context, key)):
            return f"'{name}' is set by the host. Give each argument by its name"
    guarded = [*allowance.bound, *grant.where]
    for path in guarded:
        if other := twin(call, path, guarded):
            return f"'{other[:100]}' is another spelling of '{path}', which the operator restricts. Leave it out"
    completed = _with_defaults(call, grant, call.arguments)
    for path, constraint in grant.where.items():
        value = argument(call, path)
        if value is ABSENT and path not in call.arguments:
            value = lookup(completed, path)
        if needed := breach(value, constraint, call.caller.context):
            if value is ABSENT and not _takes(call.tool.spec.input, path):
                return f"the grant has a rule for '{path}', which this tool does not take. Tell the operator"
            return f"'{path}' must be {needed}"
    return None


def _takes(root: JsonObject, path: str) -> bool:
    return may_take(root, [path]) or may_take(root, path.split("."))


def _lacked(tool: Tool, grant: Grant) -> str | None:
    """Returns an argument that the grant's `where` constrains and the tool does not take, if there is one."""
    return next((path for path in grant.where if not _takes(tool.spec.input, path)), None)


def _with_defaults(call: Call, grant: Grant, arguments: JsonObject) -> JsonObject:
    """Adds the schema's default for each constrained argument that is left out.

    The back end's own default may differ from the schema's, so the value that a rule passed must be the one sent.
    """
    for path in grant.where:
        if path not in arguments and lookup(arguments, path) is ABSENT:
            default = lookup(call.tool.spec.input, f"properties.{path.replace('.', '.properties.')}.default")
            if default is not ABSENT:
                arguments = _with_value(arguments, path.split("."), deepcopy(default))
    return arguments


def _with_value(holder: Json, steps: list[str], value: Json) -> Json:
    """Returns a copy with the value at a path, or the holder itself if it is no object and so has no place for one."""
    if not steps:
        return value
    holder = {} if holder is None else holder
    if not isinstance(holder, dict):
        return holder
    return holder | {steps[0]: _with_value(holder.get(steps[0]), steps[1:], value)}


def _bind(call: Call, bound: Mapping[str, str]) -> None:
    """Sets the bound arguments from the session's context. An approved call is refused if the values have changed."""
    call.arguments = dict(call.arguments)
    for name, key in bound.items():
        value = lookup(call.caller.context, key)
        # An empty value would be read as no filter at all.
        if value is ABSENT or value in ("", [], {}):
            raise CallError("forbidden", f"This tool needs the session's '{key}', which the host has not set.")
        differs = name in call.arguments and _differs(call.arguments[name], value)
        if call.decision:
            if differs or name not in call.arguments:
                raise CallError("forbidden", f"The session's '{key}' changed while the call was held. Call again.")
            continue
        if differs:
            call.warnings.append(f"'{name}' is set by the host, so the value given was not used.")
        # A copy, so that a Python tool cannot change the context through its argument.
        call.arguments[name] = deepcopy(value)


def _differs(given: Json, bound: Json) -> bool:
    """Compares by text too, since repair may have made the host's 42 into "42"."""
    return bool(given != bound) and str(given) != str(bound)


def _has_rules(grant: Grant) -> bool:
    is_capped = grant.rate or grant.limits
    return bool(grant.where or grant.bind or is_capped or grant.only is not None or grant.confirm not in (None, False))
