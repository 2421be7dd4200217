"""What settles a request before any search: a hint, the operator's rules, feedback, or a tool's own name."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agentreach.config.models import RoutingRule
from agentreach.core.tool import Catalog

_NAME, _TAUGHT, _RULE, _HINT = range(4)


def plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


class Pin(NamedTuple):
    """Puts a tool before all that search finds."""

    rank: tuple[int, int, int]
    """The highest goes first: by kind, then the rule's priority, then the tool's."""
    why: str


class Rules:
    def __init__(self, rules: Iterable[RoutingRule], catalog: Catalog) -> None:
        self._catalog = catalog
        self._rules = [(rule, _any_of(rule.keywords), rule.intent and plain(rule.intent)) for rule in rules]

    def pins(self, text: str, hint: str, taught: Mapping[str, str]) -> dict[str, Pin]:
        """By tool name. `taught` has the tool that feedback gave for each request."""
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
    """`art` is not found in `start`. Chinese has no spaces, so there any place will do."""
    edge = r"(?:(?<![a-z0-9])|(?![a-z0-9]))"
    choices = "|".join(re.escape(plain(keyword)) for keyword in keywords)
    return re.compile(f"{edge}(?:{choices}){edge}") if keywords else None
