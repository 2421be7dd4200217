"""Writes the digest of JSON data: a summary of each table, and the records that bear on the question."""

from agentreach.core.codec import Json
from agentreach.results.budget import Budget
from agentreach.results.digest.labels import Labels
from agentreach.results.digest.layout import Layout
from agentreach.results.digest.question import Question
from agentreach.results.digest.relevance import Relevance
from agentreach.results.digest.rows import RecordLines
from agentreach.results.digest.tables import Summary
from agentreach.results.digest.tree import Node

_MOST_TABLES = 8
_FEWEST_ROWS = 3


def data_view(value: Json, asked: str, required: frozenset[str], budget: Budget) -> str:
    """Returns a digest of the value that fits the budget.

    Args:
        value: The data.
        asked: The question, which decides the records and fields that are shown.
        required: The fields that the tool's output schema requires, which are favoured.
        budget: The tokens that the digest may use.
    """
    with Node.of(value) as root:
        return _layout(root, Question(asked), required, budget.tokens).fill(budget)


def _layout(root: Node, question: Question, required: frozenset[str], tokens: int) -> Layout:
    """Offers the records and the table summaries to a new layout, each with its priority."""
    layout = Layout()
    relevance = Relevance(root, question, required)
    labels = Labels(relevance.nodes)
    record_lines = RecordLines(layout, relevance, labels, tokens)

    record_lines.show(
        (root, 0), 0.95 if any(node.table is root for node in (*relevance.named, *relevance.values)) else 0.85
    )
    for record in relevance.required:
        record_lines.show(record, 0.9)
    # One record that stands out is likely the answer, and needs the room more than the overview does. Otherwise the
    # question is likely about many rows, and those that merely mention its subject say little.
    scores = [score for _, score in relevance.records[:4]] + [0] * 4
    overview, ceiling = (0.8, 0.95) if scores[0] > 0.9 and scores[3] < 0.7 else (1, 0.85)
    for rank, (record, score) in enumerate(relevance.records):
        # The first few fair matches are worth a line each, even beside a far better match.
        least = 0.6 if rank < 10 and score > 0.25 else 0
        priority = max(score**1.5, least) * (ceiling if rank else 1) / (1 + rank / 30)
        is_minor = rank > 3 + tokens // 200
        record_lines.show(record, priority, brief=is_minor)
        if is_minor:
            record_lines.show(record, priority * 0.8)

    for place, (table, share, named) in enumerate(_tables(relevance, labels)):
        weight = min(1, max(share, named)) * overview
        if len(table.values) >= _FEWEST_ROWS:
            Summary(table, place, weight, layout, relevance, labels, record_lines).offer()
        for row in range(min(len(table.values), tokens // 20 if place == 0 else _FEWEST_ROWS)):
            sample = 0.5 / (1 + row / (5 if len(relevance.records) > 5 else 20))
            record_lines.show((table, row), weight * (0.75 if row == 0 and not relevance.records else sample))
        for row in range(min(len(table.values), 30) if named > 0.6 else 0):
            record_lines.show((table, row), named * overview * (0.75 if len(table.values) <= 30 else 0.5), brief=True)
    return layout


def _tables(relevance: Relevance, labels: Labels) -> list[tuple[Node, float, float]]:
    """Returns the most important tables, each with its relative size and how strongly the question names it."""
    sizes = {
        table: len(table.values) + sum(len(node.values) for node in columns)
        for table, columns in labels.columns.items()
        if table.parent and table.values
    }
    largest, tables = max(sizes.values(), default=1), []
    for table, size in sizes.items():
        named = max(relevance.named.get(node, 0) for node in (table, *labels.columns[table]))
        tables.append((table, (size / largest) ** 0.15 * (0.92 if table.is_nested else 1), named))
    return sorted(tables, key=lambda entry: -max(entry[1:]))[:_MOST_TABLES]
