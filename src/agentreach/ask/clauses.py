"""Finds where a sentence may pass from one request to the next."""

import re
from typing import NamedTuple

from agentreach.ask.mentions import mentions

_MOST = 12
_JOINT = re.compile(
    r"(?P<sure>[,，;；.。]?\s{0,9}(?:\b(?:and )?(?:then|after that|afterwards|finally)\b"
    r"|然后|接着|随后|最后再),?|[,，;；。]\s*再)"
    r"|[,，;；。\n]\s*(?:and\b|并且?)?|\.\s|\band\b|(?<![合兼吞])并(?![发行不非])且?",
    re.IGNORECASE,
)


class Clause(NamedTuple):
    """The position of one clause in a sentence."""

    start: int
    end: int
    sure: bool
    """Whether a word such as "then" leads it. What follows a comma or "and" may only continue the one before."""


def clauses(sentence: str) -> list[Clause]:
    """Splits a sentence into clauses, but never inside a value or a quotation.

    A text with very many clauses is a message or data, and stays whole.
    """
    joints = list(_JOINT.finditer(sentence))
    values = [value for value in mentions(sentence) if value.kind != "name"] if joints else []
    inside = {at for value in values for at in range(value.start, value.end)}
    found, start, sure = [], 0, False
    for joint in joints:
        if joint.start() not in inside:
            if sentence[start : joint.start()].strip():
                found.append(Clause(start, joint.start(), sure))
                sure = False
            start, sure = joint.end(), sure or bool(joint["sure"])
    if sentence[start:].strip():
        found.append(Clause(start, len(sentence), sure))
    return found if 0 < len(found) <= _MOST else [Clause(0, len(sentence), False)]
