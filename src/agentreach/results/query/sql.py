"""Filters and sorting, by SQLite: models already write its conditions, and it works without holding the GIL.

Only the fields that a query names are loaded, and only row numbers come back, so no value is changed on the way.
A condition is rebuilt from a fixed vocabulary that has no statements, and nothing that makes a value grow.
"""

import re
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import takewhile

from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.results.query.cells import Use, column, storable
from agentreach.results.query.records import Records

_TOKEN = re.compile(
    r"""(?P<text>'(?:[^']|'')*')|"(?P<quoted>[^"]*)"|`(?P<ticked>[^`]*)`"""
    r"""|(?P<number>(?:(?<=[=<>(,])\ ?-)?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?!\w)"""
    r"""|(?P<name>(?:[\w@#]|\[\d+\])(?:[\w.@#]|\[(?:-?\d+|\*?|"[^"]*")\])*)(?P<call>\s*\()?"""
    r"""|(?P<sign><=|>=|<>|!=|==|&&|\|\||[-+*/%<>=(),])|(?P<other>\S)"""
)
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "like", "between", "true", "false", "escape"}
_FUNCTIONS = {"abs", "coalesce", "date", "datetime", "instr", "length", "lower", "round", "substr", "trim", "upper"}
_SPELLINGS = {"&&": "AND", "||": "OR", "ilike": "LIKE", "none": "NULL", "!=": "IS NOT", "<>": "IS NOT", "/": "* 1.0 /"}
_SPELLINGS |= {"=": "IS", "==": "IS"}
_EXAMPLE = "Write a SQL condition, such as: state = 'open' AND (total > 100 OR name LIKE '%ltd%')"
_EQUALITY = {"=", "==", "!=", "<>", "in"}
_ORDER = {"<", "<=", ">", ">=", "between"}
_ARITHMETIC = {"+", "-", "*", "/", "%"}
# SQLite's own know only ASCII's cases, and search in quadratic time.
_TEXT_FUNCTIONS: dict[str, Callable[..., str | int]] = {
    "instr": lambda text, part: text.find(part) + 1,
    "lower": str.lower,
    "trim": str.strip,
    "upper": str.upper,
}
_LONG_TEXT = 1000
_MOST_CHOICES = 10_000
_MOST_STEPS_A_ROW = 4_000_000_000


def filtered(records: Records, condition: str | JsonObject) -> Records:
    statement = _Statement(records)
    if isinstance(condition, str):
        tokens = list(_TOKEN.finditer(condition))
        return statement.run("WHERE " + " ".join(statement.token(tokens, at) for at in range(len(tokens))))
    tests = [statement.equality(field, wanted) for field, wanted in condition.items()]
    return statement.run(f"WHERE {' AND '.join(tests)}")


def ordered(records: Records, keys: list[tuple[str, bool]]) -> Records:
    """Each key is a field, and whether it descends. Ties keep their order, so that pages never overlap."""
    statement = _Statement(records)
    use = Use(as_quantity=True, as_rank=True)
    terms = [f"{statement.field(field, use)} {'DESC' if down else 'ASC'} NULLS LAST" for field, down in keys]
    return statement.run(f"ORDER BY {', '.join(terms)}, rowid")


def _literal(token: re.Match[str]) -> Json:
    match token.lastgroup:
        case "text":
            return token[0][1:-1].replace("''", "'")
        case "number":
            return int(token[0]) if token[0].lstrip(" -").isdecimal() else float(token[0])
    return token["quoted"]


def _word(token: re.Match[str]) -> str:
    return (token["name"] or token[0]).lower()


def _use(tokens: list[re.Match[str]], at: int) -> Use:
    """What is done with the field at `at`, going by the tokens around it."""
    function = _word(tokens[at - 1]) if at and tokens[at - 1]["call"] else ""
    if function in ("length", "substr", *_TEXT_FUNCTIONS):
        return Use(as_written=True, as_length=function == "length")
    after = (token for token in tokens[at + 1 :] if _word(token) not in ("not", "(", ",", "-"))
    operator = next(map(_word, after), "")
    if any(_word(token) in _ARITHMETIC for token in tokens[max(at - 1, 0) : at + 2]):
        return Use(as_quantity=True)
    operands = tuple(takewhile(lambda value: value is not None, map(_literal, after)))
    if at > 1 and _word(tokens[at - 1]) in _ORDER and operator not in _EQUALITY | _ORDER:
        operator, operands = "<", tuple(value for value in [_literal(tokens[at - 2])] if value is not None)
    has_text = any(isinstance(value, str) for value in operands)
    if operator in _EQUALITY:
        return Use(operands, as_written=has_text)
    if has_text or operator not in _ORDER:
        return Use(as_written=operator.endswith("like"), as_quantity=function in ("abs", "round"))
    return Use(as_number=bool(operands), as_quantity=True)


