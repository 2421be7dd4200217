"""How likely the first candidate is to be the tool that was meant.

It is a logistic model, fitted by `python -m benchmarks.routing --fit` on public requests, some of them out of scope,
against catalogues from three tools to thousands.
"""

import math
from typing import NamedTuple


class Evidence(NamedTuple):
    """What is known of the first candidate."""

    lead: float
    """Log odds against all the other tools together."""
    rival: float
    """The best other tool's share, of the request or of any part of it."""
    lexical: float
    explained: float
    """How much of the request, by its telling words, the tool matches."""
    similarity: float
    choices: float
    """The logarithm of the number of tools."""
    constant: float = 1


LEXICAL = Evidence(0.5, -1, 0.5, 3, 0, 0, -2)
FUSED = Evidence(0.5, -1, 0.5, 3, 3, 0, -3)


def probability(evidence: Evidence, weights: Evidence) -> float:
    odds = math.fsum(weight * value for weight, value in zip(weights, evidence, strict=True))
    return 1 / (1 + math.exp(-max(min(odds, 20), -20)))
