"""Other ways to take a value that its schema refuses, none of which loses or adds anything."""

from decimal import Decimal

from agentreach.core import codec, limits
from agentreach.core.codec import Json
from agentreach.core.readings.text import narrow

_PLACEHOLDERS = {"", "null", "none", "nil", "undefined", "n/a"}
_TYPES = {bool: "boolean", int: "integer", float: "number", Decimal: "number", list: "array", dict: "object"}
_LONGEST_INTEGER = 100


def is_placeholder(value: Json) -> bool:
    """What models put in a field that they mean to leave out."""
    return value.strip().lower() in _PLACEHOLDERS if isinstance(value, str) else value in (None, [], {})


def as_types(value: Json, types: list[str]) -> list[Json]:
    # A number with a fraction is left alone: nobody can tell whether 1.1 was written 1.10.
    if type(value) is int:
        return [str(value)] if "string" in types else []
    for parsed in _parsed(value) if isinstance(value, str) else ():
        kind = _TYPES.get(type(parsed), "null")
        if kind in types or (kind == "integer" and "number" in types):
            return [parsed]
        if kind == "number" and "integer" in types:
            exact = Decimal(str(parsed))
            if exact.adjusted() < _LONGEST_INTEGER and exact == exact.to_integral_value():
                return [int(exact)]
    return []


def repeated_key(value: Json) -> str | None:
    """Says which key is repeated, if that is why a text cannot be taken as the JSON that it holds."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            codec.decode_unambiguous(value)
        except (ValueError, ArithmeticError, RecursionError) as error:
            return str(error) if isinstance(error, codec.RepeatedKey) else None
    return None


def as_options(value: Json, options: list[Json]) -> list[Json]:
    if not isinstance(value, str | int):
        return []
    spelling = _spelling(value)
    return [option for option in options if not isinstance(option, dict | list) and _spelling(option) == spelling]


def as_plain_text(value: Json) -> list[Json]:
    plain = narrow(value).strip() if isinstance(value, str) else value
    return [plain] if plain != value else []


def _spelling(value: Json) -> str:
    return narrow(value).strip().casefold() if isinstance(value, str) else codec.as_json(value)


def _parsed(text: str) -> list[Json]:
    text = text.strip()
    try:
        value = codec.decode_unambiguous(text if text.startswith(("{", "[")) else narrow(text).lower())
    except (ValueError, ArithmeticError, RecursionError):
        return []
    return [] if isinstance(value, str) or codec.nests_deeper(value, limits.NESTING) else [value]
