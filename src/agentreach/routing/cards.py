"""Describes a tool in one line, which is enough for a model to choose by and far shorter than the tool's definition."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, takewhile

from agentreach.core.codec import JsonObject
from agentreach.core.options import PAGES_ARGUMENT
from agentreach.core.outcome import Candidate, Found
from agentreach.core.tool import Tool
from agentreach.pagination.scheme import scheme_of
from agentreach.text.tokens import estimate

SUMMARY_LENGTH = 100
_ANSWER_TOKENS = 550
"""The estimate can be a tenth too low, and an answer should stay within 600 tokens."""
_CARD_TOKENS = 380
_OTHERS = "Other tools, which describe_tool explains:"
_NO_MATCH = (
    "No tool matches these words. Try other words or another language, or list the tools by category, before you tell "
    "the user that this cannot be done."
)
_UNDECIDED = "These are the closest tools, best first. Choose the one that fits, or none:"
"""Among an API's look-alike operations, the first is often right without being clearly ahead."""
_MOST_OPTIONAL = 10

_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?](?= |$)|[。！？]")
_CLAUSE_END = re.compile(r"[ ，、；]")
_MARKUP = re.compile(
    r"</?(?:p|br|b|i|em|strong|code|ul|li|a)\b[^<>]*>|\*\*|^#+ |(?<=\])\(https?:[^()]*\)", re.MULTILINE
)


def summary(tool: Tool) -> str:
    """Returns the tool's description, shortened to one line."""
    return tool.derived(_summary)


def shorten(text: str, length: int = SUMMARY_LENGTH) -> str:
    """Shortens a text to one line: the whole sentences that fit, or else the words that fit and an ellipsis."""
    text = " ".join(_MARKUP.sub(" ", text[: 20 * length]).split())
    if len(text) <= length:
        return text
    for boundary, mark in ((_SENTENCE_END, ""), (_CLAUSE_END, "…")):
        ends = [found.start() if mark else found.end() for found in boundary.finditer(text) if found.end() <= length]
        if ends and ends[-1] >= length // 4:
            return text[: ends[-1]].rstrip(",;:") + mark
    return text[: length - 1] + "…"


def card(tool: Tool, shown: JsonObject, score: float) -> Candidate:
    """Describes a tool as a search candidate. `shown` is the input schema as the caller sees it."""
    required, others = tool.derived(_own_arguments) if shown is tool.spec.input else _arguments(tool, shown)
    return Candidate(tool.name, score, summary(tool), required.copy(), optional=others.copy())


def _own_arguments(tool: Tool) -> tuple[list[str], list[str]]:
    return _arguments(tool, tool.spec.input)


def _arguments(tool: Tool, shown: JsonObject) -> tuple[list[str], list[str]]:
    """Returns the names of the arguments that a card shows as required, and as optional."""
    required = needed(shown)
    others = [] if tool.effect == "read" else [name for name in shown.get("properties", ()) if name not in required]
    if tool.effect == "read" and tool.spec.paginate is not False and tool.derived(scheme_of).is_certain:
        others = [PAGES_ARGUMENT]
    return required, others


def needed(schema: JsonObject) -> list[str]:
    """Returns the names of an object's required members, and of those that an optional request body requires.

    Such a body's fields all depend on the same names, and a call that leaves the whole body out rarely means anything.
    """
    dependents = schema.get("dependentRequired") or {}
    first: list[str] = next(iter(dependents.values()), [])
    together = [name for name in first if name in dependents and all(name in each for each in dependents.values())]
    return list(dict.fromkeys([*schema.get("required", ()), *together]))


def lines(cards: Iterable[Candidate]) -> str:
    """Writes candidates for the model to read, one on each line, as `name(arguments) [effect]: summary`."""
    return "\n".join(map(_line, cards))


def _line(card: Candidate) -> str:
    optional = [f"{name}?" for name in card.optional[:_MOST_OPTIONAL]] + ["…"] * (len(card.optional) > _MOST_OPTIONAL)
    head = f"{card.name}({card.arguments or ', '.join(card.required + optional)})" + (
        f" [{card.effect}]" if card.effect else ""
    )
    return f"{head}: {card.summary}" if card.summary else head


def found_text(found: Found, in_full: int | None = None) -> str:
    """Writes a search's answer for the model, and says whether the first candidate clearly fits.

    Args:
        found: The answer.
        in_full: How many candidates get a card, if not all. The rest are named with the answer's `others`.
    """
    if not found.candidates:
        return _NO_MATCH
    verdict = "The first of these fits best:" if found.confident else _UNDECIDED
    carded = found.candidates[:in_full]
    names = [*(each.name for each in found.candidates[len(carded) :]), *found.others]
    return f"{verdict}\n{lines(carded)}" + (f"\n{_OTHERS} {', '.join(names)}" if names else "")


def fitted(found: Found, *, every_card: bool) -> Found:
    """Words an answer in about 600 tokens: cards for the best candidates, then as many bare names as fit.

    The first candidate always has a card, and every candidate is at least named.

    Args:
        found: The answer, with all the `others` that search found.
        every_card: Whether each candidate has a card whatever that costs, as when the model asked for so many.
    """
    in_full = None if every_card else max(_how_many(map(_line, found.candidates), _CARD_TOKENS), 1)
    answer = Found(found.candidates, found.confident)
    left = _ANSWER_TOKENS - estimate(f"{found_text(answer, in_full)}\n{_OTHERS}")
    answer.others = found.others[: _how_many((f" {name}," for name in found.others), left)]
    answer.text = found_text(answer, in_full)
    return answer


_tokens = lru_cache(maxsize=8192)(estimate)
"""The same names and cards recur in many answers, and estimating them would take as long as the search."""


def _how_many(texts: Iterable[str], tokens: int) -> int:
    """Returns how many of the first texts fit in a number of tokens."""
    return len(list(takewhile(lambda spent: spent <= tokens, accumulate(map(_tokens, texts)))))


def _summary(tool: Tool) -> str:
    return shorten(tool.spec.description)
