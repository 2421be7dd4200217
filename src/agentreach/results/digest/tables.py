"""Summarises a table as a whole: its size and fields, and its counts, statistics, extremes and outliers."""

from agentreach.core.codec import as_json
from agentreach.results.digest.columns import Column
from agentreach.results.digest.labels import IDENTIFIER, Labels
from agentreach.results.digest.layout import Layout, Line
from agentreach.results.digest.outliers import Outlier, find_outliers
from agentreach.results.digest.relevance import Record, Relevance
from agentreach.results.digest.rows import RecordLines
from agentreach.results.digest.tree import Node
from agentreach.text import numbers, paths
from agentreach.text.plurals import counted

_MOST_COLUMNS = 60
_MOST_VALUES = 80
_MOST_PLACES = 10
_LONGEST_VALUE = 120


class Summary:
    """Offers the lines about one table. `weight` scales whatever the question did not ask for."""

    def __init__(
        self,
        table: Node,
        place: int,
        weight: float,
        layout: Layout,
        relevance: Relevance,
        labels: Labels,
        record_lines: RecordLines,
    ) -> None:
        self._table, self._place, self._weight = table, place, weight
        self._layout, self._relevance, self._labels, self._record_lines = layout, relevance, labels, record_lines
        self._question = relevance.question
        self._lines = 0
        self._heading = Line(
            (0, place, 0), f"{paths.render(table.path[:-1]) or 'The list'}: {counted(len(table.values), 'row')}"
        )

    def offer(self) -> None:
        """Offers every line of the summary to the layout."""
        nodes = sorted(self._labels.columns[self._table], key=lambda node: node.is_noise)
        self._layout.offer(self._weight**2 if self._place else 1, self._heading, "")
        lists = [node for node in self._relevance.nodes if node.table is self._table and node.item]
        self._outline(nodes, lists)
        # Where items have few fields in common, a field that few have is no outlier, and its statistics mean nothing.
        rows = len(self._table.values)
        if sum(len(node.values) for node in nodes) < len(nodes) * rows / 20:
            nodes = [node for node in nodes if len(node.values) > rows / 5]
        # Python counts True and 1 as one value.
        varied = sorted(
            (node for node in nodes if not (node.is_constant or {bool, int} <= node.types)),
            key=lambda node: -self._interest(node),
        )
        plain = [Column.of(node) for node in varied[:_MOST_COLUMNS] if not node.is_noise or self._interest(node)]
        lengths = [column for column in map(Column.of_lengths, lists[:5]) if column.values]
        is_narrowed = self._among_matches(plain, lengths)
        self._describe(plain + lengths, self._heading, rows, 0.9 if is_narrowed else 1)
        self._outliers(plain)

    def _interest(self, node: Node) -> float:
        """Scores from 0 to 1 how strongly the question points to a field, by its name or by one of its values."""
        exact = any(fit == 1 and node.counts[value] > 1 for value, fit in self._relevance.values.get(node, {}).items())
        return max(self._relevance.named.get(node, 0), 0.8 * exact)

    def _line(self, head: str, under: Line | None = None, parts: int = 0) -> Line:
        self._lines += 1
        return Line((0, self._place, self._lines), f"- {head}", parts=parts, under=under or self._heading)

    def _outline(self, nodes: list[Node], lists: list[Node]) -> None:
        """Offers the names of the fields, and the values that are the same in every row."""
        fields = sorted([*nodes, *lists], key=lambda node: node.is_noise)
        names = list(dict.fromkeys(_family(node) for node in fields if node.name))
        line = self._line("fields: ", parts=len(names))
        for place, name in enumerate(names[:200]):
            self._layout.offer(self._weight * 0.8 / (1 + max(place - 8, 0) / 16), line, name)
        constants = [node for node in nodes if node.is_constant]
        line = self._line("the same in every row: ", parts=len(constants))
        for place, node in enumerate(constants[:100]):
            usual = self._weight * (0.2 if node.is_noise else 0.62) / (1 + place / 10)
            if len(text := f"{node.name or 'value'}={as_json(node.plain.values[0])}") < 2 * _LONGEST_VALUE:
                self._layout.offer(max(usual, 0.9 * self._interest(node)), line, text)
        line = self._line("mentions of ")
        for (node, word), count in self._relevance.holders.items():
            if node.table is self._table and count > 1 and not (node.is_noise or node.is_constant):
                priority = self._weight * (0.65 + 0.2 * self._interest(node))
                self._layout.offer(priority, line, f"{as_json(word)} in {node.name}: {count}")

    def _among_matches(self, columns: list[Column], lengths: list[Column]) -> bool:
        """Offers the statistics of the rows with the values in the question, and returns whether it did."""
        rows: set[int] | None = None
        tests = []
        for column in columns:
            matches = self._relevance.values.get(column.node, {})
            values = {value for value, fit in matches.items() if fit == 1 and value not in self._relevance.field_words}
            if values and sum(column.counts[value] for value in values) > 1:
                having = {row for row, value in zip(column.rows, column.values, strict=True) if value in values}
                if rows is None or rows & having:
                    rows = having if rows is None else rows & having
                    tests.append((column, f"{column.name} is {' or '.join(sorted(map(as_json, values)))}"))
        if not rows or not 1 < len(rows) < len(self._table.values) * 0.9:
            return False
        heading = self._line(f"where {' and '.join(test for _, test in tests)}: {len(rows)} rows")
        self._layout.offer(0.97, heading, "")
        others = [column for column in columns if column not in dict(tests)][:8] + lengths
        parts = [part for column in others if (part := column.within(rows)).values]
        self._describe(parts, heading, len(rows), 1.03)
        return True

    def _describe(self, columns: list[Column], under: Line, rows: int, boost: float) -> None:
        ordered = [column for column in columns if column.is_ordered]
        ordered = [each for each in ordered if not IDENTIFIER.search(each.name) or self._interest(each.node) > 0.5]
        best_named = max((self._relevance.named.get(column.node, 0) for column in ordered), default=0)
        for place, column in enumerate(ordered):
            self._spread(column, under, place, boost, best_named)
        counted = [column for column in columns if column.is_category or self._interest(column.node)]
        for place, column in enumerate(counted):
            self._frequencies(column, under, rows, place, boost)

    def _spread(self, column: Column, under: Line, place: int, boost: float, best_named: float) -> None:
        """Offers a column's range, mean and sum, and its highest and lowest values with their records."""
        places, named = self._question.places, self._relevance.named.get(column.node, 0)
        usual = self._weight * boost * (0.8 - 0.2 * best_named) / (1 + place / 40)
        asked = boost * (0.55 + 0.42 * named) if named > 0.3 else 0
        low, high = (column.extremes(max(places, _MOST_PLACES), highest=highest) for highest in (False, True))
        text = f"{as_json(column.values[low[0]])} to {as_json(column.values[high[0]])}"
        if column.quantities:
            total = numbers.total(column.quantities)
            text += f", mean {as_json(numbers.mean(total, len(column.values), 6))}, sum {as_json(total)}"
            text += " (over several currencies)" if self._spans_currencies(column) else ""
        line = self._line(f"{'' if under is self._heading else 'there, '}{column.name}: ", under)
        self._layout.offer(max(0.8 * usual, 0.95 * asked), line, text)
        for word, share, positions in (("highest", 1, high), ("lowest", 0.92, low)):
            for rank, at in enumerate(positions):
                priority = max(usual * 0.8**rank, asked * (1 - 0.03 * rank if rank < places else 0.9 * 0.92**rank))
                is_tied = rank and column.values[at] == column.values[positions[0]]
                # A record that is named alone would be read as the only one with the highest or lowest value.
                tie = f", {ties} tied" if not rank and (ties := column.ties(at)) > 1 else ""
                text = f"{as_json(column.values[at])} ({self._labels.of(column.record(at))}{tie})"
                self._layout.offer(share * priority * (0.85 if is_tied else 1), line, text, (word, at), word)
        # The latest record is often wanted whole. Of any other, a line with only its label would add nothing.
        if column.moments and place < 2:
            self._record_lines.show(column.record(high[0]), min(usual * 1.15, 0.9))
        for share, positions in ((0.85, high), (0.75, low)) if asked else ():
            self._record_lines.show(column.record(positions[0]), asked * share)

    def _spans_currencies(self, column: Column) -> bool:
        """Returns whether the rows behind a column's sum name more than one currency."""
        fields = self._table.fields.items()
        named = (node for key, node in fields if numbers.CURRENCY_FIELD.fullmatch(str(key)) and len(node.counts) > 1)
        return any(len(Column.of(node).within(set(column.rows)).counts) > 1 for node in named)

    def _frequencies(self, column: Column, under: Line, rows: int, place: int, boost: float) -> None:
        """Offers a column's number of distinct values, and the counts of its most common values."""
        question, interest = self._question, self._interest(column.node)
        usual = self._weight * 0.72 / (1 + place / 20)
        priority = boost * max(usual, (0.5 + 0.44 * interest) * (interest > 0.3))
        absent = f", empty in {rows - len(column.values)}" if len(column.values) < rows else ""
        head = f"{'' if under is self._heading else 'there, '}{column.name} ({len(column.counts)} distinct{absent})"
        if not column.is_category and (len(column.counts) > 12 or column.quantities):
            self._layout.offer(priority * 0.85, self._line(head, under), "")
            return
        line = self._line(f"{head}: ", under, len(column.counts))
        matches = self._relevance.values.get(column.node, {})
        is_even = len(set(column.counts.values())) == 1 and len(column.counts) > 8
        commonest = [value for value, _ in column.counts.most_common(_MOST_VALUES)]
        # A long tail is worth its room only when it is short codes, and can be given whole.
        tail_length = 120 if len(column.counts) <= _MOST_VALUES and len(str(commonest[0])) < 4 else 12
        for rank, value in enumerate(dict.fromkeys([*commonest, *list(matches)[:20]])):
            if value in column.counts and len(text := as_json(value)) <= _LONGEST_VALUE:
                matched = boost * matches.get(value, 0) * 0.92
                fading = 1 / (1 + max(rank - question.places + 1, 0) / tail_length) / (1 + len(text) / 600)
                fading *= 0.8 if is_even and rank else 1
                self._layout.offer(max(priority * fading, matched), line, f"{text} ×{column.counts[value]}")

    def _outliers(self, columns: list[Column]) -> None:
        found: list[Outlier] = []
        for place, column in enumerate(columns):
            usual = self._weight * 0.66 / (1 + place / 150)
            matches = self._relevance.values.get(column.node, {})
            found += find_outliers(column, matches, self._interest(column.node), usual)
        # Rows that differ in one way often differ in several, and are listed once.
        by_rows: dict[tuple[Record, ...], list[Outlier]] = {}
        for outlier in sorted(found, key=lambda outlier: -outlier.priority):
            by_rows.setdefault(outlier.records, []).append(outlier)
        for records, (first, *others) in by_rows.items():
            traits = ", ".join(outlier.trait for outlier in (first, *others[:2]))
            line = self._line(f"{traits} only in: ", parts=len(records))
            for rank, record in enumerate(records):
                self._layout.offer(first.priority / (1 + rank / 40), line, self._labels.of(record), record)
                if first.is_trouble or (first.priority > 0.7 and len(records) <= 5):
                    self._record_lines.show(record, first.priority * 0.9, brief=not first.is_trouble)


def _family(node: Node) -> str:
    """Returns the name under which a field is listed. A wide or deep nested object is listed once, as `name.*`."""
    outer = node
    while outer.parent and outer.parent is not node.table:
        outer = outer.parent
    is_deep = len(node.path) - len(outer.path) > 1
    return f"{outer.name}.*" if is_deep or (len(outer.fields) > 8 and len(node.table.fields) > 8) else node.name
