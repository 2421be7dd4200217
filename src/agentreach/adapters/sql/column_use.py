"""Finds the columns whose values a query could reshape, as `substr`, a cast or a JSON operator does.

A few uses leave a value whole or reveal none of it: selecting it in the outermost query, counting, sorting, grouping,
and testing it for equality or NULL. Any other use counts as reshaping. This is no parser, so whatever it does not
understand counts as reshaping every column of the tables that the query names.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

_PART = r"""(?:[^\W\d]\w*|"(?:[^"]|"")*+"|`(?:[^`]|``)*+`|'(?:[^']|'')*+')"""
_TOKEN = re.compile(
    r"--[ ][^\r\n]*+(?=\r?\n|\Z)"
    rf"|(?P<name>{_PART}(?:\.(?:{_PART}|\*))*+)"
    r"|(?P<code>\d[\w.]*+|[-+*/<>=!:|&]++|[^ \t\r\n])"
)
_DIALECTS_DIFFER = re.compile(r"""/\*|--|[#$\[@"'`]|[^\0-~]|^\d.*[^\d.]|^\.""")
"""Finds code that the databases would split in different ways, or that a quote leaves open."""
_QUOTES = re.compile(r"""["'`]""")
# PostgreSQL ignores the end of a long name.
_LONGEST_KEY = 15

_SET_OPERATIONS = {"union", "intersect", "except"}
_CLAUSES = {"select", "from", "where", "group", "having", "window", "order", "limit", "offset", "fetch", "for"}
_JOINS = {"join", "left", "right", "inner", "full", "cross", "natural", "on", "using"}
_ENDS = {",", ")", ";", "", *_SET_OPERATIONS, *_CLAUSES, *_JOINS}
_BEFORE_TEST = {"where", "having", "on", "when", "and", "or", "not", "("}
_EQUALITY = {"=", "<>", "!="}


@dataclass(frozen=True, slots=True)
class _Token:
    text: str
    """In lower case. It is empty beyond the ends of the query."""
    parts: tuple[str, ...] = ()
    """The keys of a name's dotted parts. A string can be such a part, or an alias."""
    clause: str = ""
    """The clause of the innermost parentheses. It is `by` for any sorting or grouping, and empty in an expression."""
    is_outermost: bool = False


def key(name: str) -> str:
    """Returns a form of a name that is the same for all spellings that a database may take for that name."""
    return _folded(name)[:_LONGEST_KEY]


