"""Pins tools ahead of the search results, by a hint, the operator's rules, feedback, or a tool's own name."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agentreach.config.models import RoutingRule
from agentreach.core.tool import Catalog

_NAME, _TAUGHT, _RULE, _HINT = range(4)


def plain(text: str) -> str:
    """Normalises a text's Unicode form, spacing and case, so that requests can be compared."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


class Pin(NamedTuple):
    """The reason why a tool is put ahead of everything that search finds."""

    rank: tuple[int, int, int]
    """The highest rank goes first. It holds the kind of pin, the rule's priority and the tool's priority."""
    why: str


class Rules:
    """Matches requests against the operator's routing rules and the names of the tools."""

    def __init__(self, rules: Iterable[RoutingRule], catalog: Catalog) -> None:
        self._catalog = catalog
        self._rules = [(rule, _any_of(rule.keywords), rule.intent and plain(rule.intent)) for rule in rules]
        self.may_backtrack = any(rule.pattern and rule.pattern.search_may_backtrack for rule, _, _ in self._rules)
        """Whether a rule's pattern can be slow even on a short request."""

    def pins(self, text: str, hint: str, taught: Mapping[str, str]) -> dict[str, Pin]:
        """Returns the strongest pin of each tool that the request or hint picks, by the tool's name.

        Args:
            text: The request.
            hint: The caller's hint, which may be empty.
            taught: The tool that feedback gave for each earlier request.
        """
        request = plain(text)
        found = [(hint, _HINT, 0, "the hint names it"), (text, _NAME, 0, "the request is its name")]
        found.append((taught.get(request, ""), _TAUGHT, 0, "feedback gave it for this request"))
        for rule, keywords, intent in self._rules:
            if intent in (request, plain(hint)):
                found.append((rule.tool, _HINT, rule.priority, f"intent '{rule.intent}'"))
            elif keywords and (keyword := keywords.search(request)):
                found.append((rule.tool, _RULE, rule.priority, f"keyword '{keyword[0]}'"))
            elif rule.pattern and rule.pattern.search(text):
                found.append((rule.tool, _RULE, rule.priority, f"pattern '{rule.pattern.pattern}'"))
        return {
            tool.name: Pin((kind, priority, tool.spec.priority), why)
            for name, kind, priority, why in sorted(found, key=lambda each: each[1:3])
            if (tool := self._catalog.named(name))
        }


def _any_of(keywords: list[str]) -> re.Pattern[str] | None:
    """Compiles a pattern that finds any keyword as a whole word, so that `art` is not found in `start`.

    Chinese has no spaces, so a Chinese keyword matches anywhere.
    """
    edge = r"(?:(?<![a-z0-9])|(?![a-z0-9]))"
    choices = "|".join(re.escape(plain(keyword)) for keyword in keywords)
    return re.compile(f"{edge}(?:{choices}){edge}") if keywords else None