def _on_text(function: Callable[..., str | int], *values: Json) -> str | int | None:
    return None if None in values else function(*map(str, values))


class _Statement:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._columns: dict[tuple[str, Use], tuple[str, list[Json]]] = {}
        self._values: list[Json] = []

    def field(self, name: str, use: Use) -> str:
        if (name, use) not in self._columns:
            self._columns[name, use] = column(self._records, name, use)
        return f"c{list(self._columns).index((name, use))}"

    def value(self, value: Json) -> str:
        self._values.append(storable(value))
        return "?"

    def equality(self, field: str, wanted: Json) -> str:
        if isinstance(wanted, dict):
            raise CallError("invalid_params", f"A filter object can only test for equality. {_EXAMPLE}")
        choices = tuple(map(storable, wanted if isinstance(wanted, list) else [wanted]))
        if len(choices) > _MOST_CHOICES:
            raise CallError("too_large", f"A filter may list {_MOST_CHOICES:,} values for a field.")
        name = self.field(field, Use(choices, as_written=any(isinstance(each, str) for each in choices)))
        return f"coalesce({name} IN ({', '.join(map(self.value, choices))}), {name} IS NULL AND {None in choices})"

    def token(self, tokens: list[re.Match[str]], at: int) -> str:
        found, word = tokens[at], _word(tokens[at])
        if found["name"] and (word in _KEYWORDS or word in _SPELLINGS):
            return f"{_SPELLINGS.get(word, word)} {found['call'] or ''}"
        if found["call"]:
            return self._call(word, tokens[at + 1 : at + 2])
        if found["sign"]:
            return _SPELLINGS.get(word, word)
        if found["other"]:
            raise CallError("invalid_params", f"The filter has a stray {word} at character {found.start()}. {_EXAMPLE}")
        name = found["name"] or found["ticked"]
        # Models put double quotes around both fields and text. After a comparison, it is text.
        if found["quoted"] and not (at and _word(tokens[at - 1]) in {*_EQUALITY, *_ORDER, "like", "ilike"}):
            name = found["quoted"] if self._records.knows(found["quoted"]) else None
        if name is None:
            return self.value(_literal(found))
        try:
            return self.field(name, _use(tokens, at))
        except CallError as error:
            if error.code == "invalid_params":
                error.message += f" Text goes in 'single quotes', and an odd field name in `backticks`. {_EXAMPLE}"
            raise

    def _call(self, function: str, following: list[re.Match[str]]) -> str:
        if function not in _FUNCTIONS:
            raise CallError("invalid_params", f"There is no function {function}. Use {', '.join(sorted(_FUNCTIONS))}.")
        # A field's length is worked out as it is loaded, since a list's is its number of items.
        of_field = any(token.lastgroup in ("name", "ticked", "quoted") for token in following)
        return "(" if function == "length" and of_field else f"{function}("

    def _pace(self, clause: str) -> int:
        """Instructions between looks at the time. SQLite cannot stop within a row, and LIKE is slow on long text."""
        texts = (value for _, values in self._columns.values() for value in values if isinstance(value, str))
        longest = max(map(len, texts), default=0)
        if longest * (len(clause) + sum(len(str(value)[:200]) for value in self._values)) > _MOST_STEPS_A_ROW:
            raise CallError("too_large", "The filter is too long for texts of this size. Shorten it, or use `search`.")
        return 1 if longest > _LONG_TEXT else 2000

    def run(self, clause: str) -> Records:
        rows, limits, typed = self._records.rows, self._records.limits, self._columns.values()
        declared = "".join(f", c{number} {affinity}" for number, (affinity, _) in enumerate(typed))
        with closing(sqlite3.connect(":memory:")) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 200)
            for name, function in _TEXT_FUNCTIONS.items():
                for arguments in (1, 2):
                    database.create_function(name, arguments, partial(_on_text, function), deterministic=True)
            database.set_progress_handler(limits.overdue, self._pace(clause))
            try:
                database.execute("PRAGMA temp_store = MEMORY")
                database.execute(f"CREATE TABLE t (n INTEGER PRIMARY KEY{declared})")
                cells = zip(range(len(rows)), *(values for _, values in typed), strict=True)
                database.executemany(f"INSERT INTO t VALUES (?{', ?' * len(typed)})", cells)
                return self._records.only(
                    [rows[n] for (n,) in database.execute(f"SELECT n FROM t {clause}", self._values)]
                )
            except sqlite3.Error as error:
                limits.spend(0)
                raise CallError("invalid_params", f"The filter is not valid ({error}). {_EXAMPLE}") from None
