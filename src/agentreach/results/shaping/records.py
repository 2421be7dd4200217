"""Where a record stands in the result."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from agentreach.results import paths
from agentreach.results.paths import Step
from agentreach.results.shaping.tree import Node

Record = tuple[Node, int]
"""One item of a list or map, or the root: a node, and a position among its values."""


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
