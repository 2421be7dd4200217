"""JSON turned on its side: one node for each place in its shape, holding every value found at that place."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count, islice
from typing import TypeVar

from agentreach.core.codec import Json
from agentreach.results import paths
from agentreach.results.paths import Step
from agentreach.results.workers import blocks, tally

T = TypeVar("T")

LISTS = (list, tuple)
CONTAINERS = (*LISTS, dict)

_CONTAINERS = set(CONTAINERS)
_DEEPEST = 24
_MOST_NODES = 6000
_MOST_FIELDS = 100
_SHORT_LIST = 20
_NOISY_NAME = re.compile(r"(?i:debug|etag|checksum|gravatar|managedfields|node_id|_links|selflink)|^__|^_?links$")

Record = tuple["Node", int]
"""One item of a list or map, or the root: a node, and a position among its values."""


class Node:
    def __init__(
        self, values: list[Json], parent: "Node | None" = None, step: Step | None = None, up: Sequence[int] = ()
    ) -> None:
        self.values = values
        self.parent = parent
        self.step = step
        self.up = up
        """For each value, the position of its container among the parent's values."""
        self.keys: list[str] | None = None
        """For the items of a map, each one's key."""
        self.fields: dict[str | int, Node] = {}
        self.item: Node | None = None
        self.way: tuple[Step, ...] = (*parent.way, step) if parent and step is not None else ()
        self.table: Node = parent.table if parent and step != paths.EVERY else self
        """The node whose values are the records that these values belong to."""
        self._made: Iterator[int] = parent._made if parent else count()
        self.serial = next(self._made)
        self.types = {kind for block in blocks(values) for kind in set(map(type, block))}

    @classmethod
    @contextmanager
    def of(cls, value: Json) -> Iterator["Node"]:
        root = cls([value])
        root._grow()
        yield root
        # Nodes refer to each other, and would hold a large result in memory until the next full collection.
        for node in list(root):
            vars(node).clear()

    def __iter__(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed([*node.fields.values(), *([node.item] if node.item else [])])

    @cached_property
    def name(self) -> str:
        """The path from its record."""
        return paths.render(step for step in self.way[len(self.table.way) :] if step != paths.EVERY)

    @cached_property
    def plain(self) -> tuple[Sequence[int], list[Json]]:
        """The values that are neither containers nor empty, and their positions."""
        if self.types <= {int, float, bool} or (self.types == {str} and "" not in self.values):
            return range(len(self.values)), self.values
        if self.types <= _CONTAINERS:
            return (), []
        skipped = {*_CONTAINERS, type(None)}
        positions = [at for at, value in enumerate(self.values) if type(value) not in skipped and value != ""]
        return positions, [self.values[at] for at in positions]

    @cached_property
    def counts(self) -> Counter[Json]:
        return tally(self.plain[1])

    @cached_property
    def is_constant(self) -> bool:
        rows = len(self.table.values)
        return rows > 3 and len(self.types) == 1 and len(self.plain[1]) == rows and len(self.counts) == 1

    @cached_property
    def is_noise(self) -> bool:
        """Links, link templates and debugging fields: long, and seldom the answer."""
        sample = self.plain[1][:3]
        is_link = bool(sample) and all(isinstance(value, str) and value.startswith("http") for value in sample)
        return is_link or bool(_NOISY_NAME.search(str(self.step))) or bool(self.parent and self.parent.is_noise)

    @property
    def is_nested(self) -> bool:
        """Whether this is a table inside another's records."""
        return bool(self.parent and self.parent.table.parent)

    @cached_property
    def rows(self) -> Sequence[int]:
        """For each value, which of the table's records it belongs to."""
        if self is self.table or not self.parent:
            return range(len(self.values))
        return self.up if isinstance(self.parent.rows, range) else picked(self.parent.rows, self.up)

    def _grow(self) -> None:
        if len(self.way) >= _DEEPEST or self.types.isdisjoint(_CONTAINERS):
            return
        if self.types == {dict} and len(self.values) > 2 and self._add_uniform_fields():
            return
        objects = [(at, value) for at, value in enumerate(self.values) if type(value) is dict]
        lists = [(at, value) for at, value in enumerate(self.values) if type(value) in LISTS]
        # A node costs far more than a value does, so in a vast and irregular object the later keys count as data.
        is_crowded = self.serial > _MOST_NODES and len(self.values) == 1
        if not lists and (is_crowded or _are_maps([value for _, value in objects[:200]])):
            self._add_items([(at, value.values()) for at, value in objects], [key for _, map in objects for key in map])
            return
        self._add_fields((at, value.items()) for at, value in objects)
        if _are_tuples([value for _, value in lists]):
            self._add_fields((at, enumerate(value)) for at, value in lists)
        elif lists:
            self._add_items(lists, None)

    def _add_uniform_fields(self) -> bool:
        """The usual case, several times faster: every object has the same keys."""
        keys, size = self.values[0].keys(), len(self.values[0])
        if any(set(map(len, block)) != {size} for block in blocks(self.values)):
            return False
        try:
            columns = {key: [value[key] for value in self.values] for key in keys}
        except KeyError:
            return False
        for key, values in columns.items():
            self._add_field(key, range(len(values)), values)
        return True

    def _add_field(self, key: str | int, up: Sequence[int], values: list[Json]) -> None:
        self.fields[key] = child = Node(values, self, key, up)
        child._grow()

    def _add_fields(self, containers: Iterator[tuple[int, Json]]) -> None:
        columns: dict[str | int, tuple[list[int], list[Json]]] = {}
        for at, entries in containers:
            for key, value in entries:
                if (column := columns.get(key)) is None:
                    column = columns[key] = [], []
                column[0].append(at)
                column[1].append(value)
        for key, (up, values) in columns.items():
            self._add_field(key, up, values)

    def _add_items(self, containers: list[tuple[int, Json]], keys: list[str] | None) -> None:
        up = [at for at, items in containers for _ in items]
        self.item = item = Node([each for _, items in containers for each in items], self, paths.EVERY, up)
        item.keys = keys
        # A short list of plain values, such as tags, is one field of its record.
        if not keys and item.types.isdisjoint(_CONTAINERS) and all(len(each) <= _SHORT_LIST for _, each in containers):
            item.table = self.table
        item._grow()


def picked(values: Sequence[T], positions: Sequence[int]) -> Sequence[T]:
    """The values at these positions, where a range stands for all of them."""
    return values if isinstance(positions, range) else [values[at] for at in positions]


def _are_maps(objects: list[dict[str, Json]]) -> bool:
    """Whether the keys are data, such as ids, and not the names of fields."""
    keys = [key for each in objects for key in islice(each, 2 * _MOST_FIELDS)]
    distinct = len(set(keys))
    if distinct < 3 or len(keys) > 2 * distinct:
        return False
    values = [value for each in objects[:3] for value in islice(each.values(), _MOST_FIELDS)]
    if distinct > _MOST_FIELDS or not (values and all(type(value) is dict and value for value in values)):
        return distinct > _MOST_FIELDS
    first = values[0].keys()
    alike = [len(value.keys() & first) >= 0.7 * max(len(value), len(first)) for value in values]
    return sum(alike) >= 0.8 * len(alike)


def _are_tuples(lists: list[Sequence[Json]]) -> bool:
    """Whether each position has its own meaning, as in coordinates or the rows of a query."""
    if len(lists) < 5 or not 2 <= len(lists[0]) <= _MOST_FIELDS or any(len(each) != len(lists[0]) for each in lists):
        return False
    return all(type(value) not in _CONTAINERS for value in lists[0])


def lineage(record: Record) -> Iterator[Record]:
    """The records that enclose this one, innermost first."""
    table, row = record
    while container := table.parent:
        table, row = container.table, container.rows[table.up[row]]
        yield table, row


def address(record: Record) -> list[Step]:
    node, position = record
    steps: list[Step] = []
    while node.parent and node.step is not None:
        container = node.up[position]
        if node.step != paths.EVERY:
            steps.append(node.step)
        else:
            steps.append(node.keys[position] if node.keys else position - bisect_left(node.up, container))
        node, position = node.parent, container
    return steps[::-1]


def positions_under(node: Node, container: int) -> range:
    """Where a node holds the values that belong to one of its parent's."""
    return range(bisect_left(node.up, container), bisect_right(node.up, container))
