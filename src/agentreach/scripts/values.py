"""Turns the values that leave the sandbox into JSON, within a limit on their size."""

import datetime
import math
import re
from decimal import Decimal

from agentreach.core import codec, limits
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.request_budget import checkpoint

_CHECK_EVERY = 4096
_LARGEST_INTEGER = 10**4000
# Monty hands over a coroutine as this text.
_COROUTINE = re.compile(r"<coroutine object ([\w.<>]+)>")


def as_json(value: object, what: str, most: int) -> tuple[Json, int]:
    """Returns a copy of a script's value as JSON, and roughly its size in bytes.

    Tuples and sets become lists, dates become ISO 8601 texts, and keys become texts. The size is counted on the way,
    since a small value whose parts are shared can be vast once it is written out.

    Args:
        value: The value.
        what: What to call the value in an error, such as `The script's result`.
        most: The largest size to accept.

    Raises:
        CallError: The value is too large or too deep, or holds something that JSON does not have.
    """
    copier = _Copier(what, most)
    return copier.copy(value, 0), copier.size


class _Copier:
    """Copies one value, and counts its size."""

    def __init__(self, what: str, most: int) -> None:
        self.size = self._visited = 0
        self._what, self._most = what, most

    def copy(self, part: object, depth: int) -> Json:
        what, copy = self._what, self.copy
        self.size += 2 + _length(part)
        self._visited += 1
        if self.size > self._most:
            raise CallError("too_large", f"{what} is larger than {self._most:,} bytes. Keep less in it.")
        if depth > limits.NESTING:
            raise CallError("too_large", f"{what} is nested more than {limits.NESTING} deep. Flatten it.")
        if not self._visited % _CHECK_EVERY:
            checkpoint()
        if isinstance(part, dict):
            entries = {codec.as_text(copy(key, depth + 1)): copy(item, depth + 1) for key, item in part.items()}
            if len(entries) < len(part):
                raise CallError("invalid_params", f"{what} has two keys that are the same as text, such as 1 and '1'.")
            return entries
        if isinstance(part, (list, tuple)):
            return [copy(item, depth + 1) for item in part]
        if isinstance(part, (set, frozenset)):
            return _sorted([copy(item, depth + 1) for item in part])
        return _scalar(part, what)


def _length(part: object) -> int:
    if isinstance(part, str):
        return len(part)
    if isinstance(part, int):
        return part.bit_length() // 3
    return len(str(part)) if isinstance(part, Decimal) else 4


def _sorted(items: list[Json]) -> list[Json]:
    """Gives a set's items an order that is the same in every process."""
    return sorted(items, key=lambda item: (0, item) if isinstance(item, int | float) else (1, codec.as_text(item)))


def _scalar(part: object, what: str) -> Json:
    match part:
        case str() if found := _COROUTINE.fullmatch(part):
            raise CallError("invalid_params", f"{what} holds `{found[1]}(…)`, which never ran. Put `await` before it.")
        case None | str():
            return part
        case int() if abs(part) < _LARGEST_INTEGER:
            return part
        case float() if math.isfinite(part):
            return part
        case Decimal() if part.is_finite():
            return part
        case datetime.date() | datetime.time():
            return part.isoformat()
        case int() | float() | Decimal():
            problem = "NaN, infinity or a number of over 4,000 digits"
        case _:
            problem = f"a value of the type {getattr(part, 'name', type(part).__name__)}"
    advice = "Use dicts, lists, texts, numbers, booleans and None."
    raise CallError("invalid_params", f"{what} holds {problem}, which JSON does not have. {advice}")
