"""Tells apart the operations that an API has for one resource, such as `getTask`, `updateTask` and `deleteTask`.

Such tools share nearly all their words, and an everyday request often has none of the rest: "mark the task as done"
means `updateTask`. So they are also scored by their action, their resource and the names of their fields.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from agentreach.core.identifiers import split_identifier
from agentreach.core.tool import Tool
from agentreach.routing.search.actions import TOOL_VERBS, Action, performed
from agentreach.routing.search.names import own_name
from agentreach.routing.search.postings import Bag, Floats, Postings, bag
from agentreach.text.words import LONGEST_TEXT, terms
from agentreach.util.schema_outline import flatten, members

_NOT_RESOURCES = {"id", "all", "info", "post", "put", *TOOL_VERBS}
_MOST_FIELDS, _MOST_VALUES = 150, 12

# In both tables, a line is the request's action and a column is the tool's, in the order of `Action`.
_AGREEMENT = np.array(
    [
        [0.0, -2.6, -2.6, -2.6, -2.6],
        [-2.6, 0.0, -1.2, -2.0, 0.0],
        [-2.6, -1.2, 0.0, -2.0, 0.0],
        [-2.6, -1.2, -0.3, 0.0, 0.0],
        [-2.4, 0.3, -0.2, -1.0, 0.0],
        [0.0, -0.8, -0.8, -1.4, -0.6],
    ],
    np.float32,
)
"""What a tool's action adds to its score."""
_OWN = np.array(
    [
        [1.4, 0.0, 0.0, 0.0, 0.0],
        [0.0, 1.4, 0.0, 0.0, 0.0],
        [0.0, 0.0, 3.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 1.4, 0.0],
        [0.0, 0.0, 1.6, 0.0, 1.4],
        [1.4, 0.7, 0.7, 0.7, 1.4],
    ],
    np.float32,
)
"""What it adds besides if the request names the tool's whole resource. Most changes are the resource's own update."""
_FIELDS = 1.7
_NESTING = 2.2
"""The penalty for each doubling or so of the words in a resource: `task` is meant more often than `task template`."""
_BREADTH = 0.45
_OFFSET = 2.5
"""Keeps an API's operations level with the tools of other sources, which have none of these terms."""
_LEAST_SHARE, _FULL_SHARE = 0.15, 0.35
"""A source counts as an API from the first to the second share of tools that have a sibling with another action."""


class Operation(NamedTuple):
    """What a tool does, and to what."""

    action: Action
    resource: frozenset[str]
    """The stems of a tool's name without its verb, such as `task` for `updateTask`."""


def _operation(tool: Tool) -> Operation:
    name = own_name(tool)
    nouns = [word for word in split_identifier(name) if word.casefold() not in _NOT_RESOURCES]
    return Operation(performed(tool, name), frozenset(terms(" ".join(nouns)).words))


def _field_words(tool: Tool) -> Bag:
    """Returns the stems of the names and allowed values of a tool's arguments, two levels deep."""
    root, level, found = tool.spec.input, [tool.spec.input], list[str]()
    for _ in range(2):
        fields = list(islice((field for schema in level for field in members(schema, root)), _MOST_FIELDS))
        level = [flatten(schema, root) for _, schema in fields]
        found += [name for name, _ in fields]
        found += [str(value) for schema in level for value in schema.get("enum", ())[:_MOST_VALUES]]
    return bag(dict.fromkeys(terms(" ".join(found)[: 2 * LONGEST_TEXT]).words, 1))


class Operations:
    """The action and resource of every tool in a catalogue.

    Args:
        tools: The tools. A tool's position is its row.
        breadth: How fully each tool is described, as `Index` measures it.
    """

    def __init__(self, tools: Sequence[Tool], breadth: Floats) -> None:
        self._tools = tools
        self._operations = operations = [tool.derived(_operation) for tool in tools]
        self._by_resource: dict[tuple[str | None, frozenset[str]], list[int]] = defaultdict(list)
        for row, (tool, each) in enumerate(zip(tools, operations, strict=True)):
            if each.resource:
                self._by_resource[tool.source, each.resource].append(row)
        self.strength = strength = self._strengths()
        """How far each tool is scored as an operation of an API, from 0 to 1."""
        self.any = bool(strength.any())
        for row, tool in enumerate(tools):
            for resource in list(self._resources_without_verb(row)):
                self._by_resource[tool.source, resource].append(row)
        self._resources = Postings([bag(dict.fromkeys(each.resource, 1)) for each in operations])
        rarity = self._resources.rarity()
        self._resources.weights = rarity / self._resources.totals(rarity)
        fields = [
            tool.derived(_field_words) if scored else bag({}) for tool, scored in zip(tools, strength, strict=True)
        ]
        self._fields = Postings(fields).weigh_by_bm25()
        self._fields.weights *= _FIELDS * strength[self._fields.rows]
        actions = np.fromiter((each.action for each in operations), np.intp)
        sizes = np.fromiter((max(len(each.resource), 1) for each in operations), np.float32)
        prior = _OFFSET + _BREADTH * breadth - _NESTING * np.log1p(sizes)
        self._agreement = np.ascontiguousarray(strength * (_AGREEMENT[:, actions] + prior))
        self._own = np.ascontiguousarray(strength * _OWN[:, actions])

    def scores(self, action: Action, words: list[str], synonyms: set[str]) -> Floats:
        """Returns what each tool gains or loses as an operation, for a request's action, stems and their synonyms."""
        named = np.minimum(self._resources.scores(words, synonyms), 1)
        scores: Floats = self._agreement[action] + self._own[action] * named * named * named
        return scores + self._fields.scores(words, synonyms)

    def siblings(self, row: int) -> list[int]:
        """Returns the rows of the same source's other operations on a tool's resource."""
        source, resources = (
            self._tools[row].source,
            (self._operations[row].resource, *self._resources_without_verb(row)),
        )
        return [other for each in resources for other in self._by_resource.get((source, each), ()) if other != row]

    def _resources_without_verb(self, row: int) -> Iterator[frozenset[str]]:
        """Yields the known resources that a tool with an unlisted verb may act on, as `task` for `duplicateTask`."""
        action, words = self._operations[row]
        for verb in sorted(words) if action is Action.OTHER else ():
            if (self._tools[row].source, words - {verb}) in self._by_resource:
                yield words - {verb}

    def _strengths(self) -> Floats:
        varied = np.zeros(len(self._tools))
        for rows in self._by_resource.values():
            varied[rows] = len({self._operations[row].action for row in rows}) > 1
        _, sources = np.unique([tool.source or "" for tool in self._tools], return_inverse=True)
        shares = np.bincount(sources, varied) / np.bincount(sources)
        return np.interp(shares[sources], (_LEAST_SHARE, _FULL_SHARE), (0, 1)).astype(np.float32)
