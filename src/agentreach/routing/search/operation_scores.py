"""Tells apart the operations of an API, by a linear model that `python -m benchmarks.operation_weights` fits.

Such tools share nearly all their words, and an everyday request often has none of the rest: "mark the task as done"
means `updateTask`. So they are also scored by their action, their resource and their fields, against the request's
words and grammar.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentreach.routing.search.actions import Action
from agentreach.routing.search.operations import Details, Operations
from agentreach.routing.search.phrasing import phrasing
from agentreach.routing.search.postings import Bag, Floats, Postings, bag


class Weights(NamedTuple):
    """What each feature adds to an operation's log odds."""

    actions: tuple[tuple[float, ...], ...]
    """A line is the request's action and a column is the tool's, in the order of `Action`."""
    resource: float
    """The request names the tool's whole resource, and their actions agree."""
    own_update: float
    """The request names the whole resource and asks for some change, and the tool is that resource's update."""
    nesting: float
    """The logarithm of the number of words in the resource: `task` is meant more often than `task template`."""
    breadth: float
    several: float
    """The request speaks of several things, and the tool lists."""
    negated: float
    """The request undoes something, and so does the tool."""
    creates_indefinite: float
    """The request has "a label", and the tool creates labels."""
    creates_definite: float
    """The request has "the label", and the tool creates labels."""
    lists_definite: float
    """The request has "the label", and the tool lists labels."""
    fields: float
    """BM25 over the names of the arguments. The next three are over their values, the result's fields and the tags."""
    values: float
    outputs: float
    tags: float


class ModeWeights(NamedTuple):
    """The weights that differ between lexical and fused search."""

    lexical: float
    """How much of its lexical score an operation loses, since siblings share their words."""
    headline: float
    """The share of the description's first sentence that the request has."""
    offset: float
    """Keeps an API's operations level with the tools of other sources."""


WEIGHTS = Weights(
    actions=(
        (0.73, -0.6, -2.01, -1.89, -0.67),
        (0.44, 2.48, 0.45, -0.76, 1.94),
        (-0.82, 0.18, 2.61, -0.41, 0.53),
        (-0.68, 0.39, 0.84, 2.06, 0.67),
        (-2.41, 1.42, 0.52, -0.11, 1.31),
        (-1.17, 0.0, -1.18, -1.82, -0.85),
    ),
    resource=1.48,
    own_update=1.41,
    nesting=-0.92,
    breadth=0.43,
    several=0.35,
    negated=1.23,
    creates_indefinite=0.96,
    creates_definite=-1.36,
    lists_definite=-1.12,
    fields=0.64,
    values=4.22,
    outputs=2.44,
    tags=1.35,
)
LEXICAL = ModeWeights(lexical=-0.01, headline=2.22, offset=0.68)
FUSED = ModeWeights(lexical=0.26, headline=-1.24, offset=0.54)
_NOTHING = bag({})


class OperationScorer:
    """Scores the operations in a catalogue. Any other tool scores 0.

    Args:
        operations: The catalogue's operations.
        breadth: How fully each tool is described, as `Index` measures it.
        weights: The model's weights. The score is linear in them.
    """

    def __init__(self, operations: Operations, breadth: Floats, weights: Weights) -> None:
        self._operations = operations
        self._strength = strength = operations.strength
        actions = np.fromiter((each.action for each in operations.each), np.intp)
        sizes = np.fromiter((max(len(each.resource), 1) for each in operations.each), np.float32)
        prior = weights.breadth * breadth + weights.nesting * np.log1p(sizes)
        self._by_action = np.ascontiguousarray(strength * (np.array(weights.actions, np.float32)[:, actions] + prior))
        own = weights.resource * np.eye(len(Action), Action.UNKNOWN, dtype=np.float32)
        own[Action.UNKNOWN, Action.READ] = weights.resource
        own[[Action.UPDATE, Action.OTHER], Action.UPDATE] += weights.own_update
        self._own = np.ascontiguousarray(strength * own[:, actions])
        lists, undoes = np.zeros((2, len(strength)), np.float32)
        for row, each in operations.details.items():
            lists[row], undoes[row] = each.lists, each.undoes
        self._several, self._negated = weights.several * strength * lists, weights.negated * strength * undoes
        self._resources = Postings([bag(dict.fromkeys(each.resource, 1)) for each in operations.each]).weigh_as_shares()
        self._headlines = self._postings(lambda each: each.headline).weigh_as_shares()
        self._headlines.weights *= strength[self._headlines.rows]
        creates = (actions == Action.CREATE) * strength
        self._terms = Postings.joined(
            (self._postings(lambda each: each.fields).weigh_by_bm25(), weights.fields * strength),
            (self._postings(lambda each: each.values).weigh_by_bm25(), weights.values * strength),
            (self._postings(lambda each: each.outputs).weigh_by_bm25(), weights.outputs * strength),
            (self._postings(lambda each: each.tags).weigh_by_bm25(), weights.tags * strength),
            (self._heads("a"), weights.creates_indefinite * creates),
            (self._heads("the"), weights.creates_definite * creates + weights.lists_definite * strength * lists),
        )

    def scores(self, text: str, words: list[str], synonyms: set[str], mode: ModeWeights) -> Floats:
        """Returns what each tool gains or loses as an operation, for a request with these stems and synonyms."""
        said = phrasing(text)
        marked = [*_marked("a", said.indefinite), *_marked("the", said.definite)]
        named = np.minimum(self._resources.scores(words, synonyms), 1)
        scores: Floats = self._by_action[said.action] + self._own[said.action] * named * named * named
        self._terms.add_to(scores, [*words, *marked], synonyms)
        self._headlines.add_to(scores, words, synonyms, mode.headline)
        if said.several:
            scores += self._several
        if said.negated and said.action is not Action.READ:
            scores += self._negated
        return scores + mode.offset * self._strength

    def related(self, words: list[str]) -> NDArray[np.bool_]:
        """Returns which operations have any of these stems in their fields or in the fields of their result."""
        return self._terms.scores(words) > 0

    def _postings(self, part: Callable[[Details], Bag]) -> Postings:
        details = self._operations.details
        return Postings([part(details[row]) if row in details else _NOTHING for row in range(len(self._strength))])

    def _heads(self, article: str) -> Postings:
        return self._postings(lambda each: bag(dict.fromkeys(_marked(article, each.head), 1)))


def _marked(article: str, stems: list[str]) -> list[str]:
    """Returns terms that match a stem only where an article came before it."""
    return [f"{article} {stem}" for stem in stems]
