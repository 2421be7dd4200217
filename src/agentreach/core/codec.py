"""JSON that keeps every number exact: integers of any size, and decimals that a float would round.

Changing values inside JSON without breaking it.
"""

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
    """A float where one holds the written value, and otherwise a Decimal."""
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
    return encode(value).decode()


def as_text(value: Json) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else as_json(value)


def storable(text: object) -> str:
    """With lone surrogates and NULs written as escapes, since JSON or a database would refuse them."""
    return str(text).encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def digest(value: Json) -> str:
    """A hash that ignores the order of keys."""
    return hashlib.sha256(_encode_sorted(value)).hexdigest()


def may_nest_deeper(encoded: bytes, limit: int) -> bool:
    """A quick test that misses none."""
    return len(encoded) > 2 * limit and encoded.count(b"[") + encoded.count(b"{") > limit


def nests_deeper(value: Json, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        # Each once, or a value that holds itself twice would double with every level.
        level = list({id(item): item for item in level if isinstance(item, dict | list | tuple)}.values())
        if not level:
            return False
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return True


def has_non_finite(value: Json) -> bool:
    """The encoder writes these as null, which would be a silent change."""
    if isinstance(value, float):
        return not math.isfinite(value)
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list | tuple) and any(map(has_non_finite, value))


def rewritten(value: Json, change: Callable[[Json, str], Json], key: str = "") -> Json:
    """Gives `change` each value with its key, outermost first, and each key. Unchanged parts keep their identity."""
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
