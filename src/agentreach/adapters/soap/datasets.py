"""Reads a .NET DataTable or DataSet, which arrives as an inline schema followed by a DiffGram of rows."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lxml import etree

from agentreach.core.codec import JsonObject

_XS = "{http://www.w3.org/2001/XMLSchema}"
_DIFFGRAM = "{urn:schemas-microsoft-com:xml-diffgram-v1}"
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_INTEGERS = ("byte", "short", "int", "long", "unsignedByte", "unsignedShort", "unsignedInt", "unsignedLong")
_READERS: dict[str | None, Callable[[str], Any]] = {
    **dict.fromkeys(_INTEGERS, int),
    **dict.fromkeys(("float", "double"), float),
    "boolean": lambda text: text.strip() in ("true", "1"),
}
"""The column types that are not given as text. Decimals and times stay as written, and so stay exact."""

Columns = dict[str, str]
"""The XML Schema type of each column, by the column's XML name."""


def is_dataset(element: Any) -> bool:
    """Tells whether an element holds a DiffGram."""
    return element.find(f"{_DIFFGRAM}diffgram") is not None


def tables(element: Any) -> list[JsonObject] | dict[str, list[JsonObject]]:
    """Returns the rows of the only table, or else the rows of each table by its name."""
    declared = {
        table.get("name"): _columns(table)
        for table in element.iterfind(f"{_XS}schema//{_XS}element[@name]")
        if table.find(f"{_XS}complexType/{_XS}choice") is None and table.find(f"{_XS}complexType") is not None
    }
    found: dict[str, list[JsonObject]] = {name: [] for name in declared}
    for block in element.find(f"{_DIFFGRAM}diffgram").iterchildren(etree.Element):
        # The DiffGram's own blocks hold the earlier versions of changed rows, and errors.
        if not block.tag.startswith(_DIFFGRAM):
            for row in block.iterchildren(etree.Element):
                _add_row(row, declared, found)
    return next(iter(found.values())) if len(found) == 1 else {_decoded(name): rows for name, rows in found.items()}


def _columns(table: Any) -> Columns:
    kind = table.find(f"{_XS}complexType")
    columns = [*kind.iterfind(f"{_XS}sequence/{_XS}element[@name]"), *kind.iterfind(f"{_XS}attribute[@name]")]
    return {
        column.get("name"): column.get("type", "").rpartition(":")[2]
        for column in columns
        if column.find(f"{_XS}complexType") is None
    }


def _add_row(row: Any, declared: dict[str, Columns], found: dict[str, list[JsonObject]]) -> None:
    """Adds a row to its table, and the rows that are nested in it to theirs. .NET leaves out a null cell."""
    table = etree.QName(row).localname
    columns = declared.get(table, {})
    cells = dict.fromkeys(columns) | {name: text for name, text in row.items() if not name.startswith("{")}
    for cell in row.iterchildren(etree.Element):
        if cell.get(f"{_DIFFGRAM}id"):
            _add_row(cell, declared, found)
        else:
            cells[etree.QName(cell).localname] = "".join(cell.itertext())
    found.setdefault(table, []).append(
        {_decoded(name): _value(text, columns.get(name)) for name, text in cells.items()}
    )


def _value(text: str | None, kind: str | None) -> Any:
    if text and kind in _READERS:
        with suppress(ValueError):
            return _READERS[kind](text)
    return text


def _decoded(name: str) -> str:
    """Restores the characters that XML does not allow in a name, as in `Unit_x0020_price`."""
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), name)
