"""Finds the addresses that a call's arguments give."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.screening import any_of
from agentreach.core.tool import Tool
from agentreach.guard.addresses import COMMON_DOMAINS, Address, find_addresses, read_addresses
from agentreach.guard.fields import Role, role_of
from agentreach.util.schema_outline import flatten

_FORMATS: dict[str, Role] = {"uri": "url", "url": "url", "hostname": "url", "email": "destination"}
_PARTS_OF_A_DESTINATION = frozenset({"id", "value", "number"})
_HINT = re.compile(rf"@|://|www\.|\+\d|\.(?:{COMMON_DOMAINS})\b".encode(), re.IGNORECASE)
_find_start_of_hint = any_of([b"@", b"://", b"www.", b"+", *(f".{end}".encode() for end in COMMON_DOMAINS.split("|"))])
"""Far faster than the pattern, which matters since a read's arguments are searched on the event loop."""
_DATE_OR_COUNT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?|\d\d?:\d\d|\d{1,4}")
_LONGEST_VALUE = 8192


class Given(NamedTuple):
    """An address in a call's arguments."""

    argument: str
    address: Address
    is_destination: bool
    """Whether the address is the argument's whole value, and not merely mentioned in it."""


def may_take_address(tool: Tool, arguments: JsonObject) -> bool:
    """Says quickly whether a read could have an address among its arguments."""
    if not tool.derived(_destinations).isdisjoint(arguments):
        return True
    for value in arguments.values():
        if isinstance(value, str | list | dict):
            encoded = codec.encode(arguments)
            return bool(_find_start_of_hint(encoded.lower()) and _HINT.search(encoded))
    return False


def addresses_in(tool: Tool, arguments: JsonObject, *, mentions: bool = True) -> list[Given]:
    """Returns the addresses in a call's arguments.

    Whatever a write gives as a destination counts, however it is spelt, unless the tool's schema chose the value.

    Args:
        tool: The tool that is called.
        arguments: The call's final arguments.
        mentions: Whether to include the addresses that are inside longer texts.
    """
    properties, is_read = tool.derived(_properties), tool.effect == "read"
    found = []
    for name, value in arguments.items():
        schema = properties.get(name, {})
        if "enum" not in schema and value not in (schema.get("default"), schema.get("const")):
            texts: dict[tuple[Role, str], None] = {}
            _collect(value, _role(name, schema), texts)
            for role, text in texts:
                found += [Given(name, *each) for each in _addresses(text, role, is_read, mentions)]
    return found


def _addresses(text: str, role: Role, is_read: bool, mentions: bool) -> Iterator[tuple[Address, bool]]:
    """Yields the addresses in one value, each with whether it is a destination."""
    if not text.strip() or _DATE_OR_COUNT.fullmatch(text):
        return
    is_named = role in ("url", "destination")
    whole = read_addresses(text) if is_named or (role != "prose" and len(text) < _LONGEST_VALUE) else []
    takes_any_spelling = role == "url" or (role == "destination" and not is_read)
    kinds = ("email", "url", "number") if is_named else ("email", "url")
    if takes_any_spelling or (whole and all(each.kind in kinds for each in whole)):
        yield from ((address, True) for address in whole)
    elif role == "other" and whole and whole[0].kind == "number":
        # Most numbers are ids, so only the shapes of phones and accounts count.
        yield from ((address, True) for address in find_addresses(text) if not is_read or "+" in text)
    elif mentions:
        # A read sends nothing to an address that it only searches for, but it may follow a URL.
        yield from ((address, False) for address in find_addresses(text) if not is_read or "://" in address.text)


def _collect(value: Json, role: Role, texts: dict[tuple[Role, str], None]) -> None:
    """Adds each key and text of a value with its role, once, since the rows of a table repeat many of them."""
    if isinstance(value, dict):
        for key, inner in value.items():
            texts["other", key] = None
            _collect(inner, role if key in _PARTS_OF_A_DESTINATION else role_of(key), texts)
    elif isinstance(value, list):
        for inner in value:
            _collect(inner, role, texts)
    elif isinstance(value, str) or (type(value) is int and role == "destination"):
        texts[role, str(value)] = None


def _properties(tool: Tool) -> dict[str, JsonObject]:
    root = tool.spec.input
    return {name: flatten(schema, root) for name, schema in flatten(root, root).get("properties", {}).items()}


def _role(name: str, schema: JsonObject) -> Role:
    return _FORMATS.get(str(schema.get("format"))) or role_of(name)


def _destinations(tool: Tool) -> frozenset[str]:
    properties = tool.derived(_properties).items()
    return frozenset(name for name, schema in properties if _role(name, schema) in ("url", "destination"))
