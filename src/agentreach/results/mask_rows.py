"""Masking a JSON table whose rows are lists, as spreadsheet and database APIs give them."""

from collections.abc import Callable

from agentreach.core.codec import Json


def masked_rows(value: Json, is_masked: Callable[[str], bool], mask: str) -> Json:
    """The header is a list's first row, or a list beside the rows. Gives `value` itself if nothing is left to hide."""

    def places(header: Json) -> set[int]:
        is_header = type(header) is list and all(type(name) is str for name in header)
        return {place for place, name in enumerate(header) if is_masked(name)} if is_header else set()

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

    if isinstance(value, list):
        hidden = places(value[0]) if value else set()
        return [value[0], *covered(value[1:], hidden)] if hidden and shows(value[1:], hidden) else value
    tables = {key: rows for key, rows in value.items() if type(rows) is list and rows and type(rows[0]) is list}
    hidden = set().union(*map(places, value.values())) if tables else set()
    changed = {key: covered(rows, hidden) for key, rows in tables.items() if hidden and shows(rows, hidden)}
    return value | changed if changed else value
