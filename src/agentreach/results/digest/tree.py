"""Rearranges JSON by column: one node for each place in the data's shape, holding every value found at that place."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple, TypeVar

from agentreach.core.codec import Json
from agentreach.text import paths
from agentreach.text.paths import Step
from agentreach.util.threads import blocks, tally

T = TypeVar("T")

LISTS = (list, tuple)
CONTAINERS = (*LISTS, dict)

_CONTAINERS = set(CONTAINERS)
_NOT_PLAIN = {*CONTAINERS, type(None)}
_DEEPEST = 24
_MOST_NODES = 6000
_MOST_FIELDS = 100
_SHORT_LIST = 20
_NOISY_NAME = re.compile(r"debug|etag|checksum|gravatar|managedfields|node_id|_links|selflink")


class Subset(NamedTuple):
    """Some of a node's values, and their positions among all."""

    positions: Sequence[int]
    values: Sequence[Json]


_NONE = Subset((), ())


class Node:
    """All the values at one place in the data, such as the `sku` of every item of every order.

    Args:
        values: The values at this place.
        parent: The node of the objects or lists that hold the values.
        step: The key or index that leads from the parent to the values, or a slice for a list's items.
        up: For each value, the position of its container among the parent's values.
    """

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
        self.path: tuple[Step, ...] = (*parent.path, step) if parent and step is not None else ()
        self.table: Node = parent.table if parent and step != paths.EVERY else self
        """The node whose values are the records that these values belong to."""
        self._made: Iterator[int] = parent._made if parent else count()
        self.serial = next(self._made)
        self.types = {kind for block in blocks(values) for kind in set(map(type, block))}
        self.plain = self._plain()
        """The values that are neither containers nor empty."""
        self.is_noise: bool = bool(parent and parent.is_noise) or _is_noisy(step) or _are_links(self.plain.values[:3])
        """Whether the values are links or debugging fields, which are long and seldom the answer."""

    @classmethod
    @contextmanager
    def of(cls, value: Json) -> Iterator["Node"]:
        """Builds the tree of a value and yields its root. The tree is unusable once the context ends."""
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
            if node.item:
                pending.append(node.item)
            pending += reversed(node.fields.values())

    @cached_property
    def name(self) -> str:
        """The path from a record of the node's table to this field."""
        return paths.render(step for step in self.path[len(self.table.path) :] if step != paths.EVERY)

    @cached_property
    def counts(self) -> Counter[Json]:
        """How many times each scalar value occurs."""
        return tally(self.plain.values)

    @cached_property
    def is_constant(self) -> bool:
        """Whether the table has more than three records, and every record has the same value here."""
        rows = len(self.table.values)
        return rows > 3 and len(self.types) == 1 and len(self.plain.values) == rows and len(self.counts) == 1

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

    def _plain(self) -> Subset:
        found = self._of_type(self.types - _NOT_PLAIN)
        if str not in self.types or "" not in found.values:
            return found
        filled = [at for at, value in enumerate(found.values) if value != ""]
        return Subset(picked(found.positions, filled), picked(found.values, filled))

    def _grow(self) -> None:
        if len(self.path) >= _DEEPEST or self.types.isdisjoint(_CONTAINERS):
            return
        if self.types == {dict} and len(self.values) > 2 and self._add_uniform_fields():
            return
        objects, lists = self._of_type({dict}), self._of_type(set(LISTS))
        # A node costs far more than a value does, so in a vast and irregular object the later keys count as data.
        is_crowded = self.serial > _MOST_NODES and len(self.values) == 1
        if not lists.values and (is_crowded or _are_maps(objects.values[:200])):
            self._add_items(objects, dict.values, _flattened(objects.values))
            return
        self._add_fields(objects, dict.items)
        if _are_tuples(lists.values):
            self._add_fields(lists, enumerate)
        elif lists.values:
            self._add_items(lists, iter, None)

    def _of_type(self, kinds: set[type]) -> Subset:
        if self.types <= kinds:
            return Subset(range(len(self.values)), self.values)
        if self.types.isdisjoint(kinds):
            return _NONE
        positions = [at for at, value in enumerate(self.values) if type(value) in kinds]
        return Subset(positions, picked(self.values, positions))

    def _add_uniform_fields(self) -> bool:
        """Adds the fields by a faster method if every object has the same keys, and returns whether it did."""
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

    def _add_fields(self, containers: Subset, entries: Callable[[Json], Iterable[tuple[str | int, Json]]]) -> None:
        columns: dict[str | int, tuple[list[int], list[Json]]] = defaultdict(lambda: ([], []))
        for at, container in zip(*containers, strict=True):
            for key, value in entries(container):
                up, values = columns[key]
                up.append(at)
                values.append(value)
        for key, (up, values) in columns.items():
            self._add_field(key, up, values)

    def _add_items(self, containers: Subset, items: Callable[[Json], Iterable[Json]], keys: list[str] | None) -> None:
        up = [at for at, container in zip(*containers, strict=True) for _ in container]
        self.item = item = Node(_flattened(map(items, containers.values)), self, paths.EVERY, up)
        item.keys = keys
        # A short list of plain values, such as tags, is one field of its record.
        if not keys and item.types.isdisjoint(_CONTAINERS) and max(map(len, containers.values)) <= _SHORT_LIST:
            item.table = self.table
        item._grow()


def picked(values: Sequence[T], positions: Sequence[int]) -> Sequence[T]:
    """Returns the values at these positions, where a range stands for all of the values."""
    return values if isinstance(positions, range) else [values[at] for at in positions]


def _flattened(containers: Iterable[Iterable[T]]) -> list[T]:
    return [item for container in containers for item in container]


def _is_noisy(step: Step | None) -> bool:
    # A pattern that ignores case, or has an anchor among its alternatives, is several times slower.
    return isinstance(step, str) and bool(_NOISY_NAME.search(step.lower()) or step.startswith("__") or step == "links")


def _are_links(values: Sequence[Json]) -> bool:
    return bool(values) and all(isinstance(value, str) and value.startswith("http") for value in values)


def _are_maps(objects: Sequence[dict[str, Json]]) -> bool:
    """Returns whether the objects' keys are data, such as ids, and not the names of fields."""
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


def _are_tuples(lists: Sequence[Sequence[Json]]) -> bool:
    """Returns whether each position of the lists has its own meaning, as in coordinates or the rows of a query."""
    if len(lists) < 5 or not 2 <= len(lists[0]) <= _MOST_FIELDS or any(len(each) != len(lists[0]) for each in lists):
        return False
    return all(type(value) not in _CONTAINERS for value in lists[0])
