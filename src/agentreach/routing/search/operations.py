"""Recognises the operations that an API has for one resource, such as `getTask`, `updateTask` and `deleteTask`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from agentreach.core.codec import JsonObject
from agentreach.core.identifiers import split_identifier
from agentreach.core.tool import Tool
from agentreach.routing.cards import shorten
from agentreach.routing.search.actions import TOOL_VERBS, Action, performed
from agentreach.routing.search.names import own_name
from agentreach.routing.search.postings import Bag, Floats, bag
from agentreach.text.words import LONGEST_TEXT, searchable, spaced, terms
from agentreach.util.schema_outline import flatten, members

_NOT_RESOURCES = {"id", "all", "info", "post", "put", *TOOL_VERBS}
_LISTING = re.compile(r"\b(?:list|search|all|find)\b")
_PLURAL = re.compile(r"[^su]s$")
_UNDOING = re.compile(r"\b(?:un[a-z]{3,}|disable|disconnect|detach|stop|cancel)\b")
_HEADLINE_END = re.compile(r"\n|(?<=\.) |(?<=。)")
_MOST_FIELDS, _MOST_VALUES = 150, 12
_EMBEDDED_FIELDS, _EMBEDDED_LENGTH = 30, 300
_LEAST_SHARE, _FULL_SHARE = 0.25, 0.4
"""A source counts as an API from the first to the second share of tools that have a sibling with another action."""


class Operation(NamedTuple):
    """What a tool does, and to what."""

    action: Action
    resource: frozenset[str]
    """The stems of a tool's name without its verb, such as `task` for `updateTask`."""


def _nouns(tool: Tool) -> list[str]:
    return [word for word in split_identifier(own_name(tool)) if word.casefold() not in _NOT_RESOURCES]


def _operation(tool: Tool) -> Operation:
    return Operation(performed(tool, own_name(tool)), frozenset(terms(" ".join(_nouns(tool))).words))


class Details(NamedTuple):
    """What tells an operation from its siblings. Only an API's tools are read this closely."""

    head: list[str]
    """The stem of the resource's last word, as `comment` for `createTaskComment`."""
    lists: bool
    undoes: bool
    headline: Bag
    fields: Bag
    values: Bag
    outputs: Bag
    tags: Bag
    passages: list[str]
    """More texts to embed. In the tool's whole text, what the operation does is lost among shared arguments."""


def details(tool: Tool) -> Details:
    """Extracts an operation's details from its name, its description and its schemas."""
    spec, action, nouns = tool.spec, tool.derived(_operation).action, _nouns(tool)
    name, description = spaced(own_name(tool)).lower(), searchable(spec.description)
    headline = shorten(_HEADLINE_END.split(description.removeprefix("Deprecated. "), 1)[0]) or name
    (fields, values), (outputs, _) = _fields(spec.input), _fields(spec.output or {})
    is_plural = bool(nouns and _PLURAL.search(nouns[-1])) and "id" not in name.split()[-2:]
    told = dict.fromkeys(map(spaced, (outputs if action is Action.READ and outputs else fields)[:_EMBEDDED_FIELDS]))
    return Details(
        head=terms(" ".join(nouns)).words[-1:],
        lists=action is Action.READ and (is_plural or bool(_LISTING.search(f"{name} {headline.lower()}"))),
        undoes=action is Action.DELETE or bool(_UNDOING.search(name)),
        headline=_stems([headline]),
        fields=_stems(fields),
        values=_stems(values),
        outputs=_stems(outputs),
        tags=_stems(spec.tags),
        passages=[
            headline,
            searchable(f"{headline}: {', '.join(told).lower()}"),
            f"Can you help me with {name}? {' '.join(description.split())[:_EMBEDDED_LENGTH]}",
        ],
    )


def _fields(root: JsonObject) -> tuple[list[str], list[str]]:
    """Returns the names and the allowed values of a schema's fields, two levels deep."""
    level, names, values = [root], list[str](), list[str]()
    for _ in range(2):
        fields = list(islice((field for schema in level for field in members(schema, root)), _MOST_FIELDS - len(names)))
        level = [flatten(schema, root) for _, schema in fields]
        names += [name for name, _ in fields]
        values += [str(value) for schema in level for value in schema.get("enum", ())[:_MOST_VALUES]]
    return names, values


def _stems(texts: Sequence[str]) -> Bag:
    return bag(dict.fromkeys(terms(" ".join(dict.fromkeys(texts))[: 2 * LONGEST_TEXT]).words, 1))


class Operations:
    """The action and resource of every tool in a catalogue.

    Args:
        tools: The tools. A tool's position is its row.
    """

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self.each = [tool.derived(_operation) for tool in tools]
        self._by_resource: dict[tuple[str | None, frozenset[str]], list[int]] = defaultdict(list)
        for row, (tool, each) in enumerate(zip(tools, self.each, strict=True)):
            if each.resource:
                self._by_resource[tool.source, each.resource].append(row)
        for row, tool in enumerate(tools):
            for resource in list(self._resources_without_verb(row)):
                self._by_resource[tool.source, resource].append(row)
        self.strength = self._strengths()
        """How far each tool is scored as an operation of an API, from 0 to 1."""
        self.details = {row: tools[row].derived(details) for row in np.flatnonzero(self.strength).tolist()}
        """The details of the tools that count as operations at all, by row."""

    def siblings(self, row: int) -> list[int]:
        """Returns the rows of the same source's other operations on a tool's resource."""
        source, resources = self._tools[row].source, (self.each[row].resource, *self._resources_without_verb(row))
        return [other for each in resources for other in self._by_resource.get((source, each), ()) if other != row]

    def _resources_without_verb(self, row: int) -> Iterator[frozenset[str]]:
        """Yields the known resources that a tool with an unlisted verb may act on, as `task` for `duplicateTask`."""
        action, words = self.each[row]
        for verb in sorted(words) if action is Action.OTHER else ():
            if (self._tools[row].source, words - {verb}) in self._by_resource:
                yield words - {verb}

    def _strengths(self) -> Floats:
        varied = np.zeros(len(self._tools))
        for rows in self._by_resource.values():
            if len({self.each[row].action for row in rows}) > 1:
                varied[rows] = 1
        _, sources = np.unique([tool.source or "" for tool in self._tools], return_inverse=True)
        shares = np.bincount(sources, varied) / np.bincount(sources)
        return np.interp(shares[sources], (_LEAST_SHARE, _FULL_SHARE), (0, 1)).astype(np.float32)
