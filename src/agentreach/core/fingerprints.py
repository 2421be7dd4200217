"""The canonical form of a call's arguments, in which different spellings of the same call are equal.

The form is only compared and hashed. A back end always gets the arguments as they were given.
"""

import unicodedata
from decimal import MAX_PREC, Context, Decimal
from functools import cached_property

from agentreach.core import codec, json_schema
from agentreach.core.codec import Json, JsonObject
from agentreach.core.screening import any_of
from agentreach.core.tool import Tool

_EXACT = Context(prec=MAX_PREC)
_LONGEST_INTEGER = 30
"""Digits. A larger number is written with an exponent, so that `1e4000` does not become 4,001 characters."""
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_find_respellable_number = any_of([b"0.", b"0e", b"0E", b"0" * (_LONGEST_INTEGER + 1)])


def canonical(tool: Tool, arguments: JsonObject) -> Json:
    """Gives the arguments with one spelling for each number and text, and without those that equal their default.

    Args:
        tool: The tool whose input schema has the defaults.
        arguments: The arguments, which are not changed.
    """
    encoded = codec.encode(arguments)
    is_plain = encoded.isascii() and not _find_respellable_number(encoded.translate(_AS_ZEROS))
    value = arguments if is_plain else respelled(arguments)
    return _Defaults([tool.spec.input], tool.spec.input).dropped(value) if tool.derived(has_defaults) else value


def has_defaults(tool: Tool) -> bool:
    """Says whether any part of the tool's input schema has a `default`."""
    return b'"default":' in codec.encode(tool.spec.input)


def respelled(value: Json) -> Json:
    """Gives a JSON value with one spelling for each number and text."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, dict):
        members = {respelled(name): respelled(member) for name, member in value.items()}
        return members if len(members) == len(value) else value
    if isinstance(value, list):
        return [respelled(item) for item in value]
    if isinstance(value, float):
        return _number(Decimal(repr(value))) if value.is_integer() else value
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 10**_LONGEST_INTEGER):
        return _number(Decimal(value))
    return value


def _number(number: Decimal) -> int | float | Decimal:
    if number == number.to_integral_value():
        return int(number) if not number or number.adjusted() < _LONGEST_INTEGER else number.normalize(_EXACT)
    return float(number) if Decimal(repr(float(number))) == number else number.normalize(_EXACT)


class _Defaults:
    """The defaults at one place in a schema and beneath it. Each place is read once, however many values it has."""

    def __init__(self, schemas: list[Json], root: JsonObject) -> None:
        self._root = root
        self._parts = [part for each in schemas for part in json_schema.parts(each, root)]
        self._members: dict[str, _Defaults] = {}
        given = {codec.digest(respelled(part["default"])) for part in self._parts if "default" in part}
        # Where the branches of a union disagree on the default, leaving the value out has no single meaning.
        self._default = given.pop() if len(given) == 1 else None

    def dropped(self, value: Json) -> Json:
        """Gives the value without the members, at any depth, that equal their default."""
        if self._parts and isinstance(value, list):
            return [self._items.dropped(item) for item in value]
        if not (self._parts and isinstance(value, dict)):
            return value
        members = ((name, self._member(name), member) for name, member in value.items())
        return {name: place.dropped(member) for name, place, member in members if not place._is_default(member)}

    @cached_property
    def _items(self) -> "_Defaults":
        return _Defaults([part.get("items") for part in self._parts], self._root)

    def _member(self, name: str) -> "_Defaults":
        if name not in self._members:
            declared = [part["properties"][name] for part in self._parts if name in part.get("properties", ())]
            self._members[name] = _Defaults(declared, self._root)
        return self._members[name]

    def _is_default(self, value: Json) -> bool:
        return self._default is not None and self._default == codec.digest(value)
