"""Converts what a Python tool returns to JSON values."""

import math
from decimal import Decimal
from typing import Any

import msgspec
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.util.large_json import looks_large
from agentreach.util.non_finite import non_finite_as_text
from agentreach.util.threads import blocks


def as_json(value: Any, warnings: list[str]) -> Json:
    """Converts a value to JSON's types. NaN and infinities, which would be encoded as null, become text.

    Args:
        value: What the tool returned, yielded or reported.
        warnings: Receives one warning if any number became text.
    """
    if type(value) is str:
        return value
    data = msgspec.to_builtins(value, builtin_types=(Decimal,), str_keys=True, enc_hook=_converted)
    return non_finite_as_text(data, warnings)


def as_json_in_blocks(value: Any, warnings: list[str]) -> Json:
    """Converts a value as `as_json` does, and lets other threads run between its fields and its blocks of rows."""
    if type(value) is list:
        return [row for block in blocks(value) for row in as_json(block, warnings)]
    if type(value) is dict and all(type(key) is str for key in value):
        return {
            key: (as_json_in_blocks if looks_large(part) else as_json)(part, warnings) for key, part in value.items()
        }
    return as_json(value, warnings)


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
