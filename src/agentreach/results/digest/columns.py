"""One field over many records, and its exact statistics."""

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
    node: Node
    name: str
    rows: Sequence[int]
    """For each value, the record that it belongs to."""
    values: Sequence[Json]

    @classmethod
    def of(cls, node: Node) -> "Column":
        positions, values = node.plain
        column = cls(node, node.name or "value", picked(node.rows, positions), values)
        column.counts = node.counts
        marks = numbers.missing_marks(node.counts)
        if 0 < len(marks) < len(node.counts):
            return column._only([at for at, value in enumerate(column.values) if value not in marks])
        return column

    @classmethod
    def of_lengths(cls, node: Node) -> "Column":
        positions = [at for at, value in enumerate(node.values) if isinstance(value, LISTS)]
        lengths = [len(node.values[at]) for at in positions]
        return cls(node, f"items in {node.name or 'each'}", picked(node.rows, positions), lengths)

    def within(self, rows: set[int]) -> "Column":
        return self._only([at for at, row in enumerate(self.rows) if row in rows])

    def _only(self, kept: list[int]) -> "Column":
        return Column(self.node, self.name, picked(self.rows, kept), picked(self.values, kept))

    def record(self, at: int) -> Record:
        return self.node.table, self.rows[at]

    def holding(self, value: Json) -> list[Record]:
        found, at = [], -1
        for _ in range(self.counts[value]):
            found.append(self.record(at := self.values.index(value, at + 1)))
        return found

    @cached_property
    def counts(self) -> Counter[Json]:
        return tally(self.values)

    @cached_property
    def is_category(self) -> bool:
        distinct, size = len(self.counts), len(self.values)
        return distinct <= min(12, size / 3) if self.quantities or self.moments else distinct <= size * 0.8

    @property
    def is_ordered(self) -> bool:
        """Whether highest and lowest mean something. For a flag they do not."""
        return bool(self.quantities or self.moments) and len(self.counts) > (2 if self.is_category else 1)

    @cached_property
    def quantities(self) -> Sequence[Json]:
        """The values as numbers. Empty unless they all are."""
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
        """The values as points in time. Empty unless they all are, with no doubt about their order."""
        if set(map(type, self.counts)) == {str} and time_columns.is_time(self.values[0]):
            with suppress(Unreadable):
                read = time_columns.read_times(self.counts)
                if len(read.moments) == len(self.counts):
                    return [read.moments[text] for text in self.values]
        return []

    def extremes(self, count: int, *, highest: bool) -> list[int]:
        keys = self.quantities or self.moments
        return (heapq.nlargest if highest else heapq.nsmallest)(count, range(len(keys)), key=keys.__getitem__)