class ColumnUse:
    """What one query does with the columns of the tables that it names."""

    def __init__(self, text: str) -> None:
        self._folded = _folded(text)
        found = [match for match in _TOKEN.finditer(text) if match.lastgroup]
        self._is_understood = "\\" not in text and not any(_DIALECTS_DIFFER.search(m["code"] or "") for m in found)
        self._tokens = list(_tokens(found))
        words = {token.text for token in self._tokens}
        self._reads_rows = not (self._is_understood and words.isdisjoint({"select", "table"}))
        self._is_compound = any(each.is_outermost and each.text in _SET_OPERATIONS for each in self._tokens)
        self._places: dict[str, list[int]] = {}
        for at, token in enumerate(self._tokens):
            for part in token.parts:
                self._places.setdefault(part, []).append(at)

    def names(self, table: str) -> bool:
        """Says whether the query may read rows of a table."""
        start = key(table)
        end = r"(?!\w)" if len(start) < _LONGEST_KEY else ""
        return (
            self._reads_rows
            and start in self._folded
            and bool(re.search(rf"(?<![^\W\d]){re.escape(start)}{end}", self._folded))
        )

    def reshaped(self, table: str, columns: Collection[str]) -> list[str]:
        """Returns those of a table's columns that the query may reshape."""
        keys = {column: key(column) for column in columns}
        if not self._is_understood or self._has_inner_star() or self._uses_whole_rows(key(table), keys):
            return list(columns)
        return [column for column in columns if not self._stays_whole(keys[column])]

    def renames(self, column: str) -> bool:
        """Says whether the query gives a column another name."""
        return any(self._alias_at(at) for at in self._places.get(key(column), ()))

    def _alias_at(self, at: int) -> int | None:
        """Returns where the alias of the name at a place stands, which is after `AS` or alone in a select list."""
        if self._text(at + 1) == "as":
            return min(at + 2, len(self._tokens) - 1)
        is_listed = self._tokens[at].clause == "select" and self._text(at + 2) in (",", "from")
        is_name = is_listed and len(self._tokens[at + 1].parts) == 1 and self._text(at + 1) not in _ENDS
        return at + 1 if is_name else None

    def _text(self, at: int) -> str:
        return self._tokens[at].text if 0 <= at < len(self._tokens) else ""

    def _stays_whole(self, column: str) -> bool:
        """Says whether each use of a column is harmless, under its own name and under its aliases."""
        names, seen, declarations = [column], {column}, set[int]()
        for name in names:
            for at in self._places.get(name, ()):
                if self._text(at - 1) == "as" or at in declarations:
                    continue
                if name in self._tokens[at].parts[:-1] or not self._is_harmless(at):
                    return False
                if alias := self._alias_at(at):
                    declarations.add(alias)
                    aliases = set(self._tokens[alias].parts) - seen
                    names += aliases
                    seen |= aliases
        return True

    def _is_harmless(self, at: int) -> bool:
        token, before, after = self._tokens[at], self._text(at - 1), self._text(at + 1)
        is_alone = after in (",", "from") or self._alias_at(at)
        if token.clause == "select" and before in ("select", "distinct", ",") and is_alone:
            return token.is_outermost and not self._is_compound
        if token.clause == "by" and before in ("by", ","):
            return after in _ENDS or after in ("asc", "desc", "nulls")
        opening = at - 2 if before == "distinct" else at - 1
        return (
            (before in _BEFORE_TEST and (after in _EQUALITY or after in ("is", "in")))
            or (before in _BEFORE_TEST and (after, self._text(at + 2)) == ("not", "in"))
            or (before in _EQUALITY and token.clause != "select" and (after in _ENDS or after in ("and", "or")))
            or (self._text(opening - 1) in ("count", "using") and (self._text(opening), after) == ("(", ")"))
        )

    def _has_inner_star(self) -> bool:
        """Says whether `*` stands anywhere but in the outermost select list, `count(*)` or `EXISTS (SELECT * …)`."""
        return any(
            not (self._is_harmless(at) or self._text(at - 3) == "exists")
            for at, token in enumerate(self._tokens)
            if token.text.endswith("*") and (token.parts or self._text(at + 1) in (",", "from"))
        )

    def _uses_whole_rows(self, table: str, columns: Mapping[str, str]) -> bool:
        """Says whether a table's rows are used as values, as in `to_json(t)`, or its columns renamed by position."""
        names, declarations, known = {table}, set(), {*columns.values(), "*"}
        for at in self._places.get(table, ()):
            token = self._tokens[at]
            if token.parts[-1] == table and token.clause == "from" and self._text(at - 1) in ("from", "join", ","):
                alias = at + 2 if self._text(at + 1) == "as" else at + 1
                if self._text(at + 1) not in _ENDS:
                    if self._text(alias + 1) not in _ENDS or not self._text(alias):
                        return True
                    names.update(self._tokens[alias].parts)
                    declarations.add(alias)
                declarations.add(at)
        for name in names:
            for at in set(self._places.get(name, ())) - declarations:
                # PostgreSQL reads `t.to_json` as `to_json(t)`.
                if (last := self._tokens[at].parts[-1]) != name and last not in known:
                    return True
                is_value = last == name and self._text(at - 1) != "as"
                if is_value and (not self._is_harmless(at) or self._alias_at(at)):
                    return True
        return False


def _folded(text: str) -> str:
    letters = unicodedata.normalize("NFKD", _QUOTES.sub(" ", text).casefold())
    return " ".join("".join(letter for letter in letters if not unicodedata.combining(letter)).split())


def _tokens(found: list[re.Match[str]]) -> Iterator[_Token]:
    """Yields a query's tokens, each with the clause that it is in."""
    clauses, betweens, last = [""], [0], _Token("")
    for match in found:
        text = match[0].lower()
        parts = tuple(map(key, re.findall(rf"{_PART}|\*", match[0]))) if match["name"] else ()
        if parts and last.text == "as":
            # Even a keyword can be an alias.
            text = f'"{text}"'
        elif text.startswith("'") and len(parts) == 1:
            parts = ()
        elif text == "(":
            # What WITHIN GROUP sorts is an argument of its function.
            clauses.append("within group" if last.text == "group" else "")
            betweens.append(0)
        elif text == ")" and len(clauses) > 1:
            del clauses[-1], betweens[-1]
        elif text == "between" or (text == "and" and betweens[-1]):
            betweens[-1] += 1 if text == "between" else -1
            text = "between"
        elif text == "from" and last.text == "distinct":
            text = "="
        elif text == "by" and last.text in ("group", "order", "partition") and clauses[-1] != "within group":
            clauses[-1] = "by"
        elif text == "select" or (text in _CLAUSES and text not in ("group", "order") and clauses[-1]):
            clauses[-1] = text
        last = _Token(text, parts, clauses[-1], len(clauses) == 1)
        yield last
