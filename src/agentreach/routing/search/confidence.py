"""How likely the first candidate is to be the tool that was meant.

It is a logistic model, fitted by `python -m benchmarks.routing` on public requests, some of them out of scope,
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
    explained: float
    """How much of the request, by its telling words, the tool matches."""
    similarity: float
    constant: float = 1


LEXICAL = Evidence(0.48, -1.1, 5.46, 0, -2.29)
FUSED = Evidence(0.39, -1.61, 0.85, 7.09, -3.32)


def probability(evidence: Evidence, weights: Evidence) -> float:
    odds = math.fsum(weight * value for weight, value in zip(weights, evidence, strict=True))
    return 1 / (1 + math.exp(-max(min(odds, 20), -20)))
