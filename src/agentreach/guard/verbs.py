"""Finds the actions that a user's message asks for, and the words that ask for a tool's action.

Routing finds the tools that a message is about. It cannot tell "did Ana send it?" from "send it to Ana", so a verb must
ask for a write as well, outside any question or prohibition.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

from agentreach.core.identifiers import split_identifier
from agentreach.core.tool import Tool
from agentreach.text.contacts import EMAIL
from agentreach.text.reading import compiled, narrow
from agentreach.text.words import in_english, synonyms, terms

_BREAK = (
    r"[.!?;:,](?:\s|$)|[。\n]|(?<=[^ -~])[!?;,]|[!?;,](?=[^ -~])"
    r"|\b(?:and|then|but|so|unless)\b|然后|并且?|顺便|再|但是?"
)
_COURTESY = (
    r"(?:[\s\"'(*>-]+|\b(?:please|hi|hello|hey|ok|okay|yes|thanks|also|now|just|if (?:so|not)|go ahead|help me"
    r"|(?:can|could|would|will|should|shall) (?:you|i|we)|(?:is it|would it be) possible to|why (?:don.t you|not)"
    r"|how about|(?:i|we|i.d|we.d)(?: would)? (?:want|need|like|should)(?: you)?(?: to)?|let.s|don.t forget to)\b)*"
)
_QUESTION = (
    r"^(?:what|which|who|whom|whose|when|where|why|how|is|are|am|was|were|did|does|has|any|anything|anyone"
    r"|(?:do|have) (?:i|we|you|they))\b|哪|什么|多少|谁|怎么样|是否|有没有|了[吗没]"
)
_LOOKING = (
    r"^(?:show|list|find|search|look|check(?! out)|see|read|summari[sz]e|compare|explain|count|(?:tell|give) me"
    r"|let me know|get(?! rid| back))\b.*?(?:\bto\b|$)|(?:查|看看|看一下|列出|总结|告诉我).*"
)
_FORBIDDING = r"(?:\b(?:don.?t|do not|never|without|no need to|not to|(?:should|must)(?:n.t| not))\b|不要|不用|不许|不准|(?<![特分区性个级类识告])别|勿).*"  # noqa: E501
_BEFORE_NO_REQUEST = "the|an?|my|y?our|his|her|their|this|that|these|those|each|every|last|latest|is|are|was|were|been"
_MONEY = frozenset({"money", "payment", "transaction", "funds"})
_ADDING = frozenset({"create", "add", "send", "post", "write", "request"})
_MOST_CLAUSES = 24
_LONGEST_CLAUSE = 400


class Clause(NamedTuple):
    """A part of a message that may ask for a change."""

    text: str
    verbs: set[str]
    """The words that may be verbs, as `_forms` gives them."""
    opening: str
    """The stem of the first word, where a noun can be a verb, as in "label the issue"."""


class Action(NamedTuple):
    """What a tool does."""

    verb: str
    asked_by: frozenset[str]
    """The words that ask for the tool wherever they stand in a clause."""
    meant_by: frozenset[str]
    """Those of the words that mean this very action, and not just something like it."""
    opened_by: frozenset[str]
    """The words that ask for the tool as the first word of a clause."""


class _Table:
    def __init__(self) -> None:
        self.asked_by: dict[str, set[str]] = {}
        self.meant_by: dict[str, set[str]] = {}
        chinese: set[str] = set()
        for line in (files(__package__) / "verbs.txt").read_text("utf-8").splitlines():
            if not line.startswith("#"):
                verbs, same, alike = (part.split() for part in line.split(":"))
                chinese.update(word for word in (*same, *alike) if not word.isascii())
                for verb in verbs:
                    self.asked_by.setdefault(verb, set()).update(map(_stem, [verb, *same, *alike]))
                    self.meant_by.setdefault(verb, set()).update(map(_stem, [verb, *same]))
        self.chinese = re.compile("|".join(sorted(chinese, key=len, reverse=True)))


_table = cache(_Table)


def clauses(message: str) -> list[Clause]:
    """Returns the parts of a message that are not questions, prohibitions or requests to look something up."""
    if len(message) > (most := _MOST_CLAUSES * _LONGEST_CLAUSE):
        message = f"{message[: most // 2]}\n{message[-most // 2 :]}"
    text = compiled(rf"\S+://[!-~]*\w|{EMAIL}").sub(" ", narrow(message)).lower()
    found = [clause for part in compiled(_BREAK).split(text) for clause in _clause(part[:_LONGEST_CLAUSE].strip())]
    return found if len(found) <= _MOST_CLAUSES else found[: _MOST_CLAUSES // 2] + found[-_MOST_CLAUSES // 2 :]


def action_of(tool: Tool) -> Action:
    """Works out a tool's action from its name, or else from the first word of its description."""
    table = _table()
    name = tool.name.removeprefix(f"{tool.source}_") if tool.source else tool.name
    words = [
        part for word in split_identifier(name) for part in ([word.lower()] if word.isascii() else in_english(word))
    ]
    described = _first_word(tool.spec.description)
    listed = [word for word in words if word in table.asked_by]
    # A name such as `approve_order` begins with a verb that is not listed, and ends with a noun that is.
    is_own_verb = words and (_stem(words[0]) == _stem(described) or (len(words) == 2 and listed == words[1:] != []))
    verb = words[0] if is_own_verb and _stem(described) not in map(_stem, listed) else [*listed, described][0]
    if verb in ("send", "create") and words[-1] in _MONEY and len(words) == 2:
        verb = "pay"
    own = {_stem(word) for word in (verb, *map(_first_word, tool.spec.examples)) if word}
    own |= {word for text in (name, tool.spec.description) for word in table.chinese.findall(text[:2])}
    nouns = {_stem(word) for word in words} if verb in _ADDING or verb not in table.asked_by else set()
    asked_by, meant_by = own | table.asked_by.get(verb, synonyms(list(own))), own | table.meant_by.get(verb, set())
    return Action(verb, frozenset(asked_by), frozenset(meant_by), frozenset(nouns))


def asks_for(clause: Clause, verb: str) -> bool:
    """Says whether a clause has one of the words that ask for a listed verb."""
    return not clause.verbs.isdisjoint(_table().asked_by[verb])


def _clause(text: str) -> Iterator[Clause]:
    text = compiled(_COURTESY).sub("", text, count=1)
    if compiled(_QUESTION).search(text):
        return
    wish = compiled(_LOOKING).sub("", compiled(_FORBIDDING).sub("", text)).strip()
    if verbs := _forms(wish):
        yield Clause(wish, verbs, _stem(_first_word(wish)))


def _forms(text: str) -> set[str]:
    """Returns the stems, two-word phrases and Chinese verbs of a text. A word after `the` or `is` is left out."""
    words = re.findall("[a-z]+", text)
    kept = [word for before, word in pairwise(["", *words]) if not re.fullmatch(_BEFORE_NO_REQUEST, before)]
    # The second word of a phrase may come some way after the first, as in "let the team know".
    phrases = [f"{word}-{later}" for at, word in enumerate(words) for later in words[at + 1 : at + 6]]
    return {*map(_stem, [*kept, *in_english(text)]), *phrases, *_table().chinese.findall(text)} - {""}


def _first_word(text: str) -> str:
    text = text.strip()[:40].lower()
    word = re.match("[a-z]+", text)
    return word[0] if word else "".join(in_english(text)[:1])


def _stem(word: str) -> str:
    return word if "-" in word or not word.isascii() else "".join(terms(word).words[:1]) or word
