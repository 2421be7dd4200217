"""Reads the grammar of a request, which says what its search terms do not.

"Add a label" and "add the label" have the same terms, but only the first asks for a new label.
"""

import re
from typing import NamedTuple

from agentreach.routing.search.actions import Action, requested
from agentreach.text.words import terms

_SEVERAL = re.compile(r"\b(?:which|who|any|all|list|many|find|search|[a-z]{2,}[^\Wsui]s)\b|哪些|几|所有|列出")
_NEGATION = re.compile(r"\b(?:un[a-z]{3,}|off|out|down|away|stop|no|don)\b|取消|不")
_DEFINITE = re.compile(r"\b(?:the|this|that|my|our) (\w+(?: \w+)?)|[这那把给](.*)")
_INDEFINITE = re.compile(r"\b(?:an?|another|new|some) (\w+(?: \w+)?)")


class Phrasing(NamedTuple):
    """What the grammar of a request says."""

    action: Action
    several: bool
    """Whether the request has a plural, or a word such as `which`."""
    negated: bool
    """Whether the request undoes or ends something, as `take down` and `unpin` do."""
    definite: list[str]
    """The stems of the things that exist already, as `label` in `the label`."""
    indefinite: list[str]
    """The stems of the things that may not exist yet, as `label` in `a label`."""


def phrasing(text: str) -> Phrasing:
    """Returns what the grammar of a request says."""
    text = text.casefold()
    definite = " ".join(english or chinese for english, chinese in _DEFINITE.findall(text))
    indefinite = " ".join(_INDEFINITE.findall(text))
    return Phrasing(
        requested(text),
        several=bool(_SEVERAL.search(text)),
        negated=bool(_NEGATION.search(text)),
        definite=terms(definite).words if definite else [],
        indefinite=terms(indefinite).words if indefinite else [],
    )
