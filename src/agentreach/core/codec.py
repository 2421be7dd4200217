"""Reads, writes and inspects JSON, keeping exact the integers of any size and the decimals that a float would round."""

import hashlib
import json
import math
import re
from collections.abc import Callable
from decimal import Context, Decimal
from operator import is_
from typing import Any

import msgspec

Json = Any
JsonObject = dict[str, Any]

DecodeError = msgspec.DecodeError

# Python's own limit on integers. Arithmetic on 1e999999999 would take minutes.
_MOST_DIGITS = 4300
_QUIET = Context(traps=[])
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


def exact_number(text: str) -> float | Decimal:
    """Parses a JSON number as a float if a float holds the written value, and otherwise as a Decimal."""
    number = float(text)
    if (len(text) <= 15 and 1e-300 < abs(number) < 1e300) or repr(number) == text:
        return number
    exact = Decimal(text, _QUIET)
    if not exact.is_finite() or abs(exact.adjusted()) > _MOST_DIGITS:
        raise ValueError("a number is too large or too small")
    return number if Decimal(repr(number)) == exact else exact


decode = msgspec.json.Decoder(float_hook=exact_number).decode
encode = msgspec.json.Encoder(decimal_format="number").encode
_encode_sorted = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class RepeatedKey(ValueError):
    """A JSON object has one key twice. Decoding it would lose one of the values."""

    def __init__(self, key: str) -> None:
        super().__init__(f"the key '{storable(key[:80])}' is given twice in one object")


def decode_unambiguous(text: str | bytes) -> Json:
    """Decodes JSON text, and raises RepeatedKey if an object at any depth has a key twice."""
    value = decode(text)
    refuse_repeated_keys(text.encode() if isinstance(text, str) else text, value)
    return value


def refuse_repeated_keys(raw: bytes, decoded: object) -> None:
    """Raises RepeatedKey if an object in `raw` has a key twice.

    Every key brings a colon, so nothing was lost if `decoded` encodes to as many colons as `raw` has. That spares
    nearly every request a second, slower parse. A colon written as an escape would upset the count.

    Args:
        raw: Valid JSON text.
        decoded: What `raw` was decoded to. It may leave keys out, but must add none.
    """
    if raw.count(b":") != encode(decoded).count(b":") or _ESCAPED_COLON.search(raw):
        json.loads(raw, object_pairs_hook=_refuse_repeats, parse_int=str, parse_float=str)


def _refuse_repeats(pairs: list[tuple[str, Json]]) -> None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise RepeatedKey(key)
        seen.add(key)


def as_json(value: Json) -> str:
    """Returns the value as compact JSON text."""
    return encode(value).decode()


def as_text(value: Json) -> str:
    """Returns a string as it is, and any other value as JSON text."""
    return value if isinstance(value, str) else as_json(value)


def storable(text: object) -> str:
    """Returns the text with lone surrogates and NULs written as escapes, since JSON or a database would refuse them."""
    return str(text).encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def digest(value: Json) -> str:
    """Returns a hash of the value that ignores the order of keys."""
    return hashlib.sha256(_encode_sorted(value)).hexdigest()


def may_nest_deeper(encoded: bytes, limit: int) -> bool:
    """Returns False if the JSON surely nests no deeper than `limit`. This is far quicker than `nests_deeper`."""
    return len(encoded) > 2 * limit and encoded.count(b"[") + encoded.count(b"{") > limit


def nests_deeper(value: Json, limit: int) -> bool:
    """Returns whether lists and objects are nested more than `limit` deep in the value."""
    level = [value]
    for _ in range(limit + 1):
        # Each once, or a value that holds itself twice would double with every level.
        level = list({id(item): item for item in level if isinstance(item, dict | list | tuple)}.values())
        if not level:
            return False
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return True


def has_non_finite(value: Json) -> bool:
    """Returns whether the value holds NaN or infinity, which the encoder would silently write as null."""
    if isinstance(value, float):
        return not math.isfinite(value)
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list | tuple) and any(map(has_non_finite, value))


def rewritten(value: Json, change: Callable[[Json, str], Json], key: str = "") -> Json:
    """Returns the value with `change` applied to every part and every key, outermost first.

    A part in which nothing changed is returned as the same object, so a caller can test for a change with `is`.

    Args:
        value: The JSON value, which is not modified.
        change: Takes a part and the key that the part stands under, and returns the part or its replacement.
        key: The key that `value` itself stands under.
    """
    changed = change(value, key)
    if changed is not value:
        return changed
    if isinstance(value, list | tuple):
        items = [rewritten(item, change, key) for item in value]
        return value if all(map(is_, items, value)) else items
    if isinstance(value, dict):
        entries: dict[Json, Json] = {}
        for name, item in value.items():
            shown = change(name, "")
            if shown in entries:
                # Two hidden keys would otherwise become one, and lose an entry.
                shown = f"{shown} {len(entries)}"
            entries[shown] = rewritten(item, change, str(name))
        return value if all(map(is_, entries, value)) and all(map(is_, entries.values(), value.values())) else entries
    return value
