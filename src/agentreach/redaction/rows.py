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

    def places(header: Json) -> set[int]:
        names = [_name_of(column) for column in header] if type(header) is list else []
        return set() if None in names else {place for place, name in enumerate(names) if is_masked(name or "")}

    def shows(rows: Json, hidden: set[int]) -> bool:
        cells = (row[at] for row in rows if type(row) is list for at in hidden if at < len(row))
        return any(cell is not None and cell != mask for cell in cells)

    def covered(rows: list[Json], hidden: set[int]) -> list[Json]:
        return [
            [mask if at in hidden and cell is not None else cell for at, cell in enumerate(row)]
            if type(row) is list
            else row
            for row in rows
        ]

    def is_pair(row: Json, place: int) -> bool:
        if not (type(row) is list and len(row) == 2 and type(row[0]) is str and is_masked(row[0])):
            return False
        may_be_header = not place and len(value) > 1 and type(row[1]) is str and not looks_like_value(row[1])
        return not may_be_header and shows([row], {1})

    if isinstance(value, list):
        if not (value and type(value[0]) is list):
            return value
        if pairs := {place for place, row in enumerate(value) if is_pair(row, place)}:
            return [[row[0], mask] if place in pairs else row for place, row in enumerate(value)]
        hidden = set() if value[0][1:] == [mask] else places(value[0])
        return [value[0], *covered(value[1:], hidden)] if hidden and shows(value[1:], hidden) else value
    shown = [key for key in _VALUE_KEYS if value.get(key) not in (None, mask)]
    if shown and any(type(name := value.get(key)) is str and is_masked(name) for key in _NAME_KEYS):
        return value | dict.fromkeys(shown, mask)
    tables = {key: rows for key, rows in value.items() if type(rows) is list and rows and type(rows[0]) is list}
    hidden = set().union(*map(places, value.values())) if tables else set()
    changed = {key: covered(rows, hidden) for key, rows in tables.items() if hidden and shows(rows, hidden)}
    return value | changed if changed else value


def _name_of(column: Json) -> str | None:
    """Returns a column's name from its entry in a header, which is a string or an object with a `name`."""
    name = column.get("name") if type(column) is dict else column
    return name if type(name) is str else None
