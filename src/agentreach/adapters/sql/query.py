"""Translates a statement's `:name` placeholders into each driver's notation.

Values never enter the statement's text.

An absent argument becomes its schema's `default` or NULL, so `(:status IS NULL OR status = :status)` is an optional
filter. A list in `IN (:name)` or `NOT IN (:name)` becomes its members, and may be empty. Any other list or an object
becomes JSON text, or an array where PostgreSQL expects one. `{"base64": "AP8="}` becomes bytes. Text for a date, UUID
or decimal column is parsed by the database.

PostgreSQL takes a parameter as text where the statement implies no type, as in `concat('%', :word, '%')`. For a number
there, write `:n::bigint`.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Literal, NamedTuple

from agentreach.adapters.values import as_list, as_text, labelled_bytes
from agentreach.core.codec import Json, JsonObject

Dialect = Literal["sqlite", "postgres", "mysql"]

# What is left open runs to the end of the text, which keeps a scan linear.
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_LITERAL: Mapping[Dialect, str] = {
    "sqlite": r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]?""",
    "postgres": r"""\bE'(?:\\.|[^'\\]|'')*+'?|'[^']*'|"[^"]*"|(?<![\w$])(?P<tag>\$\w*\$).*?(?:(?P=tag)|\Z)""",
    "mysql": r"""'(?:\\.|[^'\\])*+'?|"(?:\\.|[^"\\])*+"?|`[^`]*`|\#[^\n]*""",
}
_MEMBERSHIP = r"\b(?P<operator>(?:NOT\s+)?IN)\s*(?P<open>\(\s*)?:(?P<list>[^\W\d]\w*)(?(open)\s*\))"
_VALUE = r"(?<![:\w]):(?P<name>[^\W\d]\w*)(?P<null_test>(?=\s+IS\s+(?:NOT\s+)?NULL\b))?"
_NO_ROWS = "SELECT NULL FROM (SELECT 1) AS one_row WHERE 1 = 0"


class Slot(NamedTuple):
    """A placeholder: the argument that it names, and how the statement uses that argument."""

    name: str
    role: Literal["value", "null test", "IN", "NOT IN"]
    """The slot of an `IN (:name)` stands for that whole phrase, and takes a list."""


class Query:
    """A statement that is split into text and placeholders. Comments and quoted text hold no placeholders."""

    def __init__(self, text: str, dialect: Dialect) -> None:
        self.parts: list[str | Slot] = []
        end = 0
        for match in re.finditer(f"{_COMMENT}|{_LITERAL[dialect]}|{_MEMBERSHIP}|{_VALUE}", text, re.I | re.S):
            if match["list"]:
                slot = Slot(match["list"], "IN" if match["operator"].upper() == "IN" else "NOT IN")
            elif match["name"]:
                slot = Slot(match["name"], "value" if match["null_test"] is None else "null test")
            else:
                continue
            self.parts += [text[end : match.start()], slot]
            end = match.end()
        self.parts.append(text[end:])
        self.slots = list(dict.fromkeys(part for part in self.parts if isinstance(part, Slot)))
        self.names = {slot.name for slot in self.slots}
        self.untyped: dict[Slot, frozenset[int]] = {}
        """The slots whose type PostgreSQL could not infer, with the indexes in `parts` where each is sent as text."""

    def positional(self, values: JsonObject) -> tuple[str, list[object]]:
        """Returns the statement with a `?` for each value, and those values in order."""
        text, bound = [], []
        for part in self.parts:
            if isinstance(part, str):
                text.append(part)
            elif part.role in ("IN", "NOT IN"):
                members = as_list(values[part.name])
                text.append(f"{part.role} ({', '.join('?' * len(members)) or _NO_ROWS})")
                bound += members
            else:
                text.append("?")
                bound.append(values[part.name])
        return "".join(text), [_bindable(value) for value in bound]


class AdHocQuery(Query):
    """A statement that a model wrote. It has no placeholders, and a driver lets nothing of it outlast the call.

    Args:
        text: The statement.
        seconds: The time after which the database itself stops the statement.
    """

    def __init__(self, text: str, seconds: float) -> None:
        self.parts, self.slots, self.names, self.untyped = [text], [], set(), {}
        self.seconds = seconds


def blank_comments_and_quotes(text: str, dialect: Dialect) -> str:
    """Returns a statement with spaces in place of its comments and quoted parts."""
    return re.sub(f"{_COMMENT}|{_LITERAL[dialect]}", lambda match: " " * len(match[0]), text, flags=re.I | re.S)


def _bindable(value: Json) -> object:
    if (binary := labelled_bytes(value)) is not None:
        return binary
    too_wide = isinstance(value, int) and not -(2**63) <= value < 2**63
    return as_text(value) if too_wide or isinstance(value, dict | list | Decimal) else value
