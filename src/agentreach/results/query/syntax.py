"""Parses the SQL expressions that filters, groups, aggregates and sort keys are written in."""

import re
from decimal import Decimal
from typing import NamedTuple

from agentreach.core.codec import Json
from agentreach.core.errors import CallError

EXAMPLE = "Write a SQL condition, such as: state = 'open' AND (total > 100 OR name LIKE '%ltd%')"

_TOKEN = re.compile(
    r"""(?P<text>'(?:[^']|'')*')|"(?P<quoted>[^"]*)"|`(?P<field>[^`]*)`"""
    r"""|(?P<bare>(?:\d+(?:-\d+)+|\d\d?/\d\d?/\d\d(?:\d\d)?|\d{4}/\d\d?/\d\d?|\d+(?:\.\d+){2,})(?![\d.]))"""
    r"""|(?P<number>(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?)(?!\w)"""
    r"""|(?P<name>(?:[\w@#]|\[\d+\])(?:[\w.@#]|\[(?:-?\d+|\*?|"[^"]*")\])*)"""
    r"""|(?P<sign><=|>=|<>|!=|==|&&|\|\||[-+*/%<>=(),])|(?P<other>\S)"""
)
_SPELLINGS = {"&&": "and", "||": "or", "ilike": "like", "none": "null", "<>": "!=", "==": "="}
_CONSTANTS = {"null": None, "true": True, "false": False}
_KEYWORDS = {"and", "or", "not", "in", "is", "like", "between", "escape"}
_DEEPEST = 40


class Node(NamedTuple):
    """An operator with its operands, or a leaf: `field`, `quoted`, `number` or `constant`."""

    operator: str
    operands: tuple["Node", ...] = ()
    value: Json = None
    """A leaf's name or value, or a function's name."""
    text: str = ""
    """A leaf or a function call as it was written."""


def parse(text: str) -> Node:
    """Parses an expression, or raises `invalid_params` with advice on how to write it."""
    return _Parser(text).whole()


class _Parser:
    """A recursive descent parser, with one method for each level of precedence."""

    def __init__(self, text: str) -> None:
        self._text, self._at, self._depth = text, 0, 0
        self._tokens = list(_TOKEN.finditer(text))
        for token in self._tokens:
            if token["other"]:
                message = f"The filter has a stray {token[0]} at character {token.start()}. {EXAMPLE}"
                raise CallError("invalid_params", message)
            if token["bare"]:
                message = f"{token[0][:40]} has no quotes, so it would be arithmetic. Write a date or a code in single "
                raise CallError("invalid_params", f"{message}quotes, as in '{token[0][:40]}', and a sum with spaces.")

    def whole(self) -> Node:
        node = self._either()
        if self._at < len(self._tokens):
            raise self._unexpected()
        return node

    def _unexpected(self) -> CallError:
        rest = self._text[self._tokens[self._at].start() :] if self._at < len(self._tokens) else ""
        fault = f"it cannot go on with {rest[:40]}" if rest else "it ends too soon"
        advice = "A field name with spaces goes in `backticks`, and a number has no separators or unit."
        return CallError("invalid_params", f"The filter is not valid: {fault}. {advice} {EXAMPLE}")

    def _take(self, *words: str) -> str | None:
        """Moves past the next token if it is one of these words or signs."""
        word = self._tokens[self._at][0].lower() if self._at < len(self._tokens) else ""
        if (word := _SPELLINGS.get(word, word)) not in words:
            return None
        self._at += 1
        return word

    def _is_at(self, *signs: str) -> bool:
        return self._at < len(self._tokens) and self._tokens[self._at][0] in signs

    def _expect(self, word: str) -> None:
        if not self._take(word):
            raise self._unexpected()

    def _either(self) -> Node:
        if (depth := self._depth) > _DEEPEST:
            raise CallError("invalid_params", f"The filter has more than {_DEEPEST} levels of brackets.")
        self._depth += 1
        parts = [self._both()]
        while self._take("or"):
            parts.append(self._both())
        self._depth = depth
        return Node("or", tuple(parts)) if parts[1:] else parts[0]

    def _both(self) -> Node:
        parts = [self._negation()]
        while self._take("and"):
            parts.append(self._negation())
        return Node("and", tuple(parts)) if parts[1:] else parts[0]

    def _negation(self) -> Node:
        negated = False
        while self._take("not"):
            negated = not negated
        node = self._comparison()
        return Node("not", (node,)) if negated else node

    def _comparison(self) -> Node:
        left = self._sum()
        if sign := self._take("<", "<=", ">", ">="):
            return Node(sign, (left, self._sum()))
        if sign := self._take("=", "!=", "is"):
            negated = sign == "!=" or bool(sign == "is" and self._take("not"))
            node = Node("in", (left, self._sum()))
        else:
            negated = bool(self._take("not"))
            if self._take("in"):
                self._expect("(")
                node = Node("in", (left, *self._list()))
            elif self._take("like"):
                node = Node("like", (left, self._sum(), *([self._sum()] if self._take("escape") else [])))
            elif self._take("between"):
                low = self._sum()
                self._expect("and")
                node = Node("between", (left, low, self._sum()))
            elif negated:
                self._expect("null")
                node = Node("in", (left, Node("constant", text="null")))
            else:
                return left
        return Node("not", (node,)) if negated else node

    def _list(self) -> list[Node]:
        items: list[Node] = []
        while not self._take(")"):
            if items:
                self._expect(",")
            items.append(self._either())
            if items[-1].text.lower() == "select" and items[-1].operator == "field" and not self._is_at(",", ")"):
                raise CallError(
                    "invalid_params", f"No row has a field '{items[-1].text}', and there are no subqueries."
                )
        return items

    def _sum(self) -> Node:
        node = self._product()
        while sign := self._take("+", "-"):
            node = Node(sign, (node, self._product()))
        return node

    def _product(self) -> Node:
        node = self._signed()
        while sign := self._take("*", "/", "%"):
            node = Node(sign, (node, self._signed()))
        return node

    def _signed(self) -> Node:
        negative = False
        while sign := self._take("-", "+"):
            negative ^= sign == "-"
        node = self._atom()
        if negative and node.operator == "number":
            return Node("number", value=node.value.copy_negate(), text=f"-{node.text}")
        return Node("-", (Node("number", value=Decimal(0), text="0"), node)) if negative else node

    def _atom(self) -> Node:
        if self._take("("):
            node = self._either()
            self._expect(")")
            return node
        if word := self._take(*_CONSTANTS):
            return Node("constant", value=_CONSTANTS[word], text=word)
        if self._at == len(self._tokens) or (token := self._tokens[self._at])["sign"] or token[0].lower() in _KEYWORDS:
            raise self._unexpected()
        self._at += 1
        if token["text"]:
            return Node("constant", value=(text := token[0][1:-1].replace("''", "'")), text=text)
        if token["number"]:
            return Node("number", value=Decimal(token[0]), text=token[0])
        if token["name"] and self._take("("):
            operands = tuple(self._list())
            return Node(
                "call", operands, token[0].lower(), self._text[token.start() : self._tokens[self._at - 1].end()]
            )
        name = token[token.lastgroup or 0]
        return Node("field" if token["quoted"] is None else "quoted", value=name, text=name)
