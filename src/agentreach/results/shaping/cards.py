"""Single records in a view: each is a line with its path and its most telling fields."""

from collections.abc import Iterator

from agentreach.core.codec import Json, as_json
from agentreach.results import paths
from agentreach.results.shaping.labels import Labels
from agentreach.results.shaping.relevance import Relevance
from agentreach.results.shaping.sheet import Line, Sheet
from agentreach.results.shaping.tree import LISTS, Node, Record, address, lineage, positions_under

_LONG_VALUE = 320
_PLAIN_CELLS = 120
_NESTED_RECORDS, _NESTED_IN_ALL = 24, 60

Cell = tuple[Node, int]


class Cards:
    def __init__(self, sheet: Sheet, relevance: Relevance, labels: Labels, tokens: int) -> None:
        self._sheet = sheet
        self._relevance = relevance
        self._labels = labels
        self._longest = max(_LONG_VALUE, tokens // 2)
        self._nested_left = 0
        self._lines: dict[Record, Line] = {}
        self._ranks: dict[Record, int] = {}
        self._shown: dict[tuple[Record, bool], float] = {}
        self._wanted: set[Node] = set()
        """The nodes at or above a field that the question names or matches."""
        for wanted in (*relevance.named, *relevance.values):
            node: Node | None = wanted
            while node and node not in self._wanted:
                self._wanted.add(node)
                node = node.parent

    def show(self, record: Record, priority: float, *, brief: bool = False) -> None:
        """Offers a record, and what places it. `brief` leaves out fields that nothing asked for."""
        inner, self._nested_left = record[0], _NESTED_IN_ALL
        self._offer(record, priority, brief=brief)
        for outer in list(lineage(record))[:-1]:
            self._offer(outer, priority, brief=True, besides=inner)
            inner = outer[0]

    def _offer(self, record: Record, priority: float, *, brief: bool, besides: Node | None = None) -> None:
        if priority < 0.1 or self._shown.get((record, brief), 0) >= priority:
            return
        self._shown[record, brief] = priority
        cells = list(self._cells(*record, [0 if brief else _PLAIN_CELLS], self._labels.fields(record[0])))
        line, plain = self._line(record), 0
        # A field competes with the others of its record, not with better-named ones elsewhere.
        best = max([0.5, *(self._relevance.named.get(node, 0) for node, _ in cells)])
        for node, position in cells:
            value = node.values[position]
            importance = self._importance(node, value, best, 0 if brief else 0.7 / (1 + plain / 40))
            plain += value is not None and not node.is_noise
            if node.item and node.item.table is node.item and value and isinstance(value, (*LISTS, dict)):
                if node.item is not besides:
                    self._nested(node.item, position, priority, brief)
                text = f"<{len(value)} items>" if node.name else ""
            else:
                text = self._text(node, value) if importance else ""
            if text and importance:
                way = node.way[len(node.table.way) :]
                group = as_json(paths.render(way[:-1])) if way[1:] else ""
                key = f"{as_json(str(way[-1]))}:" if way else ""
                self._sheet.offer(priority * importance, line, key + text, node, group)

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
            self._offer((table, row), priority * share, brief=brief or priority < 0.7)

    def _cells(self, node: Node, position: int, room: list[int], labels: list[Node]) -> Iterator[Cell]:
        value = node.values[position]
        if not (node.fields and value and isinstance(value, (*LISTS, dict))):
            room[0] -= 1
            yield node, position
            return
        children = [node.fields.get(key) for key in (value if isinstance(value, dict) else range(len(value)))]
        if None in children:
            yield node, position
        # Plain fields first: they describe the record itself.
        for child in sorted(filter(None, children), key=lambda child: bool(child.fields)):
            if (
                room[0] > 0
                or child in self._wanted
                or any(label.way[: len(child.way)] == child.way for label in labels)
            ):
                yield from self._cells(child, positions_under(child, position)[0], room, labels)

    def _importance(self, node: Node, value: Json, best_named: float, otherwise: float) -> float:
        relevance = self._relevance
        if node in self._labels.fields(node.table) or node is node.table:
            return 1
        # Naming the list names none of its fields.
        named = (relevance.named.get(node, 0) - relevance.named.get(node.table, 0) * 0.7) / best_named
        matches = relevance.values.get(node.item or node, {})
        elements = value[:50] if isinstance(value, LISTS) else [value]
        fit = max((matches.get(each, 0) for each in elements if not isinstance(each, (*LISTS, dict))), default=0)
        asked = max(0.45 + 0.55 * named if named > 0.25 else 0, 0.6 + 0.4 * fit if fit and not node.is_noise else 0)
        if value is None or (not value and isinstance(value, (*LISTS, dict, str))):
            return max(asked * 0.8, otherwise * 0.4)
        if node.is_constant:
            return asked
        return max(asked, otherwise * (0.35 if node.is_noise else 0.8 if len(str(value)[:200]) > 150 else 1))

    def _text(self, node: Node, value: Json) -> str:
        """A long text is shown in part, with the marks of that outside its quotes."""
        if not isinstance(value, str):
            return text if len(text := as_json(value)) <= 2 * self._longest else f"<{len(value)} items>"
        if len(value) <= self._longest:
            return as_json(value)
        is_asked = node in self._relevance.named or value in self._relevance.values.get(node, {})
        length = self._longest if is_asked else _LONG_VALUE // 3
        start = self._relevance.question.densest(value, length) if is_asked else 0
        end = start + length
        return f"{'…' * (start > 0)}{as_json(value[start:end])}{'…' * (end < len(value))}<of {len(value)} characters>"

    def _line(self, record: Record) -> Line:
        if record not in self._lines:
            chain = [record, *lineage(record)][-2::-1]
            rank = self._ranks.setdefault(chain[0], len(self._ranks)) if chain else -1
            steps = address(record)
            braces = "{}" if record[0].fields and isinstance(record[0].values[record[1]], (*LISTS, dict)) else "  "
            order = (1 if chain else -1, rank, [(len(table.way), str(table.way), row) for table, row in chain])
            self._lines[record] = Line(order, f"{paths.render(steps)} {braces[0]}".lstrip(), braces[1].strip(), ",")
        return self._lines[record]
