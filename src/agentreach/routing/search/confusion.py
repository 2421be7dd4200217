"""Finds groups of tools whose descriptions do not say how they differ."""

from collections.abc import Iterator, Sequence

import numpy as np

from agentreach.core.tool import Tool
from agentreach.routing.explanation import Confusion
from agentreach.routing.search.postings import Postings, bag
from agentreach.text.words import LONGEST_TEXT, spaced, terms

_ALIKE = 0.8
_NEIGHBOURS = 8


def confusions(tools: Sequence[Tool]) -> list[Confusion]:
    """Returns the groups of tools that are easily confused, the most alike first.

    Two tools are confused if their words are nearly the same, and the descriptions do not bear out how the names
    differ. So "Get a tag" and "Delete a tag" tell `getTag` from `deleteTag`, while "Create a hook" does not tell
    `orgCreateHook` from `userCreateHook`. Only words are compared, so checking a config needs no embedding model.
    """
    names = [set(terms(spaced(tool.name)).words) for tool in tools]
    described = [set(terms(tool.spec.description[:LONGEST_TEXT]).words) for tool in tools]
    named = [name | words for name, words in zip(names, described, strict=True)]
    pairs = [
        (cosine, first, second)
        for texts in (described, named)
        for cosine, first, second in _neighbours(texts)
        if not (names[first] - names[second]) & (described[first] - described[second])
        and not (names[second] - names[first]) & (described[second] - described[first])
    ]
    group_of: dict[int, list[int]] = {}
    groups: list[list[int]] = []
    for _, first, second in sorted(pairs, key=lambda pair: (-pair[0], *pair[1:])):
        if first not in group_of and second not in group_of:
            groups.append(group_of.setdefault(first, [first]))
        for row, other in ((first, second), (second, first)):
            if row not in group_of:
                group_of[row] = group_of[other]
                group_of[row].append(row)
    return [_confusion([tools[row] for row in sorted(group)]) for group in groups]


def _neighbours(texts: Sequence[set[str]]) -> Iterator[tuple[float, int, int]]:
    """Yields the cosine and the two rows, for each text and the few nearest of those that are like it."""
    postings = Postings([bag(dict.fromkeys(words, 1)) for words in texts])
    # In a small catalogue, a word that two tools share would otherwise count for almost nothing.
    postings.weights = (1 + postings.rarity()) ** 2
    sizes = np.sqrt(np.bincount(postings.rows, postings.weights, len(texts))).clip(1e-9)
    for row, words in enumerate(texts):
        cosines = postings.scores(words) / (sizes * sizes[row])
        cosines[row] = 0
        alike = np.flatnonzero(cosines >= _ALIKE)
        for other in alike[np.argsort(-cosines[alike], kind="stable")[:_NEIGHBOURS]].tolist():
            yield round(float(cosines[other]), 2), min(row, other), max(row, other)


def _confusion(tools: list[Tool]) -> Confusion:
    sources = {tool.source for tool in tools}
    return Confusion([tool.name for tool in tools], sources.pop() if len(sources) == 1 else None)
