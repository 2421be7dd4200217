"""Converts what a Python tool returns to JSON values."""

import json
import math
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agentreach.core import codec
from agentreach.core.codec import Json

_NON_FINITE = 'JSON has no NaN or infinity, so such numbers in this result are text: "NaN", "Infinity" or "-Infinity".'

_encode_finite = json.JSONEncoder(allow_nan=False, default=lambda number: 0 if number.is_finite() else math.nan).encode


def as_json(value: Any, warnings: list[str]) -> Json:
    """Converts a value to JSON's types. NaN and infinities, which would be encoded as null, become text.

    Args:
        value: What the tool returned, yielded or reported.
        warnings: Receives one warning if any number became text.
    """
    data = msgspec.to_builtins(value, builtin_types=(Decimal,), str_keys=True, enc_hook=_converted)
    try:
        if not _has_non_finite(data):
            return data
    except RecursionError:
        return data  # The pipeline reports data that is nested too deeply.
    if _NON_FINITE not in warnings:
        warnings.append(_NON_FINITE)
    return _spelled_out(data)


def _converted(value: Any) -> Any:
    """Converts what msgspec does not know: Pydantic's models, numpy's numbers and arrays, and more."""
    data = to_jsonable_python(value, fallback=_from_numpy)
    if isinstance(value, BaseModel) and b"null" in codec.encode(data):
        return _restored(data, value.model_dump(by_alias=True, warnings=False))
    return data


def _from_numpy(value: Any) -> Any:
    # Of numpy's other kinds, a time would become a bare count of nanoseconds.
    if getattr(getattr(value, "dtype", None), "kind", None) not in ("b", "i", "u", "f", "U", "O"):
        raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")
    return value.tolist()


def _restored(data: Json, source: Any) -> Json:
    """Puts back each NaN or infinity that Pydantic made None, as it does in a model's untyped fields."""
    if data is None and isinstance(source, float) and not math.isfinite(source):
        return source
    if isinstance(data, dict) and isinstance(source, dict) and len(data) == len(source):
        return {key: _restored(item, own) for (key, item), own in zip(data.items(), source.values(), strict=True)}
    if isinstance(data, list) and isinstance(source, list | tuple) and len(data) == len(source):
        return list(map(_restored, data, source))
    return data


def _has_non_finite(data: Json) -> bool:
    """Tells whether data holds NaN or an infinity. Both passes run in C, and data with no null needs only the first."""
    # The encoder writes such a float as null, and refuses such a Decimal.
    with suppress(ValueError):
        if b"null" not in codec.encode(data):
            return False
    try:
        _encode_finite(data)
    except ValueError:
        return True
    return False


def _spelled_out(data: Json) -> Json:
    match data:
        case float() | Decimal() if not (number := Decimal(data)).is_finite():
            return "NaN" if number.is_nan() else str(number)
        case dict():
            return {key: _spelled_out(item) for key, item in data.items()}
        case list() | tuple():
            return [_spelled_out(item) for item in data]
    return data
