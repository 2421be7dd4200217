"""Whether arguments meet the conditions of a grant or of `confirm`.

Each item of a list argument must pass its constraint. A context value that the host has not set refuses the call. So
does leaving a constrained argument out, unless the argument's schema has a `default` that passes, which is then sent
instead.

For `confirm`, an argument counts as meeting its constraint, and so holds the call, if it is absent, cannot be compared,
differs only in case, or is given under two spellings.
"""

from collections.abc import Collection, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from agentreach.arguments.coercion import as_options
from agentreach.arguments.validation import names_in
from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import Json
from agentreach.core.request_budget import checkpoint
from agentreach.core.spec import Conditions, Constraint
from agentreach.text.paths import at
from agentreach.text.spelling import spelling

ABSENT: Any = object()

_LONGEST_TWIN = 200
_JSON_TYPES = {
    **dict.fromkeys((int, float, Decimal), "number"),
    bool: "boolean",
    str: "string",
    list: "array",
    dict: "object",
}


def lookup(values: Mapping[str, Any], path: str) -> Json:
    """Returns the value under a key or a dotted path, or ABSENT. Null counts as absent."""
    found = values[path] if path in values else at(values, path.split("."))
    return ABSENT if found is None else found


def argument(call: Call, path: str) -> Json:
    """Returns the call's argument at a name or dotted path, or ABSENT.

    A key with dots counts only if the tool declares that key. Any other such key could be a decoy for the nested value.
    """
    schema = call.tool.spec.input
    if "." in path and not (path in call.arguments and path in names_in(schema, schema)):
        return ABSENT if (nested := at(call.arguments, path.split("."))) is None else nested
    return lookup(call.arguments, path)


def same(one: Json, other: Json) -> bool:
    """Compares two values as JSON does, where true is not 1."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def json_type(value: Json) -> str:
    """Returns the value's type in JSON, where an integer is a number like any other."""
    return _JSON_TYPES.get(type(value), "null")


def twin(call: Call, path: str, guarded: Collection[str]) -> str | None:
    """Finds an argument that is `path` under another spelling, and that a lenient back end may read instead.

    Args:
        call: The call whose arguments are searched.
        path: The name or dotted path that a rule guards.
        guarded: The paths that have a rule of their own, and so are no twins.
    """
    steps = path.split(".")
    holder: Json = call.arguments
    for depth, step in enumerate(steps):
        if not isinstance(holder, dict):
            break
        spellings = spelling(step), spelling("".join(steps[depth:]))
        for key in holder:
            if key != step and len(key) <= _LONGEST_TWIN and spelling(key) in spellings:
                found = ".".join([*steps[:depth], key])
                # A key with dots is the guarded argument itself only where the tool declares it.
                is_decoy = "." in key and key not in names_in(call.tool.spec.input, call.tool.spec.input)
                if is_decoy or found not in guarded:
                    return found
        holder = holder.get(step)
    return None


def breach(value: Json, constraint: Constraint, context: Mapping[str, Any]) -> str | None:
    """Describes what the value would have to be, or returns None if the value, or each item of a list, is fine."""
    checkpoint()
    if value is ABSENT or value == []:
        # Leaving a filter or an amount out usually means "all of it".
        return "given"
    if isinstance(value, list):
        return next(filter(None, (breach(item, constraint, context) for item in value)), None)
    if constraint.context is not None:
        known = lookup(context, constraint.context)
        if known is ABSENT:
            return f"checked against the session's '{constraint.context}', which the host has not set"
        if not any(same(value, member) for member in (known if isinstance(known, list) else [known])):
            return "one that belongs to this session"
    if constraint.enum is not None and not any(same(value, member) for member in constraint.enum):
        return f"one of {codec.as_json(constraint.enum)}"
    if constraint.pattern and not (isinstance(value, str) and constraint.pattern.fullmatch(value)):
        return f"text that matches {constraint.pattern.pattern}"
    return _out_of_range(value, constraint)


def may_backtrack(conditions: object) -> bool:
    """Says whether a `where` or `confirm` rule has a pattern that can be slow even on a short text."""
    return isinstance(conditions, dict) and any(
        rule.pattern and rule.pattern.may_backtrack for rule in conditions.values()
    )


def may_apply(conditions: Conditions, call: Call) -> bool:
    """Says whether a `confirm` rule may apply to the call.

    The rule errs towards asking, so the answer is False only when some condition plainly fails for every item.
    """
    if call.confirm_applies is not None:
        return call.confirm_applies
    return not any(
        _plainly_fails(argument(call, path), rule, call.caller.context) and not twin(call, path, conditions)
        for path, rule in conditions.items()
    )


def _plainly_fails(value: Json, constraint: Constraint, context: Mapping[str, Any]) -> bool:
    if isinstance(value, list):
        return bool(value) and all(_plainly_fails(item, constraint, context) for item in value)
    return _comparable(value, constraint, context) and breach(value, constraint, context) is not None


def _comparable(value: Json, constraint: Constraint, context: Mapping[str, Any]) -> bool:
    if value is ABSENT or (constraint.context and lookup(context, constraint.context) is ABSENT):
        return False
    if constraint.pattern and not isinstance(value, str):
        return False
    known = lookup(context, constraint.context) if constraint.context else []
    for members in filter(None, (constraint.enum, known if isinstance(known, list) else [known])):
        # A back end may well take "42" for 42, or "PROD" for "prod".
        in_doubt = as_options(value, members) or json_type(value) not in map(json_type, members)
        if in_doubt and not any(same(value, member) for member in members):
            return False
    return (constraint.min is None and constraint.max is None) or _number(value) is not None


def _out_of_range(value: Json, constraint: Constraint) -> str | None:
    number = _number(value)
    if constraint.min is not None and (number is None or number < constraint.min):
        return f"a number of at least {constraint.min}"
    if constraint.max is not None and (number is None or number > constraint.max):
        return f"a number of at most {constraint.max}"
    return None


def _number(value: Json) -> Decimal | None:
    """Amounts often travel as text."""
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
