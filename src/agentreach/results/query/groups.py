"""Groups and aggregates, worked out on the values themselves: SQLite would round sums and long numbers."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject, as_text
from agentreach.core.errors import CallError
from agentreach.results import numbers
from agentreach.results.query.records import Records

_AGGREGATE = re.compile(r"(\w+)\s*(?:\(\s*(distinct\s+)?[`\"]?(.*?)[`\"]?\s*\))?(?:\s+as\s+(\w+))?", re.IGNORECASE)


def _identity(value: Json) -> Hashable:
    """In Python, True equals 1 and containers cannot be keys."""
    return codec.encode(value) if isinstance(value, bool | dict | list) else value


def _numeric(values: list[Json]) -> list[Json]:
    for value in values:
        if not isinstance(value, bool) and numbers.number(value) is None:
            raise CallError("invalid_params", "A value to add up is not a number. Filter such rows out first.")
    return [int(value) if isinstance(value, bool) else value for value in values]


def _rank(values: list[Json]) -> Callable[[Json], Json]:
    return as_text if any(numbers.number(value) is None for value in values) else numbers.number


_FUNCTIONS: dict[str, Callable[[list[Json]], Json]] = {
    "count": len,
    "sum": lambda values: numbers.total(_numeric(values)),
    "avg": lambda values: numbers.mean(numbers.total(_numeric(values)), len(values)) if values else None,
    "min": lambda values: min(values, key=_rank(values), default=None),
    "max": lambda values: max(values, key=_rank(values), default=None),
}


class Aggregate(NamedTuple):
    name: str
    function: str
    field: str | None
    distinct: bool

    @classmethod
    def parse(cls, text: str) -> "Aggregate":
        found = _AGGREGATE.fullmatch(re.sub(r"\s{9,}", " ", text))
        if found:
            function, field = found[1].lower().replace("mean", "avg"), None if found[3] == "*" else found[3] or None
            if function == "count" or (field and function in _FUNCTIONS):
                name = f"{function}({'distinct ' if found[2] else ''}{field})" if field else "count"
                return cls(found[4] or name, function, field, bool(found[2]))
        raise CallError(
            "invalid_params",
            f"'{text[:100]}' is not an aggregate. Use count, count(distinct f), sum(f), avg(f), min(f) or max(f).",
        )

    def values(self, records: Records) -> list[Json]:
        if not self.field:
            return [1] * len(records.rows)
        if self.function == "count":
            return records.column(self.field)
        adds = self.function in ("sum", "avg")
        return records.quantities(self.field, expected=adds, strict=adds)

    def over(self, values: list[Json]) -> Json:
        present = [value for value in values if value is not None and value != ""]
        if self.function != "count" and (marks := numbers.missing_marks(present)):
            present = [value for value in present if value not in marks]
        if self.distinct:
            present = list({_identity(value): value for value in present}.values())
        return _FUNCTIONS[self.function](present)


def grouped(records: Records, fields: list[str], aggregates: list[Aggregate]) -> list[JsonObject]:
    """One row for each combination of the fields' values, the largest group first. With no fields, one row."""
    keys = {field: records.column(field) for field in fields}
    members: dict[Hashable, list[int]] = defaultdict(list) if fields else {(): list(range(len(records.rows)))}
    for row, key in enumerate(zip(*(map(_identity, values) for values in keys.values()), strict=True)):
        members[key].append(row)
    groups = sorted(members.values(), key=len, reverse=True)
    rows = [{field: values[group[0]] for field, values in keys.items()} for group in groups]
    for aggregate in aggregates:
        values = aggregate.values(records)
        written = records.column(aggregate.field) if aggregate.field and aggregate.function in ("min", "max") else None
        for summary, group in zip(rows, groups, strict=True):
            records.limits.spend(1)
            found = aggregate.over([values[row] for row in group])
            if written and found is not None:
                found = next(written[row] for row in group if values[row] is found)
            summary[aggregate.name] = found
    return rows
