"""Reads the fields of the rows that a query works on, within limits on the query's time and size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.limits import RESULT_BYTES
from agentreach.core.model import suggest
from agentreach.core.request_budget import checkpoint, seconds_left
from agentreach.text import paths
from agentreach.util.threads import blocks

_MOST_CELLS = 20_000_000


@dataclass
class Limits:
    """The cells and bytes that a query may still use. Its time comes from the request's budget."""

    cells: int = _MOST_CELLS
    size: int = 2 * RESULT_BYTES
    """The bytes left to read. Fields can overlap, so a query could otherwise multiply a result's size."""

    def overdue(self) -> bool:
        """Returns whether the request's time is up."""
        return seconds_left() <= 0

    def spend(self, cells: int, size: int = 0) -> None:
        """Deducts cells and bytes, and raises `timeout` or `too_large` once a limit is passed."""
        self.cells -= cells
        self.size -= size
        checkpoint()
        if self.cells < 0 or self.size < 0:
            raise CallError("too_large", "The query reads too many values. Name fewer fields, or filter first.")


@dataclass(frozen=True)
class Records:
    """The rows that a query is working on, with its limits and the warnings that it has collected."""

    rows: list[Json]
    limits: Limits
    all_rows: list[Json]
    """The rows before any were filtered out. A field is unknown only if none of these has it."""
    warnings: list[str]
    date_order: str | None = None
    decimal_mark: str | None = None

    def only(self, rows: list[Json]) -> "Records":
        """Returns the same records with other rows, such as those that passed a filter."""
        return replace(self, rows=rows)

    def knows(self, field: str) -> bool:
        """Returns whether any row has this field or path. With no rows, every field counts as known."""
        self.limits.spend(0)
        if not self.all_rows or self.has_key(field):
            return True
        if field == "value" and not isinstance(self.all_rows[0], dict):
            return True
        steps = paths.parse(field)
        return any(paths.reaches(row, steps) for row in self.all_rows) and not self._misses_every_item(steps)

    def _misses_every_item(self, steps: list[paths.Step]) -> bool:
        """Returns whether a path leads into lists that have items, but no item has the rest of the path."""
        if any(paths.reaches(row, steps) and paths.pluck(row, steps) != [] for row in self.all_rows):
            return False
        parents = [paths.pluck(row, steps[:-1]) for row in self.all_rows]
        items = [item for parent in parents for item in (parent if isinstance(parent, list) else [parent]) if item]
        if not items:
            return len(steps) > 1 and self._misses_every_item(steps[:-1])
        return isinstance(steps[-1], str) and not any(paths.reaches(item, steps[-1:]) for item in items)

    def column(self, field: str) -> list[Json]:
        """Returns each row's value for a field, or None. In a list of scalars, the field is called `value`."""
        values = self._values(field)
        for block in blocks(values):
            self.limits.spend(len(block), len(codec.encode(block)))
        return values

    def each(self, function: Callable[..., Json], *columns: list[Json]) -> list[Json]:
        """Applies a function to the columns row by row, within the time limit."""
        results: list[Json] = []
        for parts in zip(*map(blocks, columns), strict=True):
            self.limits.spend(0)
            results += map(function, *parts)
        return results

    def has_key(self, name: str) -> bool:
        """Returns whether a row has exactly this key, in which case it is not read as a path or an expression."""
        return any(isinstance(row, dict) and name in row for row in self.all_rows)

    def unquoted(self, name: str) -> str:
        """Removes the backticks or double quotes around a field's name, unless they are part of a real key."""
        is_quoted = len(name) > 2 and name[0] == name[-1] and name[0] in '`"' and name[0] not in name[1:-1]
        return name[1:-1] if is_quoted and not self.has_key(name) else name

    def _values(self, field: str) -> list[Json]:
        if not self.knows(field):
            names = {name for row in islice(self.all_rows, 20) for name in _names(row, ())}
            near = [name for name in sorted(names) if name.endswith(f".{field}")]
            advice = f"Did you mean '{near[0]}'?" if near else suggest(field, names or ["value"])
            raise CallError("invalid_params", f"No row has a field '{field[:100]}'. {advice}")
        if self.has_key(field):
            return [row.get(field) if isinstance(row, dict) else None for row in self.rows]
        if field == "value" or not self.rows:
            return [None if isinstance(row, dict) else row for row in self.rows]
        steps = paths.parse(field)
        return [paths.pluck(row, steps) for row in self.rows]


def _names(value: Json, path: tuple[str, ...]) -> list[str]:
    if isinstance(value, dict) and len(path) < 3:
        return [name for key, child in islice(value.items(), 100) for name in _names(child, (*path, key))]
    return [paths.render(path)] if path else []
