"""NaN and infinities in a result, which JSON lacks and the encoder would write as null."""

import json
import math
from contextlib import suppress
from decimal import Decimal

from agentreach.core import codec
from agentreach.core.codec import Json

_WARNING = 'JSON has no NaN or infinity, so such numbers in this result are text: "NaN", "Infinity" or "-Infinity".'


def _stand_in(value: object) -> float:
    """Stands for a value that the standard encoder does not know, such as a decimal or a date."""
    return math.nan if isinstance(value, Decimal) and not value.is_finite() else 0


_encode_finite = json.JSONEncoder(allow_nan=False, skipkeys=True, default=_stand_in).encode


def non_finite_as_text(data: Json, warnings: list[str]) -> Json:
    """Returns the data with each NaN or infinity as text, or the data itself if it has none.

    Args:
        data: A result, whose lists, tuples and dicts are searched.
        warnings: Receives one warning if any number became text.
    """
    try:
        if not _has_non_finite(data):
            return data
    except RecursionError:
        return data  # The pipeline reports data that is nested too deeply.
    if _WARNING not in warnings:
        warnings.append(_WARNING)
    return _spelled_out(data)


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
