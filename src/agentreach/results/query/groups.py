"""Groups rows and computes their aggregates, in exact decimal arithmetic."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.results.query.cells import Cells, folded, invalid, is_blank
from agentreach.results.query.filters import named
from agentreach.results.query.records import Records
from agentreach.text import numbers, time_columns
from agentreach.text.reading import Unreadable

_AGGREGATE = re.compile(r"(\w+)\s*(?:\(\s*(distinct\s+)?(.*?)\s*\))?", re.IGNORECASE)
_ALIAS = re.compile(r"""(.*\S) +as +(?:(\w+)|[`"']([^`"']+)[`"'])""", re.IGNORECASE)
_FUNCTIONS = ("count", "sum", "avg", "min", "max")


def _aliased(text: str) -> tuple[str, str | None]:
    """Splits `x as name` into its two parts."""
    text = re.sub(r"\s{9,}", " ", text)
    found = _ALIAS.fullmatch(text)
    return (found[1], found[2] or found[3]) if found else (text, None)


def _identities(cells: Cells) -> list[Hashable]:
    """Returns a key for each cell, which is equal for cells that mean the same, such as one moment in two zones."""
    moments: dict[str, Json] = {}
    if cells.kind == "time":
        # Dates that cannot be put in order can still be told apart as they are written.
        with suppress(Unreadable):
            moments = time_columns.read_times(cells.texts, cells.records.date_order).moments

    elif cells.kind == "text":
        _warn_of_spellings(cells)

    def identity(value: Json) -> Json:
        # In Python, True equals 1 and containers cannot be keys.
        return codec.encode(value) if isinstance(value, bool | dict | list) else moments.get(value, value)

    return cells.records.each(identity, cells.values)


def _warn_of_spellings(cells: Cells) -> None:
    first_spelling: dict[str, str] = {}
    for text in cells.texts:
        if len(text) <= 100 and (other := first_spelling.setdefault(folded(text), text)) != text:
            one, two = sorted([other, text])
            warning = f"{cells.shown} has spellings such as '{one}' and '{two}', which count as different values."
            cells.records.warnings.append(f"{warning} Use lower(trim(…)) to ignore case and spaces.")
            return


class Aggregate(NamedTuple):
    """One aggregate of a query, such as `sum(total)`, with the name of its column in the answer."""

    name: str
    function: str
    field: str | None
    distinct: bool

    @classmethod
    def parse(cls, text: str) -> "Aggregate":
        """Parses a text such as `count(distinct id) as users`, or raises `invalid_params`."""
        call, alias = _aliased(text)
        if found := _AGGREGATE.fullmatch(call):
            function, field = found[1].lower().replace("mean", "avg"), None if found[3] == "*" else found[3] or None
            if function == "count" or (field and function in _FUNCTIONS):
                bare = re.sub(r'^[`"]([^`"]*)[`"]$', r"\1", field or "")
                name = f"{function}({'distinct ' if found[2] else ''}{bare})" if field else "count"
                return cls(alias or name, function, field, bool(found[2]))
        raise invalid(
            f"'{text[:100]}' is not an aggregate. Use count, count(distinct f), sum(f), avg(f), min(f) or max(f)."
        )

    def over(self, records: Records) -> Callable[[list[int]], Json]:
        """Returns a function that gives the aggregate of some of the rows. A list counts as its items."""
        if not self.field or (self.function == "count" and self.field == "1" and not records.has_key("1")):
            return len
        cells, owners = named(records, self.field).flattened()
        items = defaultdict(list)
        for place, row in enumerate(owners or ()):
            items[row].append(place)
        keys = self._keys(cells)
        currencies = _currencies(records) if self.function != "count" and cells.kind == "number" else []

        def aggregate(rows: list[int]) -> Json:
            places = rows if owners is None else [place for row in rows for place in items[row]]
            places = [place for place in places if keys[place] is not None]
            if self.distinct:
                places = list({keys[place]: place for place in places}.values())
            if self.function == "count":
                return len(places)
            if cells.texts and (cells.kind == "number" or self.function in ("sum", "avg")):
                cells.require_one_unit({cells.values[place] for place in places})
            if currencies and len({currencies[row] for row in rows} - {None}) > 1:
                records.warnings.append(f"{self.name[:100]} covers rows in several currencies. Group by the currency.")
            if self.function in ("min", "max"):
                best = (min if self.function == "min" else max)(places, key=keys.__getitem__, default=None)
                return None if best is None else cells.values[best]
            total = numbers.total([keys[place] for place in places])
            return total if self.function == "sum" else numbers.mean(total, len(places)) if places else None

        return aggregate

    def _keys(self, cells: Cells) -> list[Json]:
        """Returns the values to count, add or rank. A missing value is None."""
        if self.function in ("sum", "avg"):
            return cells.numbers(strict=True, any_unit=True)
        if self.function != "count":
            return cells.keys(any_unit=True)
        is_null = cells.null_test()
        pairs = zip(cells.values, _identities(cells) if self.distinct else cells.values, strict=True)
        return [None if is_blank(value) or is_null(value) else identity for value, identity in pairs]


def _currencies(records: Records) -> list[Json]:
    """Returns each row's currency, or an empty list if the rows have no currency field."""
    first = records.rows[0] if records.rows else None
    field = next(filter(numbers.CURRENCY_FIELD.fullmatch, first), None) if isinstance(first, dict) else None
    return [each.upper() if each and isinstance(each, str) else None for each in records.column(field)] if field else []


def grouped(records: Records, fields: list[str], aggregates: list[Aggregate]) -> list[JsonObject]:
    """Returns one row for each combination of the fields' values, the largest group first.

    With no fields, all the rows form one group.
    """
    parts = [(field, None) if records.has_key(field) else _aliased(field) for field in fields]
    keys = [(alias or records.unquoted(field), named(records, field)) for field, alias in parts]
    aggregates = list(dict.fromkeys(aggregates))
    for name, count in Counter([name for name, _ in keys] + [each.name for each in aggregates]).items():
        if count > 1:
            raise invalid(f"Two columns of the answer would be named '{name[:100]}'. Rename one, as in: count as n.")
    members: dict[Hashable, list[int]] = defaultdict(list) if fields else {(): list(range(len(records.rows)))}
    for row, key in enumerate(zip(*(_identities(cells) for _, cells in keys), strict=True)):
        members[key].append(row)
    groups = sorted(members.values(), key=len, reverse=True)
    rows = [{name: cells.values[group[0]] for name, cells in keys} for group in groups]
    for aggregate in aggregates:
        summarize = aggregate.over(records)
        for summary, group in zip(rows, groups, strict=True):
            records.limits.spend(1)
            summary[aggregate.name] = summarize(group)
    return rows
