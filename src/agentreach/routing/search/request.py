"""Splits a request into the separate things that it asks for, and compares its vectors with the tools' vectors."""

import re
from typing import NamedTuple

import numpy as np

from agentreach.routing.search.postings import Floats
from agentreach.text.words import synonyms, terms

_BREAK = re.compile(
    r"[.!?;]\s|[。？！；\n]|\b(?:and|also|then|as well as|plus|additionally)\b|并且?|然后|以及|另外|同时|顺便|还有|再",
    re.IGNORECASE,
)
_MOST_PARTS = 6
_AVERAGING = 0.44


class Embedded(NamedTuple):
    """A request's vectors, and the tools' vectors from the same model."""

    vectors: Floats
    tools: Floats
    floor: float
    """The cosine that this model gives unrelated texts."""

    def similarity(self, others: Floats, averaged: Floats) -> Floats:
        """Returns the request's similarity to each of `others`, scaled to 0 for unrelated texts and 1 for equal texts.

        `averaged` is how many requests went into each of `others`. An average is nearer to every request, and would
        crowd out the tools that have no examples or lessons.
        """
        # For so few vectors, this is faster than one product of matrices.
        cosines: Floats = np.array([others @ vector for vector in self.vectors])
        unearned = _AVERAGING * self.floor * averaged / (averaged + 3)
        return (cosines - self.floor) / (1 - self.floor) - unearned


class Request:
    """A request and its terms. The first of `texts` is the whole request, and any others are its parts."""

    def __init__(self, text: str) -> None:
        pieces = _BREAK.split(text)
        analysed = ((piece.strip(), terms(piece)) for piece in pieces if len(pieces) > 1)
        parts = [(piece, found) for piece, found in analysed if found.words]
        parts = sorted(parts, key=lambda part: -len(part[1].words))[:_MOST_PARTS] if len(parts) > 1 else []
        self.texts = [text, *(piece for piece, _ in parts)]
        self.terms = [terms(text), *(found for _, found in parts)]
        self.synonyms = [synonyms(each.words) for each in self.terms]
        self.embedded: Embedded | None = None
