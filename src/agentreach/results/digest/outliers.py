"""Finds the few rows that differ from the rest, by having a rare value, having a rare field, or lacking a field."""

from collections.abc import Iterator
from typing import NamedTuple

from agentreach.core.codec import Json, as_json
from agentreach.results.digest.columns import Column
from agentreach.results.digest.relevance import Record
from agentreach.text import paths

_MOST_ROWS = 30
_LONGEST_VALUE = 120
_TROUBLE_PRIORITY = 0.7
_TROUBLE = (
    *("error", "exception", "fail", "fatal", "panic", "critical", "traceback", "denied", "refused", "timed out"),
    *("warn", "错误", "失败", "异常"),
)


def mentions_error(text: str) -> bool:
    """Returns whether a text from a result has a word that suggests an error or a warning."""
    # This is several times faster than one pattern with these alternatives.
    return any(map(text.lower().__contains__, _TROUBLE))


class Outlier(NamedTuple):
    """A trait that only a few records have, with those records and the priority of showing them."""

    priority: float
    trait: str
    records: tuple[Record, ...]
    is_trouble: bool = False


def find_outliers(column: Column, matches: dict[Json, float], interest: float, usual: float) -> Iterator[Outlier]:
    """Yields the outliers of one column.

    Args:
        column: The column to examine.
        matches: The column's values that hold a word of the question, and how well.
        interest: How strongly the question points to this field, from 0 to 1.
        usual: The priority of an outlier that the question does not ask about.
    """
    table, present = column.node.table, len(column.values)
    rows, is_named = len(table.values), interest > 0.6
    asked = (0.5 + 0.4 * interest) * (interest > 0.3)
    if present <= (min(15, rows / 2) if is_named else min(5, rows / 10)):
        is_trouble = mentions_error(column.name)
        priority = max(asked, usual * 0.8, _TROUBLE_PRIORITY * is_trouble)
        yield Outlier(priority, column.name, tuple(map(column.record, range(present))), is_trouble)
    elif 0 < rows - present <= min(10, rows / (3 if is_named else 10)) and column.node.step != paths.EVERY:
        lacking = set(range(rows)) - set(column.rows)
        yield Outlier(max(asked, usual) * 0.9, f"no {column.name}", tuple((table, row) for row in sorted(lacking)))
    if column.is_category and 1 < len(column.counts) <= 20:
        yield from _rare_values(column, matches, asked, usual)


def _rare_values(column: Column, matches: dict[Json, float], asked: float, usual: float) -> Iterator[Outlier]:
    (_, commonest), *others = column.counts.most_common()
    rare = {value for value, count in others if count <= max(3, len(column.values) // 100) and count * 3 <= commonest}
    # Where many rows have a value of their own, none stands out.
    stand_out = sum(column.counts[value] for value in rare) <= len(column.values) / 4
    dominance = 0.85 + 0.15 * commonest / len(column.values)
    for rank, (value, count) in enumerate(reversed(others)):
        # One column's long tail must not crowd out the other columns.
        fading = 1 / (1 + max(rank - 1, 0) / 12)
        priority = max(
            asked * (0.9 if count > 5 else 1) * fading,
            usual * (stand_out and value in rare) * fading,
            0.95 * matches.get(value, 0) * (0.9 if count > 10 else 1),
            _TROUBLE_PRIORITY * mentions_error(str(value)),
        )
        if priority and count <= _MOST_ROWS and len(text := as_json(value)) <= _LONGEST_VALUE:
            yield Outlier(priority * dominance, f"{column.name}={text}", tuple(column.holding(value)))
