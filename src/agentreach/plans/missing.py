"""Finds the required arguments that a call lacks, and words each for the model. Plans and `ask` both use this."""

from itertools import count

from agentreach.core.codec import JsonObject
from agentreach.routing.cards import shorten
from agentreach.util.schema_outline import plain

REFERENCE = "$from"

_DEEPEST = 4
_MOST = 100
_LONGEST_ENUM = 20


def complete(arguments: JsonObject, schema: JsonObject) -> tuple[JsonObject, dict[str, JsonObject]]:
    """Adds the required values that the schema itself gives. Also returns the schemas of those missing, by path."""
    missing: dict[str, JsonObject] = {}
    visits = count()

    def visit(given: JsonObject, node: JsonObject, path: tuple[str, ...]) -> JsonObject:
        filled, required = dict(given), node.get("required", ())
        for name in dict.fromkeys([*required, *given]):
            inner, here = plain(node.get("properties", {}).get(name), schema), (*path, name)
            if name in given:
                if isinstance(given[name], dict) and REFERENCE not in given[name]:
                    filled[name] = visit(given[name], inner, here)
            elif (fixed := inner.get("const", inner.get("default"))) is not None:
                filled[name] = fixed
            elif inner.get("required") and len(here) < _DEEPEST and next(visits) < _MOST:
                filled[name] = visit({}, inner, here)
            else:
                missing[".".join(here)] = inner
        return filled

    return visit(arguments, plain(schema, schema), ()), missing


def wanted(path: str, schema: JsonObject) -> str:
    """A missing argument, as the model is told to ask for it."""
    options = schema.get("enum", ())
    kind = (
        " | ".join(map(str, options)) if 0 < len(options) <= _LONGEST_ENUM else schema.get("format", schema.get("type"))
    )
    return f"{path} ({kind or 'any'}): {shorten(schema.get('description', ''))}".removesuffix(": ")
