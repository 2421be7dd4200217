"""Rows under a query: their fields, and the limits on the work."""

import time
from dataclasses import dataclass
from itertools import islice

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.limits import RESULT_BYTES
from agentreach.core.model import suggest
from agentreach.results import numbers, paths
from agentreach.results.query.amounts import amounts
from agentreach.results.workers import blocks

_MOST_CELLS = 20_000_000
_SAMPLE = 1000


@dataclass
class Limits:
    deadline: float
    """On `time.monotonic`: this bounds real work, whatever Reach's clock says."""
    cells: int = _MOST_CELLS
    size: int = 2 * RESULT_BYTES
    """Fields can overlap, so a query could otherwise multiply a result."""

    def overdue(self) -> bool:
        return time.monotonic() > self.deadline

    def spend(self, cells: int, size: int = 0) -> None:
        self.cells -= cells
        self.size -= size
        if self.overdue():
            raise CallError("timeout", "The query ran too long. Simplify it, or narrow it with `path` or `search`.")
        if self.cells < 0 or self.size < 0:
            raise CallError("too_large", "The query reads too many values. Name fewer fields, or filter first.")


@dataclass(frozen=True)
class Records:
    rows: list[Json]
    limits: Limits
    universe: list[Json]
    """The rows before any were filtered out. A field is unknown only if none of these has it."""
    warnings: list[str]

    def only(self, rows: list[Json]) -> "Records":
        return Records(rows, self.limits, self.universe, self.warnings)

    def knows(self, field: str) -> bool:
        self.limits.spend(0)
        if not self.universe or any(isinstance(row, dict) and field in row for row in self.universe):
            return True
        if field == "value" and not isinstance(self.universe[0], dict):
            return True
        steps = paths.parse(field)
        return any(paths.reaches(row, steps) for row in self.universe)

    def column(self, field: str) -> list[Json]:
        """Each row's value, or None. In a list of plain values, each is called `value`."""
        values = self._values(field)
        for block in blocks(values):
            self.limits.spend(len(block), len(codec.encode(block)))
        return values

    def quantities(self, field: str, *, expected: bool = False, strict: bool = False) -> list[Json]:
        """As `column`, but read as numbers if most values are, or if that is `expected`.

        Any other value is then left out with a warning, or with `strict` stays for the caller to refuse.
        """
        values = self.column(field)
        texts = {value for value in values if isinstance(value, str)}
        if numbers.are_numerals(texts) or not (texts := texts - numbers.NO_NUMBER):
            return values
        if not expected and not _mostly_numbers(values):
            return values
        # Whether 1,200 has a fraction can depend on rows that were filtered out.
        everywhere = values if self.rows is self.universe else self.only(self.universe).column(field)
        read, mark = amounts({value for value in everywhere if isinstance(value, str)})
        self.limits.spend(0)
        if mark:
            self.warnings.append(f"The numbers in '{field[:100]}' were read with '{mark}' as their decimal mark.")
        strays = texts - read.keys()
        if strays and not strict:
            count = sum(isinstance(value, str) and value in strays for value in values)
            self.warnings.append(f"'{field[:100]}' is not a number in {count:,} of the rows, and counts as null there.")
        kept = {text: text for text in strays} | read if strict else read
        return [kept.get(value) if isinstance(value, str) else value for value in values]

    def _values(self, field: str) -> list[Json]:
        if not self.knows(field):
            names = {name for row in islice(self.universe, 20) for name in _names(row, ())}
            near = [name for name in sorted(names) if name.endswith(f".{field}")]
            advice = f"Did you mean '{near[0]}'?" if near else suggest(field, names or ["value"])
            raise CallError("invalid_params", f"No row has a field '{field[:100]}'. {advice}")
        if any(isinstance(row, dict) and field in row for row in self.rows):
            return [row.get(field) if isinstance(row, dict) else None for row in self.rows]
        if field == "value":
            return [None if isinstance(row, dict) else row for row in self.rows]
        steps = paths.parse(field)
        return [paths.pluck(row, steps) for row in self.rows]


def _mostly_numbers(values: list[Json]) -> bool:
    present = [value for value in values if not (value is None or (type(value) is str and value in numbers.NO_NUMBER))]
    sample = present[:: len(present) // _SAMPLE + 1]
    read, _ = amounts({value for value in sample if isinstance(value, str)})
    count = sum(value in read if isinstance(value, str) else type(value) in numbers.NUMBER_TYPES for value in sample)
    return 2 * count > len(sample)


def _names(value: Json, way: tuple[str, ...]) -> list[str]:
    if isinstance(value, dict) and len(way) < 3:
        return [name for key, child in islice(value.items(), 100) for name in _names(child, (*way, key))]
    return [paths.render(way)] if way else []
