"""Records as the lines of a file."""

import csv
import io
import re
from collections.abc import Iterable

from agentreach.audit.flat import COLUMNS, flat
from agentreach.core import codec
from agentreach.core.codec import JsonObject

CSV_HEADING = (",".join(COLUMNS) + "\r\n").encode()

_FORMULA = re.compile(r"[\t\r\n]|[\s\ufeff]*[=+\-@＝＋－＠]")
# Excel spills a longer cell over the next rows, where its text could begin a formula. It counts UTF-16 units.
_CELL_UNITS = 32_000


def json_lines(records: Iterable[JsonObject]) -> bytes:
    return b"".join(codec.encode(record) + b"\n" for record in records)


def csv_lines(records: Iterable[JsonObject]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, flat(record).values()) for record in records)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = codec.storable(value)
    if len(units := text.encode("utf-16-le")) > 2 * _CELL_UNITS:
        text = units[: 2 * _CELL_UNITS].decode("utf-16-le", "ignore") + " [cut: JSON Lines has it whole]"
    return f"'{text}" if _FORMULA.match(text) else text
