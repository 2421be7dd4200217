"""Reads one field across the records of a table, for counts, statistics and extremes."""

import heapq
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from agentreach.core.codec import Json
from agentreach.results.digest.relevance import Record
from agentreach.results.digest.tree import LISTS, Node, picked
from agentreach.text import numbers, time_columns
from agentreach.text.reading import Unreadable
from agentreach.util.threads import tally

_QUANTITY = re.compile(r"(?!0\d|\+|\d{19}|\d+(?:[. ]\d{3}){3}$)\D{0,4}\d")
"""How a quantity starts, unlike a code, a phone number or an IP address."""


@dataclass(eq=False)
class Column:
    """The non-empty values of one field, with the record that each value belongs to."""

    node: Node
    name: str
    rows: Sequence[int]
    """For each value, the record that it belongs to."""
    values: Sequence[Json]

    @classmethod
    def of(cls, node: Node) -> "Column":
        """Returns a field's column, without the marks such as "N/A" that stand for a missing value."""
        positions, values = node.plain
        column = cls(node, node.name or "value", picked(node.rows, positions), values)
        column.counts = node.counts
        marks = numbers.missing_marks(node.counts)
        if 0 < len(marks) < len(node.counts):
            return column._only([at for at, value in enumerate(column.values) if value not in marks])
        return column

    @classmethod
    def of_lengths(cls, node: Node) -> "Column":
        """Returns a column of the lengths of a field's lists."""
        positions = [at for at, value in enumerate(node.values) if isinstance(value, LISTS)]
        lengths = [len(node.values[at]) for at in positions]
        return cls(node, f"items in {node.name or 'each'}", picked(node.rows, positions), lengths)

    def within(self, rows: set[int]) -> "Column":
        """Returns the part of the column that belongs to these records."""
        return self._only([at for at, row in enumerate(self.rows) if row in rows])

    def _only(self, kept: list[int]) -> "Column":
        return Column(self.node, self.name, picked(self.rows, kept), picked(self.values, kept))

    def record(self, at: int) -> Record:
        """Returns the record that the value at this position belongs to."""
        return self.node.table, self.rows[at]

    def holding(self, value: Json) -> list[Record]:
        """Returns the records that have this value."""
        found, at = [], -1
        for _ in range(self.counts[value]):
            found.append(self.record(at := self.values.index(value, at + 1)))
        return found

    @cached_property
    def counts(self) -> Counter[Json]:
        """How many times each value occurs."""
        return tally(self.values)

    @cached_property
    def is_category(self) -> bool:
        """Whether values repeat enough for their counts to be worth showing."""
        distinct, size = len(self.counts), len(self.values)
        return distinct <= min(12, size / 3) if self.quantities or self.moments else distinct <= size * 0.8

    @property
    def is_ordered(self) -> bool:
        """Whether the highest and lowest values mean something, which they do not for a flag."""
        return bool(self.quantities or self.moments) and len(self.counts) > (2 if self.is_category else 1)

    @cached_property
    def quantities(self) -> Sequence[Json]:
        """The values as numbers, or an empty list unless every value is a number."""
        kinds = set(map(type, self.counts))
        if kinds <= numbers.NUMBER_TYPES:
            return self.values if float not in kinds or all(value - value == 0 for value in self.counts) else []
        if kinds != {str} or not all(map(_QUANTITY.match, self.counts)):
            return []
        with suppress(Unreadable):
            neighbours = (value for node in self.node.table.fields.values() for value in node.plain.values[:20])
            read, _ = numbers.amounts(self.counts, neighbours=neighbours)
            if len(read) == len(self.counts) and numbers.share_a_unit(read.values()):
                parsed = {text: numbers.plain(amount.value) for text, amount in read.items()}
                return [parsed[text] for text in self.values]
        return []

    @cached_property
    def moments(self) -> list[datetime]:
        """The values as points in time, or an empty list unless every value is an unambiguous time."""
        if set(map(type, self.counts)) == {str} and time_columns.is_time(self.values[0]):
            with suppress(Unreadable):
                read = time_columns.read_times(self.counts)
                if len(read.moments) == len(self.counts):
                    return [read.moments[text] for text in self.values]
        return []

    def extremes(self, count: int, *, highest: bool) -> list[int]:
        """Returns the positions of the `count` highest or lowest values, the most extreme first."""
        keys = self.quantities or self.moments
        return (heapq.nlargest if highest else heapq.nsmallest)(count, range(len(keys)), key=keys.__getitem__)

    def ties(self, at: int) -> int:
        """Returns how many values equal the number or time at this position, including that one."""
        keys = self.quantities or self.moments
        return keys.count(keys[at])
