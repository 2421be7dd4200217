"""Filters and sorting, by SQLite: models already write its conditions, and it works without holding the GIL.

Only the fields that a query names are loaded, and only row numbers come back, so no value is changed on the way.
A condition is rebuilt from a fixed vocabulary that has no statements, and nothing that makes a value grow.
"""

import re
import sqlite3
from contextlib import closing
from decimal import Decimal

from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.results.numbers import are_numerals
from agentreach.results.pages import as_text
from agentreach.results.query.records import Records

_TOKEN = re.compile(
    r"""(?P<text>'(?:[^']|'')*')|"(?P<quoted>[^"]*)"|`(?P<ticked>[^`]*)`"""
    r"""|(?P<number>\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?!\w)"""
    r"""|(?P<name>(?:[\w@#]|\[\d+\])(?:[\w.@#]|\[(?:-?\d+|\*?|"[^"]*")\])*)(?P<call>\s*\()?"""
    r"""|(?P<sign><=|>=|<>|!=|==|&&|\|\||[-+*/%<>=(),])|(?P<other>\S)"""
)
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "like", "between", "true", "false", "escape"}
_FUNCTIONS = {"abs", "coalesce", "date", "datetime", "instr", "length", "lower", "round", "substr", "trim", "upper"}
_SPELLINGS = {"&&": "AND", "||": "OR", "ilike": "LIKE", "none": "NULL", "!=": "IS NOT", "<>": "IS NOT", "/": "* 1.0 /"}
_SPELLINGS |= {"=": "IS", "==": "IS"}
_EXAMPLE = "Write a SQL condition, such as: state = 'open' AND (total > 100 OR name LIKE '%ltd%')"


def filtered(records: Records, condition: str | JsonObject) -> Records:
    statement = _Statement(records)
    if isinstance(condition, str):
        return statement.run("WHERE " + " ".join(map(statement.token, _TOKEN.finditer(condition))))
    tests = [statement.equality(field, wanted) for field, wanted in condition.items()]
    return statement.run(f"WHERE {' AND '.join(tests)}")


def ordered(records: Records, keys: list[tuple[str, bool]]) -> Records:
    """Each key is a field, and whether it descends. Ties keep their order, so that pages never overlap."""
    statement = _Statement(records)
    terms = [f"{statement.field(field)} {'DESC' if descends else 'ASC'} NULLS LAST" for field, descends in keys]
    return statement.run(f"ORDER BY {', '.join(terms)}, rowid")


class _Statement:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._columns: dict[str, list[Json]] = {}
        self._values: list[Json] = []

    def field(self, name: str) -> str:
        if name not in self._columns:
            self._columns[name] = self._records.column(name)
        return f"c{list(self._columns).index(name)}"

    def value(self, value: Json) -> str:
        self._values.append(_storable(value))
        return "?"

    def equality(self, field: str, wanted: Json) -> str:
        if isinstance(wanted, dict):
            raise CallError("invalid_params", f"A filter object can only test for equality. {_EXAMPLE}")
        if isinstance(wanted, list):
            return f"{self.field(field)} IN ({', '.join(map(self.value, wanted))})"
        return f"{self.field(field)} IS {self.value(wanted)}"

    def token(self, found: re.Match[str]) -> str:
        if found["name"]:
            return self._word(found["name"], "(" if found["call"] else "")
        match found.lastgroup:
            case "text":
                return self.value(found[0][1:-1].replace("''", "'"))
            case "number":
                return self.value(int(found[0]) if found[0].isdecimal() else float(found[0]))
            case "ticked":
                return self.field(found["ticked"])
            case "quoted":
                # Models put double quotes around both fields and text. After a comparison, it is text.
                compared = re.search(r"(?:[=<>]|like)\s*$", found.string[: found.start()], re.IGNORECASE)
                is_field = not compared and self._records.knows(found["quoted"])
                return self.field(found["quoted"]) if is_field else self.value(found["quoted"])
            case "sign":
                return _SPELLINGS.get(found[0], found[0])
        raise CallError("invalid_params", f"The filter has a stray {found[0]} at character {found.start()}. {_EXAMPLE}")

    def _word(self, name: str, bracket: str) -> str:
        word = name.lower()
        if word in _KEYWORDS or word in _SPELLINGS or (bracket and word in _FUNCTIONS):
            return f"{_SPELLINGS.get(word, word)} {bracket}"
        if bracket:
            raise CallError("invalid_params", f"There is no function {name}. Use {', '.join(sorted(_FUNCTIONS))}.")
        try:
            return self.field(name)
        except CallError as error:
            error.message += f" Text goes in 'single quotes', and a field with spaces in `backticks`. {_EXAMPLE}"
            raise

    def run(self, clause: str) -> Records:
        rows, limits = self._records.rows, self._records.limits
        typed = [_typed(values) for values in self._columns.values()]
        declared = "".join(f", c{number} {affinity}" for number, (affinity, _) in enumerate(typed))
        with closing(sqlite3.connect(":memory:")) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 200)
            database.set_progress_handler(limits.overdue, 2000)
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


def _typed(values: list[Json]) -> tuple[str, list[Json]]:
    """The affinity under which SQLite compares the values as a person would, and the values as it can hold them."""
    stored = [_storable(value) for value in values]
    texts = [value for value in stored if isinstance(value, str)]
    if not texts or are_numerals(texts):
        return "NUMERIC", [None if value == "" else value for value in stored]
    return "TEXT" if len(texts) == len(stored) - stored.count(None) else "", stored


def _storable(value: Json) -> Json:
    if isinstance(value, Decimal):
        return float(value)
    # As a float, an id past 64 bits would equal its neighbours.
    return (
        as_text(value) if isinstance(value, dict | list) or (isinstance(value, int) and abs(value) >= 2**63) else value
    )
