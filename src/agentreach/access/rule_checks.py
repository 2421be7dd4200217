"""Finds the rules that cannot be applied to a tool as written. The grant stage refuses such a tool's calls.

A rule that names its tool must fit that tool exactly. A broad rule, which reaches the tool by glob or tag, may name an
argument that the tool plainly lacks, but not one that it has under another spelling or at another depth.

A rule cannot be applied in these cases:

- It names its tool and an argument that the tool does not take, as `bind: {org: …}` does on a tool with only
  `tenantId`.
- It nearly names an argument, also under a glob or tag: `tenant_id`, `tennant_id`, `tenant` or `body.tenant_id` for
  `tenantId`.
- It cannot fit the argument's type: a `pattern` on an integer, `42` for a string, or `prod` where the tool takes
  `PROD`.
- It binds a nested argument, which needs `where` instead, or binds one argument to two context keys.
- It is in a grant or override whose tool name is a typo of this tool's, such as `refnud` beside `"*"`.
- It masks a field that is a typo of one in the tool's `output`, such as `emial`.

Where tools under one glob spell an argument differently, give a rule for each spelling. Where a tool under a glob or
tag plainly has no such argument, `bind` and `only` pass over it, `where` refuses the call, and `confirm` holds it.

A call that adds another spelling of a bound or constrained argument, such as `TenantID` beside `tenant_id`, is refused.
An empty context value cannot be bound, since back ends read it as no filter.
"""

from collections.abc import Collection, Iterator, Sequence

from agentreach.access.conditions import json_type, same
from agentreach.arguments.coercion import as_options, as_types
from agentreach.arguments.validation import is_closed, names_in
from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.grant import Grant
from agentreach.core.model import suggest
from agentreach.core.spec import Conditions, Constraint, field_key
from agentreach.core.tool import Tool
from agentreach.text.spelling import is_near_miss, is_typo
from agentreach.util.schema_paths import declared_paths, schemas_at


def grant_problems(tool: Tool, grants: Sequence[Grant], *, named: bool) -> Iterator[str]:
    """Describes each rule of these grants that cannot be applied to the tool.

    Args:
        tool: The tool that the grants reach.
        grants: One agent's grants that apply to the tool.
        named: Whether the grants name the tool, as opposed to reaching it by glob or tag.
    """
    root = tool.spec.input
    bound: dict[str, str] = {}
    for name, source in (pair for grant in grants for pair in grant.bind.items()):
        if bound.setdefault(name, source.context) != source.context:
            yield f"`bind` sets '{name}' from both '{bound[name]}' and '{source.context}'."
    for grant in grants:
        guarded = {*bound, *grant.where}
        for name in grant.bind:
            if problem := _name_problem(root, name, guarded, named=named):
                yield f"`bind` {problem}"
            elif "." in name and name not in names_in(root, root) and may_take(root, name.split(".")):
                yield f"`bind` names '{name}', but can only set a top-level argument. Use `where` for a nested one."
        yield from _condition_problems("where", root, grant.where, guarded, named=named)
        if isinstance(grant.confirm, dict):
            yield from _condition_problems("confirm", root, grant.confirm, grant.confirm, named=named)
        for name in grant.only or ():
            if problem := _name_problem(root, name, {*bound, *(grant.only or ())}, named=named, nested=False):
                yield f"`only` {problem}"
        yield from _limit_problems(root, grant)


def _limit_problems(root: JsonObject, grant: Grant) -> Iterator[str]:
    """A call must have the argument that a limit adds up, so even a broad grant's limit must fit the tool exactly."""
    summed = [limit.sum for limit in grant.limits if limit.sum]
    for path in summed:
        steps = _steps(root, path)
        if problem := _name_problem(root, path, summed, named=True):
            yield f"`limits` {problem}"
        elif (types := _types(schemas_at(root, steps))) and not types & {"integer", "number", "string"}:
            yield f"`limits` adds up '{path}', but the argument is of type {' or '.join(sorted(types))}."
        elif grant.only is not None and steps[0] not in (*grant.only, *grant.bind):
            yield f"`limits` adds up '{path}', which `only` does not allow."


