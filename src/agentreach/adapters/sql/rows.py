"""Collects the rows of a result as JSON objects, within the limits on a result.

A decimal is exact text, and a UUID is canonical text. Dates, times, timestamps and intervals are in ISO 8601, and
PostgreSQL's `timestamptz` is in UTC. Bytes are `{"base64": "AP8="}`. Arrays, composites, and JSON in PostgreSQL and
MySQL are JSON values, while SQLite and MariaDB hold JSON as text. MySQL's `VECTOR` is a list of numbers. SQLite text
that is not UTF-8 has U+FFFD for the bad bytes, and a caveat. NaN and the infinities are `"NaN"`, `"Infinity"` and
`"-Infinity"`. A repeated column name is numbered, as in `id` and `id_2`.

MySQL's driver reads a result whole before Reach can measure it. So the server applies `max_rows` first, and a read's
own closing `LIMIT` is lowered to it. PostgreSQL's driver reads 500 rows at a time. Where either takes in more than
twice the result limit at once, Reach drops the connection: a read is then `too_large`, and a write `outcome_unknown`. A
`CALL` gives its first result only, and a warning says so.
"""

import struct
from collections.abc import Iterable
from typing import Any

from msgspec import Raw

from agentreach.adapters.values import plain
from agentreach.core import codec, limits
from agentreach.core.call import Call
from agentreach.core.caveats import Caveat
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Oversize
from agentreach.core.outcome import Outcome
from agentreach.text.plurals import counted
from agentreach.util.repeated_keys import repeated_keys

_GARBLED = Caveat("backend", "Some text in the database is not valid UTF-8. Its bad bytes are shown as \ufffd.")


class Rows:
    """Collects the rows of a result, up to `limit` rows, the limit on a result's size and the budget of `call`."""

    def __init__(self, limit: int, call: Call | None = None) -> None:
        self._call = call
        self._too_much: CallError | None = None
        self.limit = limit
        self.caveats: list[Caveat] = []
        self._columns: list[str] = []
        self._rows: list[JsonObject] = []
        self._bytes = 0
        self._cut = False
        self._repeats: list[str] = []

    def name_columns(self, names: Iterable[str]) -> None:
        """Sets the keys of the rows. A join can repeat a name and an object cannot, so a second `id` becomes `id_2`."""
        given = list(names)
        self._columns = []
        for name in given:
            key, number = name, 1
            while key in self._columns or (number > 1 and key in given):
                number += 1
                key = f"{name}_{number}"
            self._columns.append(key)

    def add(self, values: Iterable[Any]) -> bool:
        """Adds a row if there is room, and returns whether to go on reading."""
        if len(self._rows) == self.limit:
            self._cut = True
        elif not self._too_much:
            self._rows.append(row := dict(zip(self._columns, map(self._cell, values), strict=True)))
            self._bytes += len(codec.encode(row))
            try:
                if self._bytes > limits.RESULT_BYTES:
                    raise Oversize(limits.RESULT_BYTES)
                if self._call:
                    self._call.received(self._bytes)
            except CallError as error:
                self._rows, self._too_much = [], error
        return not (self._cut or self._too_much)

    def _cell(self, value: Any) -> Json:
        """Converts a value to JSON's types, and notes a repeated key in a JSON value.

        PostgreSQL's `json` type keeps a repeated key, as `json_object_agg` can make, but parsing loses it.
        """
        cell = plain(value)
        if type(value) is Raw and not self._repeats:
            self._repeats = repeated_keys(bytes(value), codec.encode(cell))
        return cell

    def text(self, stored: bytes | bytearray) -> str:
        """Decodes a text value. SQLite stores any bytes as text, so bad ones are replaced, with a caveat."""
        try:
            return stored.decode()
        except UnicodeDecodeError:
            if _GARBLED not in self.caveats:
                self.caveats.append(_GARBLED)
            return stored.decode(errors="replace")

    def clear(self) -> None:
        """Forgets the rows of an attempt that is about to be repeated."""
        self._rows, self._bytes, self._cut, self._too_much = [], 0, False, None

    def affected(self, count: int) -> None:
        """Sets the result of a statement that returns no rows to the number of rows that it changed."""
        self._rows = [{"rows_affected": count}]

    def outcome(self) -> Outcome:
        """Returns the rows, with a caveat if they were cut. Raises `too_large` if they are too large."""
        if self._too_much:
            raise self._too_much
        if self._cut:
            message = (
                f"The result was cut at the limit of {counted(self.limit, 'row', commas=True)}, and there are more. "
                "Narrow the request, or have the operator raise `max_rows`."
            )
            self.caveats.append(Caveat("truncated", message))
        return Outcome(data=self._rows, warnings=self._repeats, caveats=self.caveats)


def single_precision(value: float) -> float:
    """Returns the number that a 4-byte float column was given: 0.1, where widening it makes 0.10000000149."""
    stored = struct.pack("f", value)
    shorter = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return next((number for number in shorter if struct.pack("f", number) == stored), value)
