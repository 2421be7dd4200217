"""A field's values as SQLite must hold them to compare them as a person would."""

from decimal import Decimal
from typing import NamedTuple

from agentreach.core.codec import Json, as_text
from agentreach.results.numbers import NO_NUMBER, are_numerals, number
from agentreach.results.query.records import Records


class Use(NamedTuple):
    """What a condition does with a field."""

    equal_to: tuple[Json, ...] = ()
    as_written: bool = False
    """Whether numerals stay text, so that version '1.10' is not '1.1'."""
    as_number: bool = False
    as_length: bool = False
    as_quantity: bool = False
    """Whether it is sorted, calculated with or compared in size, as a number if it mostly holds them."""
    as_rank: bool = False


def column(records: Records, field: str, use: Use) -> tuple[str, list[Json]]:
    """The column's affinity, and its values."""
    values = records.quantities(field, expected=use.as_number) if use.as_quantity else records.column(field)
    if use.as_quantity and any(map(_is_too_long, values)):
        if use.as_rank:
            values = _ranked(values)
        else:
            values = [float(Decimal(value)) if _is_too_long(value) else value for value in values]
            records.warnings.append(f"The longest numbers in '{field[:100]}' were compared by their first 15 digits.")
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
        # To SQLite, any text is greater than any number.
        return "NUMERIC", [None if isinstance(value, str) and number(value) is None else value for value in stored]
    return "TEXT" if use.as_written or len(texts) == len(stored) - stored.count(None) else "", stored


def storable(value: Json) -> Json:
    if isinstance(value, Decimal):
        return float(value)
    # As a float, an id past 64 bits would equal its neighbours.
    return as_text(value) if _is_too_long(value) or isinstance(value, dict | list) else value


def _length(value: Json) -> int | None:
    return None if value is None else len(value if isinstance(value, list | dict) else as_text(value))


def _member(items: list[Json], wanted: set[Json]) -> Json:
    """A list equals any value that it holds."""
    return next((item for item in items if storable(item) in wanted), items)


def _is_too_long(value: Json) -> bool:
    return type(value) is Decimal or (type(value) is int and abs(value) >= 2**63)


def _ranked(values: list[Json]) -> list[Json]:
    """Each number's place among them, which SQLite can hold exactly."""
    exact = [Decimal(str(value)) if type(value) is float else number(value) for value in values]
    places = {value: place for place, value in enumerate(sorted({value for value in exact if value is not None}))}
    return [value if found is None else places[found] for value, found in zip(values, exact, strict=True)]