def tool_problems(tool: Tool) -> list[str]:
    """Describes each of the tool's own rules that cannot be applied to it."""
    spec, problems = tool.spec, [*tool.problems]
    if isinstance(spec.confirm, dict):
        named = "confirm" not in tool.broad
        problems += _condition_problems("confirm", spec.input, spec.confirm, spec.confirm, named=named)
    taken = list(spec.fallback.arguments.values()) if spec.fallback and spec.fallback.arguments else []
    for name in taken:
        if problem := _name_problem(spec.input, name, taken, named="fallback" not in tool.broad, nested=False):
            problems.append(f"`fallback` {problem}")
    # Without an output schema, nothing says which fields a result has.
    if spec.mask and spec.output:
        fields = [path[-1] for root in (spec.input, spec.output) for path in declared_paths(root)]
        masked = {key for mask in spec.mask for key in mask.field_keys()}
        clear = [field for field in fields if field_key(field) not in masked]
        for name in sorted(masked - set(map(field_key, fields))):
            if meant := next((field for field in clear if is_typo(name, field)), None):
                problems.append(f"`mask` names '{name}', but the field is '{meant}'.")
    return problems


def may_take(root: JsonObject, steps: Sequence[str]) -> bool:
    """Whether the schema declares a value at this path, or leaves room for one."""
    for depth, step in enumerate(steps):
        parts = schemas_at(root, steps[:depth])
        if not parts:
            return True
        if (types := _types(parts)) and "object" not in types:
            return False
        whole = {"allOf": parts}
        if step not in names_in(whole, root) and is_closed(root, whole):
            return False
    return True


def _steps(root: JsonObject, path: str) -> list[str]:
    return [path] if path in names_in(root, root) else path.split(".")


def _name_problem(
    root: JsonObject, path: str, guarded: Collection[str], *, named: bool, nested: bool = True
) -> str | None:
    """An argument in `guarded` has a rule of its own, so it is not taken for what another rule meant."""
    names = names_in(root, root)
    steps = _steps(root, path) if nested else [path]
    if path in names or schemas_at(root, steps):
        return None
    for other in declared_paths(root) if nested else ((name,) for name in names):
        dotted = ".".join(other)
        if dotted not in guarded and (is_near_miss(path, dotted) or is_near_miss(steps[-1], other[-1])):
            return f"names '{path}', but the tool's argument is '{dotted}'."
    if named and not may_take(root, steps):
        return f"names '{path}', which the tool does not take. {suggest(path, names)}"
    return None


def _condition_problems(
    rule: str, root: JsonObject, conditions: Conditions, guarded: Collection[str], *, named: bool
) -> Iterator[str]:
    for path, constraint in conditions.items():
        if problem := _name_problem(root, path, guarded, named=named):
            yield f"`{rule}` {problem}"
        elif problem := _constraint_problem(root, _steps(root, path), constraint, named=named):
            yield f"`{rule}` on '{path}' {problem}."


def _constraint_problem(root: JsonObject, steps: list[str], constraint: Constraint, *, named: bool) -> str | None:
    if constraint.min is not None and constraint.max is not None and constraint.min > constraint.max:
        return "has a min above its max"
    # A constraint on a list applies to each of its items.
    parts, items = schemas_at(root, steps), schemas_at(root, [*steps, 0])
    types = _types(parts)
    if "array" in types:
        types = (types - {"array"}) | _types(items) if _types(items) else set()
    if types and constraint.pattern and "string" not in types:
        return f"has a pattern, but the argument is of type {' or '.join(sorted(types))}"
    if types and (constraint.min, constraint.max) != (None, None) and not types & {"integer", "number", "string"}:
        return f"has a min or max, but the argument is of type {' or '.join(sorted(types))}"
    if constraint.enum is None:
        return None
    # In a union, one member's options say nothing of what the others take.
    leaves = [part for part in parts + items if part.get("type") not in (None, "array", "null") or "enum" in part]
    options = [option for part in leaves for option in part["enum"]] if all("enum" in part for part in leaves) else []
    return _enum_problem(constraint.enum, types, options, named=named)


def _enum_problem(members: list[Json], types: set[str], options: list[Json], *, named: bool) -> str | None:
    def is_possible(member: Json) -> bool:
        if options:
            return any(same(member, option) for option in options)
        return not types or json_type(member) in {"number" if kind == "integer" else kind for kind in types}

    impossible = [member for member in members if not is_possible(member)]
    for member in impossible:
        readings = as_options(member, options) if options else as_types(member, list(types))
        if readings and not any(same(readings[0], other) for other in members):
            return f"lists {codec.as_json(member)}, but the tool takes {codec.as_json(readings[0])}"
    return "lists no value that the argument can have" if named and len(impossible) == len(members) else None


def _types(parts: list[JsonObject]) -> set[str]:
    """The types other than null that these schemas name. Empty where they name none."""
    named = (part.get("type", []) for part in parts)
    return {kind for each in named for kind in ([each] if isinstance(each, str) else each)} - {"null"}
