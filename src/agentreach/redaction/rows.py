"""Masks JSON whose field names are values: tables whose rows are lists, and pairs of a name and a value."""

import re
from collections.abc import Callable

from agentreach.core.codec import Json

_NAME_KEYS = ("name", "key", "field", "label", "Name", "Key")
_VALUE_KEYS = ("value", "values", "Value")

looks_like_value = re.compile(r"^\W*+\d|\d{3}|@").search
"""Tells a label's value from the next name in a header, where the layout allows both."""


def masked_rows(value: Json, is_masked: Callable[[str], bool], mask: str) -> Json:
    """Masks a JSON table whose rows are lists, or a pair of a name and a value.

    A table's header is the first row of a list, or a list beside the rows in the same object.

    Args:
        value: A list or an object.
        is_masked: Says whether a name is that of a masked field.
        mask: The text to put in place of each hidden value.

    Returns:
        A masked copy, or `value` itself if nothing is left to hide.
    """
    if isinstance(value, list):
        return _in_list(value, is_masked, mask) if value and type(value[0]) is list else value
    if not value.keys().isdisjoint(_VALUE_KEYS):
        shown = [key for key in _VALUE_KEYS if value.get(key) not in (None, mask)]
        if shown and any(type(name := value.get(key)) is str and is_masked(name) for key in _NAME_KEYS):
            return value | dict.fromkeys(shown, mask)
    if list not in map(type, value.values()):
        return value
    tables = {key: rows for key, rows in value.items() if type(rows) is list and rows and type(rows[0]) is list}
    hidden = set[int]().union(*(_places(each, is_masked) for each in value.values())) if tables else set()
    changed = {key: _covered(rows, hidden, mask) for key, rows in tables.items() if _shows(rows, hidden, mask)}
    return value | changed if changed else value


def _in_list(rows: list[Json], is_masked: Callable[[str], bool], mask: str) -> Json:
    def is_pair(row: Json, place: int) -> bool:
        if not (type(row) is list and len(row) == 2 and type(row[0]) is str and is_masked(row[0])):
            return False
        may_be_header = not place and len(rows) > 1 and type(row[1]) is str and not looks_like_value(row[1])
        return not may_be_header and _shows([row], {1}, mask)

    if pairs := {place for place, row in enumerate(rows) if is_pair(row, place)}:
        return [[row[0], mask] if place in pairs else row for place, row in enumerate(rows)]
    hidden = set() if rows[0][1:] == [mask] else _places(rows[0], is_masked)
    return [rows[0], *_covered(rows[1:], hidden, mask)] if _shows(rows[1:], hidden, mask) else rows


def _places(header: Json, is_masked: Callable[[str], bool]) -> set[int]:
    """Returns the positions of a header's masked columns."""
    names = [_name_of(column) for column in header] if type(header) is list else []
    return set() if None in names else {place for place, name in enumerate(names) if is_masked(name or "")}


def _shows(rows: Json, hidden: set[int], mask: str) -> bool:
    cells = (row[at] for row in rows if type(row) is list for at in hidden if at < len(row))
    return bool(hidden) and any(cell is not None and cell != mask for cell in cells)


def _covered(rows: list[Json], hidden: set[int], mask: str) -> list[Json]:
    return [
        [mask if at in hidden and cell is not None else cell for at, cell in enumerate(row)]
        if type(row) is list
        else row
        for row in rows
    ]


def _name_of(column: Json) -> str | None:
    """Returns a column's name from its entry in a header, which is a string or an object with a `name`."""
    name = column.get("name") if type(column) is dict else column
    return name if type(name) is str else None
