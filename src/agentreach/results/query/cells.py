"""A field's values as SQLite must hold them to compare them as a person would."""

from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from agentreach.core.codec import Json, as_text
from agentreach.results.numbers import NO_NUMBER, are_numerals


class Use(NamedTuple):
    """What a condition does with a field."""

    equal_to: tuple[Json, ...] = ()
    as_written: bool = False
    """Whether numerals stay text, so that version '1.10' is not '1.1'."""
    as_number: bool = False
    as_length: bool = False


def column(values: list[Json], use: Use) -> tuple[str, list[Json]]:
    """The column's affinity, and its values."""
    if use.as_length:
        return "NUMERIC", list(map(_length, values))
    if use.equal_to:
        wanted = set(use.equal_to)
        values = [_member(value, wanted) if isinstance(value, list) else value for value in values]
    stored = list(map(storable, values))
    texts = [value for value in stored if isinstance(value, str)]
    if not texts or (not use.as_written and are_numerals(texts)):
        return "NUMERIC", [None if value in NO_NUMBER else value for value in stored]
    if use.as_number:
        return "NUMERIC", list(map(_quantity, stored))
    return "TEXT" if use.as_written or len(texts) == len(stored) - stored.count(None) else "", stored


def storable(value: Json) -> Json:
    if isinstance(value, Decimal):
        return float(value)
    # As a float, an id past 64 bits would equal its neighbours.
    is_vast = isinstance(value, int) and abs(value) >= 2**63
    return as_text(value) if is_vast or isinstance(value, dict | list) else value


def _length(value: Json) -> int | None:
    return None if value is None else len(value if isinstance(value, list | dict) else as_text(value))


def _member(items: list[Json], wanted: set[Json]) -> Json:
    """A list equals any value that it holds."""
    return next((item for item in items if storable(item) in wanted), items)


def _quantity(value: Json) -> Json:
    """To SQLite, any text is greater than any number."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return None
