"""Reads the keywords of a schema that hold no other schema, and corrects or drops those that are malformed."""

import re
from decimal import Decimal
from functools import lru_cache

from agentreach.adapters.values import as_list
from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.json_schema import InvalidSchema, validator

_TYPES = {
    **{name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")},
    "file": "string",
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
}
_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?")
_NUMBERS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})
_COUNTS = frozenset(f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains"))
_TEXTS = frozenset({"description", "title", "format", "contentEncoding", "contentMediaType"})


def plain_keywords(given: JsonObject) -> JsonObject:
    """Returns the keywords of a schema that hold no other schema, as valid JSON Schema 2020-12.

    An unknown or malformed keyword is dropped, because the back end validates the value anyway.
    """
    kept = {key: value for key, value in given.items() if _is_valid(key, value)}
    if types := types_of(given):
        kept = {"type": types[0] if len(types) == 1 else types, **kept}
    if isinstance(choices := given.get("enum"), list) and choices:
        # In YAML, `enum: [1, true]` on a string is a slip for the quoted values.
        kept["enum"] = list(map(_quoted, choices)) if types == ["string"] else choices
        if types and {*types} <= {"integer", "number", "boolean", "null"}:
            kept["enum"] = list(map(_unquoted, choices))
            kept |= {"default": _unquoted(kept["default"])} if "default" in kept else {}
            if any(isinstance(choice, str) for choice in kept["enum"]):
                # The values are names, as .NET writes for an enum, and nothing says which form the service takes.
                kept["type"] = [*types, "string"]
                del kept["enum"]
                kept["examples"] = choices
        if types == ["array"] and not any(isinstance(item, list) for item in choices):
            del kept["enum"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if given.get(exclusive) is True and bound in kept:
            kept[exclusive] = kept.pop(bound)
    if isinstance(example := given.get("example"), str | int | float) and len(str(example)) <= 200:
        kept["examples"] = [example]
    return kept


def types_of(given: JsonObject) -> list[str]:
    """Returns the JSON types that a schema declares, reading common slips such as `int` as they were meant."""
    written = given.get("type", [])
    names = ("null" if name is None else str(name).lower() for name in as_list(written))
    return list(dict.fromkeys(_TYPES[name] for name in names if name in _TYPES))


def or_null(converted: JsonObject) -> JsonObject:
    """Returns a schema that also accepts null."""
    if converted.keys() & {"$ref", "allOf", "anyOf", "not", "const"}:
        about: JsonObject = {key: converted[key] for key in ("description", "default") if key in converted}
        return {**about, "anyOf": [{key: converted[key] for key in converted if key not in about}, {"type": "null"}]}
    converted = dict(converted)
    if "type" in converted and "null" not in (types := as_list(converted["type"])):
        converted["type"] = [*types, "null"]
    if None not in converted.get("enum", [None]):
        converted["enum"] = [*converted["enum"], None]
    return converted


def as_object(value: Json) -> JsonObject:
    """Returns a value if it is an object, and an empty object otherwise."""
    return value if isinstance(value, dict) else {}


def _quoted(choice: Json) -> str | None:
    return None if choice is None else codec.as_text(choice)


def _unquoted(choice: Json) -> Json:
    """Reads text such as "0" as the number or boolean that it spells. Any other value is returned as it is."""
    return codec.decode(choice) if isinstance(choice, str) and _LITERAL.fullmatch(choice) else choice


def _is_valid(key: str, value: Json) -> bool:
    if key in _TEXTS:
        return isinstance(value, str) and value != ""
    if key in _COUNTS:
        return type(value) is int and 0 <= value < 2**63
    if key in _NUMBERS or key == "multipleOf":
        return type(value) in (int, float, Decimal) and (key in _NUMBERS or value > 0)
    if key == "pattern":
        return isinstance(value, str) and is_pattern(value)
    if key == "dependentRequired":
        return isinstance(value, dict) and _accepted({key: value})
    return key in ("const", "default") or (key in ("uniqueItems", "deprecated") and value is True)


@lru_cache(4096)
def is_pattern(text: str) -> bool:
    """Tells whether text is a regular expression that the validator can use."""
    # A pattern between slashes is a Ruby or JavaScript literal, and would match nothing that its author meant.
    return not text.startswith(("/^", "/\\A")) and _accepted({"pattern": text})


def _accepted(candidate: JsonObject) -> bool:
    try:
        validator(candidate)
    except InvalidSchema:
        return False
    return True
