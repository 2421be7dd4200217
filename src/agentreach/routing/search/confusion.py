"""Finds pairs of tools whose descriptions are nearly the same."""

from collections.abc import Sequence

import numpy as np

from agentreach.core.tool import Tool
from agentreach.routing.explanation import Confusion
from agentreach.routing.search.postings import Postings, bag
from agentreach.text.words import LONGEST_TEXT, spaced, terms

_ALIKE = 0.8


def confusions(tools: Sequence[Tool]) -> list[Confusion]:
    """Pairs each tool with its nearest neighbour if the two are alike, and returns the most alike pairs first.

    Tools are compared by their words, so that checking a config needs no embedding model.
    """
    described = [terms(tool.spec.description[:LONGEST_TEXT]).words for tool in tools]
    named = [[*terms(spaced(tool.name)).words, *words] for tool, words in zip(tools, described, strict=True)]
    pairs: dict[tuple[int, int], float] = {}
    for texts in (described, named):
        postings = Postings([bag(dict.fromkeys(words, 1)) for words in texts])
        # In a small catalogue, a word that two tools share would otherwise count for almost nothing.
        postings.weights = (1 + postings.rarity()) ** 2
        sizes = np.sqrt(np.bincount(postings.rows, postings.weights, len(tools))).clip(1e-9)
        for row, words in enumerate(texts):
            cosines = postings.scores(words) / (sizes * sizes[row])
            cosines[row] = 0
            if cosines[other := int(cosines.argmax())] >= _ALIKE:
                pair = min(row, other), max(row, other)
                pairs[pair] = max(pairs.get(pair, 0), round(float(cosines[other]), 2))
    ranked = sorted(pairs.items(), key=lambda item: (-item[1], item[0]))
    return [Confusion(tools[first].name, tools[second].name, cosine) for (first, second), cosine in ranked]
