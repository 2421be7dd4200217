"""Shows single records in a digest, each as a line with its path and its most relevant fields."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from itertools import count

from agentreach.core.codec import Json, as_json
from agentreach.results.digest.labels import Labels
from agentreach.results.digest.layout import Layout, Line
from agentreach.results.digest.relevance import Record, Relevance, address, ancestors, positions_under
from agentreach.results.digest.tree import CONTAINERS, LISTS, Node
from agentreach.text import paths
from agentreach.text.plurals import counted

_LONG_VALUE = 320
_PLAIN_CELLS = 120
_NESTED_RECORDS, _NESTED_IN_ALL = 24, 60

Cell = tuple[Node, int]


@dataclass(slots=True)
class _Field:
    """The facts about a field that are the same in every record, which are worked out once."""

    key: str
    group: str
    is_label: bool
    named: float
    matches: dict[Json, float]
    table: Node | None
    """The node of the field's items, if those items are records of their own."""


class RecordLines:
    """Offers records to a layout, one line for each record, with a priority for each field."""

    def __init__(self, layout: Layout, relevance: Relevance, labels: Labels, tokens: int) -> None:
        self._layout = layout
        self._relevance = relevance
        self._labels = labels
        self._longest = max(_LONG_VALUE, tokens // 2)
        self._turns = count()
        self._turn = self._nested_left = 0
        self._fields: dict[Node, _Field] = {}
        self._lines: dict[Record, Line] = {}
        self._ranks: dict[Record, int] = {}
        self._shown: dict[tuple[Record, bool], float] = {}
        self._wanted = _with_ancestors([*relevance.named, *relevance.values])
        """The nodes at or above a field that the question names or matches, or that labels a record."""
        self._met: set[Node] = set()

    def show(self, record: Record, priority: float, *, brief: bool = False) -> None:
        """Offers a record and the records that enclose it.

        With `brief`, only labels and requested fields are offered.
        """
        self._layout.defer(priority, partial(self._show, record, priority, brief, next(self._turns)))

    def _show(self, record: Record, priority: float, brief: bool, turn: int) -> None:
        inner, self._turn, self._nested_left = record[0], turn, _NESTED_IN_ALL
        self._offer(record, priority, brief)
        for outer in list(ancestors(record))[:-1]:
            self._offer(outer, priority, True, besides=inner)
            inner = outer[0]

    def _offer(self, record: Record, priority: float, brief: bool, besides: Node | None = None) -> None:
        if priority < 0.1 or self._shown.get((record, brief), 0) >= priority:
            return
        self._shown[record, brief] = priority
        if record[0] not in self._met:
            self._met.add(record[0])
            self._wanted |= _with_ancestors(self._labels.fields(record[0]), below=record[0])
        cells: list[Cell] = []
        self._gather(cells, *record, 0 if brief else _PLAIN_CELLS)
        line, plain, named = self._line(record), 0, self._relevance.named
        # A field competes with the others of its record, not with better-named ones elsewhere.
        best = max([0.5, *(named.get(node, 0) for node, _ in cells)]) if named else 0.5
        for node, position in cells:
            value, field = node.values[position], self._fields.get(node) or self._field(node)
            importance = _importance(node, field, value, best, 0 if brief else 0.7 / (1 + plain / 40))
            plain += value is not None and not node.is_noise
            if field.table and value and isinstance(value, CONTAINERS):
                if field.table is not besides:
                    self._nested(field.table, position, priority, brief)
                text = f"<{counted(len(value), 'item')}>" if node.name else ""
            else:
                text = self._text(node, value) if importance else ""
            if text and importance:
                self._layout.offer(priority * importance, line, field.key + text, node, field.group)

    def _nested(self, table: Node, container: int, priority: float, brief: bool) -> None:
        # The root's lists are tables, which get their own treatment.
        if not table.is_nested:
            return
        asked = max((self._relevance.named.get(node, 0) for node in self._labels.columns[table]), default=0)
        if brief and asked < 0.5:
            return
        rows = positions_under(table, container)[: min(_NESTED_RECORDS, self._nested_left)]
        self._nested_left -= len(rows)
        for place, row in enumerate(rows):
            share = (0.62 + 0.3 * asked) / (1 + place / 40)
            self._offer((table, row), priority * share, brief or priority < 0.7)

    def _gather(self, cells: list[Cell], node: Node, position: int, most: int) -> None:
        """Adds the plain values under a node: all until there are `most`, and then only the wanted ones."""
        value = node.values[position]
        if not (node.fields and value and isinstance(value, CONTAINERS)):
            cells.append((node, position))
            return
        children = list(map(node.fields.get, value if isinstance(value, dict) else range(len(value))))
        if None in children:
            cells.append((node, position))
        # Scalar fields come first, since they describe the record itself.
        objects, size = list[Cell](), len(node.values)
        for child in filter(None, children):
            if len(cells) < most or child in self._wanted:
                at = position if len(child.up) == size else bisect_left(child.up, position)
                (objects if child.fields else cells).append((child, at))
        for child, at in objects:
            if len(cells) < most or child in self._wanted:
                self._gather(cells, child, at, most)

    def _field(self, node: Node) -> _Field:
        path, named, item = node.path[len(node.table.path) :], self._relevance.named, node.item
        field = self._fields[node] = _Field(
            key=f"{as_json(str(path[-1]))}:" if path else "",
            group=as_json(paths.render(path[:-1])) if path[1:] else "",
            is_label=node is node.table or node in self._labels.fields(node.table),
            # Naming the list names none of its fields.
            named=named.get(node, 0) - named.get(node.table, 0) * 0.7,
            matches=self._relevance.values.get(item or node, {}),
            table=item if item and item.table is item else None,
        )
        return field

    def _text(self, node: Node, value: Json) -> str:
        """Writes a value as JSON. A long text is cut to an excerpt, with the ellipses outside its quotes."""
        if not isinstance(value, str):
            return text if len(text := as_json(value)) <= 2 * self._longest else f"<{counted(len(value), 'item')}>"
        if len(value) <= self._longest:
            return as_json(value)
        is_asked = node in self._relevance.named or value in self._relevance.values.get(node, {})
        length = self._longest if is_asked else _LONG_VALUE // 3
        start = self._relevance.question.densest(value, length) if is_asked else 0
        end = start + length
        return f"{'…' * (start > 0)}{as_json(value[start:end])}{'…' * (end < len(value))}<of {len(value)} characters>"

    def _line(self, record: Record) -> Line:
        if record not in self._lines:
            chain = [record, *ancestors(record)][-2::-1]
            rank = self._ranks.setdefault(chain[0], self._turn) if chain else -1
            braces = "{}" if record[0].fields and isinstance(record[0].values[record[1]], CONTAINERS) else "  "
            order = (1 if chain else -1, rank, [(len(table.path), table.serial, row) for table, row in chain])
            head = f"{paths.render(address(record))} {braces[0]}".lstrip()
            self._lines[record] = Line(order, head, braces[1].strip(), ",")
        return self._lines[record]


def _importance(node: Node, field: _Field, value: Json, best_named: float, otherwise: float) -> float:
    if field.is_label:
        return 1
    asked = 0.45 + 0.55 * named if (named := field.named / best_named) > 0.25 else 0
    if field.matches and not node.is_noise:
        elements = value[:50] if isinstance(value, LISTS) else [value]
        if fit := max((field.matches.get(each, 0) for each in elements if not isinstance(each, CONTAINERS)), default=0):
            asked = max(asked, 0.6 + 0.4 * fit)
    if not value and (value is None or isinstance(value, (*CONTAINERS, str))):
        return max(asked * 0.8, otherwise * 0.4)
    if node.is_constant or not otherwise:
        return asked
    is_long = len(value) > 150 if isinstance(value, str) else isinstance(value, CONTAINERS) and _is_long(value)
    return max(asked, otherwise * (0.35 if node.is_noise else 0.8 if is_long else 1))


def _is_long(container: Json) -> bool:
    return len(container) > 50 or len(str(container)) > 150


def _with_ancestors(nodes: list[Node], below: Node | None = None) -> set[Node]:
    found: set[Node] = set()
    for start in nodes:
        node: Node | None = start
        while node and node is not below and node not in found:
            found.add(node)
            node = node.parent
    return found
