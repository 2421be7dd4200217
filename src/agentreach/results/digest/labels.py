"""Labels the records in a digest, so that a reader can tell which record a value belongs to."""

import heapq
import re
from itertools import islice

from agentreach.core.codec import as_json
from agentreach.results.digest.relevance import Record, address, ancestors, positions_under
from agentreach.results.digest.tree import Node
from agentreach.text import paths, time_columns

_NAME = re.compile(r"(?:name|title|label|subject|summary|login|名称|名字|姓名|标题)$", re.IGNORECASE)
IDENTIFIER = re.compile(r"(?:^|[_.\s])(?i:id|key|number|code|sku|uuid)$|[a-z]I[dD]$|编号$")
_NUMBER = re.compile(r"-*\d(?:[\d.]|$)")
_LONGEST = 100
_ENDING = 8


class Labels:
    """Chooses the fields by which a person would tell a table's records apart, such as a name and an id."""

    def __init__(self, nodes: list[Node]) -> None:
        self.columns: dict[Node, list[Node]] = {node: [] for node in nodes if node.table is node}
        """Each table's fields that hold plain values."""
        for node in nodes:
            if node.plain.values:
                self.columns[node.table].append(node)
        self._chosen: dict[Node, list[Node]] = {}

    def fields(self, table: Node) -> list[Node]:
        """Returns the fields that identify the records of a table."""
        if table not in self._chosen:
            self._chosen[table] = _choose(table, self.columns[table]) if table.parent else []
        return self._chosen[table]

    def of(self, record: Record) -> str:
        """Returns a record's label, such as `"Ada"/17`.

        If its own fields do not identify the record, the label of the enclosing record comes first.
        """
        table, row = record
        fields = self.fields(table)
        if table.keys:
            return as_json(table.keys[row][:_LONGEST])
        values = [value for field in fields for value in _values(field, row)]
        texts = [as_json(value) for value in values if len(str(value)) <= 2 * _LONGEST]
        is_enough = len(texts) == 2 and len(texts[1]) > 7 and _distinctness(fields[0]) > 0.8
        label = "/".join(texts[:1] if is_enough else texts)
        outer = next(ancestors(record), None)
        if label and outer and outer[0].parent and all(_distinctness(field) < 0.7 for field in fields):
            return f"{self.of(outer)}/{label}"
        return label or (self.of(outer) if outer and outer[0].parent else paths.render(address(record)))


def _choose(table: Node, columns: list[Node]) -> list[Node]:
    """Chooses a name for the reader and an id for the next call, or else any fields that tell the records apart."""
    merits = {node: _merit(node, place) for place, node in enumerate(filter(_is_usable, columns[:300]))}
    ranked = sorted(merits, key=lambda node: -merits[node])
    telling = [node for node in ranked if _distinctness(node) > 0.5 and merits[node] > 1]
    names = [node for node in telling if _NAME.search(node.name[-_ENDING:])]
    ids = [node for node in telling if len(node.path) == len(table.path) + 1 and IDENTIFIER.search(node.name)]
    if table.keys:
        return names[:1]
    chosen = [*names[:1], *ids[:1]] or ranked[:1]
    if len(chosen) == 1 and _distinctness(chosen[0]) < 0.9:
        others = [node for node in ranked if node is not chosen[0] and len(node.counts) > 1][:8]
        chosen += heapq.nlargest(1, others, key=lambda node: merits[node] * _distinctness_beside(chosen[0], node))
    return chosen


def _distinctness_beside(first: Node, second: Node) -> float:
    """Scores how well a second field tells apart some records that the first field does not."""
    common = {value for value, _ in first.counts.most_common(3)}
    alike = (first.rows[at] for at, value in zip(*first.plain, strict=True) if value in common)
    pairs = [(*_values(first, row), *_values(second, row)) for row in islice(alike, 60)]
    # A measurement differs in most records by chance, but names none of them.
    return len(set(map(repr, pairs))) / len(pairs) * (0.7 if _NUMBER.match(str(second.plain.values[0])) else 1)


def _is_usable(node: Node) -> bool:
    values = node.plain.values
    if node is node.table or node.step == paths.EVERY or node.is_noise or len(values) * 3 < len(node.table.values):
        return False
    return node.types <= {str, int, type(None)} and sum(len(str(value)) for value in values[:10]) < 10 * _LONGEST


def _distinctness(node: Node) -> float:
    return len(node.counts) / len(node.plain.values)


def _merit(node: Node, place: int) -> float:
    sample = node.plain.values[0]
    is_word = isinstance(sample, str) and (not _NUMBER.match(sample) or time_columns.is_time(sample))
    # Both patterns are for a name's end, and would be tried from each letter of a long path.
    ending = node.name[-_ENDING:]
    by_name = 1.2 if _NAME.search(ending) else 1 if IDENTIFIER.search(ending) else 0
    variety = _distinctness(node) ** 0.25 if by_name or is_word else 0.5
    depth = len(node.path) - len(node.table.path)
    coverage = len(node.plain.values) / len(node.table.values)
    return (1 + by_name + 0.4 * is_word) * variety * coverage - 0.15 * depth - min(0.02 * place, 0.2)


def _values(field: Node, row: int) -> list[object]:
    """Returns the field's value in one record, as a list that is empty if the record has no such value."""
    positions = [row]
    node = field.table
    for step in field.path[len(node.path) :]:
        assert not isinstance(step, slice)
        node = node.fields[step]
        positions = [inner for outer in positions for inner in positions_under(node, outer)]
    return [node.values[at] for at in positions if node.values[at] is not None]
