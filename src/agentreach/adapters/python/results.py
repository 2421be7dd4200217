"""Converts what a Python tool returns to JSON values."""

import math
from decimal import Decimal
from typing import Any

import msgspec
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.util.non_finite import non_finite_as_text


def as_json(value: Any, warnings: list[str]) -> Json:
    """Converts a value to JSON's types. NaN and infinities, which would be encoded as null, become text.

    Args:
        value: What the tool returned, yielded or reported.
        warnings: Receives one warning if any number became text.
    """
    data = msgspec.to_builtins(value, builtin_types=(Decimal,), str_keys=True, enc_hook=_converted)
    return non_finite_as_text(data, warnings)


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
