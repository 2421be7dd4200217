"""Refuses a model's query that could reshape a masked value until no mask recognises it.

While a mask hides anything from the model, a column that holds masked values can only be selected whole in the
outermost query, counted, sorted, grouped, or tested for equality or NULL. So a query can still confirm a guess.

To learn which columns those are, Reach reads the first 10,000 rows of the columns that a query uses in other ways. In a
longer table, it also takes every JSON column to hold masked values, and under a mask with `patterns` every text column.
The exception is a text column with at most 1,000 different values in at most 1,000,000 rows, such as a status, which
Reach checks in full. A view can offer what a model needs of any other, in a column of another type.

A mask with `from: record` refuses nothing. The audit keeps such a query, or one that renames a masked column, without
its result.
"""

import re
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter

from agentreach.adapters.sql.catalog import Catalog, Fetch
from agentreach.adapters.sql.column_use import ColumnUse
from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Declined, Oversize
from agentreach.core.nesting import provenance_of
from agentreach.core.provenance import Provenance
from agentreach.core.spec import Mask
from agentreach.redaction.masks import Masker
from agentreach.redaction.withheld import texts_in
from agentreach.util.threads import run_in_thread

_ROWS_READ = 10_000
_ROWS_GROUPED = 1_000_000
_FEW_VALUES = 1000
_STRUCTURED_TYPE = re.compile(r"json|xml|hstore|record", re.I)
_TEXT_TYPE = re.compile(r"char|text|string|clob|blob|binary|bytea|^(any)?$", re.I)
_INDIRECT_READ = re.compile(
    r"""\bU&["']|(?:query|table|schema|database|cursor)_to_xml|ts_stat\b|ts_rewrite|crosstab|connectby|xpath_table"""
    r"|pg_stats|pg_statistic|column_stat(?:istic)?s\b|sqlite_stat[34]|sqlite_dbpage",
    re.I,
)
"""Finds the ways to read a table's values without writing its name: escapes, SQL in strings, and statistics."""
_ADVICE = (
    "Such a column can only be selected whole in the outermost SELECT, counted, sorted, grouped, or tested with =, IN "
    "or IS NULL. Name the columns that a subquery needs, and use no whole rows, block comments or backslashes."
)


async def check_masked_values(call: Call, catalog: Catalog, fetch: Fetch, masks: Sequence[Mask]) -> None:
    """Refuses a query that could get round a mask for the model, and withholds one that could from the record.

    Args:
        call: The call, whose `sql` is the model's query.
        catalog: The queries for this kind of database.
        fetch: Runs one of those queries.
        masks: The masks that apply to the call.
    """
    find = partial(_exposure, catalog, fetch, call.arguments["sql"])
    if reason := await find([mask for mask in masks if mask.hide_from != "record"]):
        raise CallError("forbidden", f"Not run: {reason}")
    if await find([mask for mask in masks if mask.hide_from == "record"]):
        provenance_of(call).absorb(Provenance(withheld=True, public=texts_in(call.arguments)), grants=False)


async def _exposure(catalog: Catalog, fetch: Fetch, text: str, masks: Sequence[Mask]) -> str | None:
    """Returns why a query could show masked values in a form that the masks would miss, or None if it could not."""
    if not masks:
        return None
    if indirect := _INDIRECT_READ.search(text):
        return f"the operator masks some values here, so a query cannot use {indirect[0]}."
    masker, has_patterns = Masker(masks), any(mask.patterns for mask in masks)
    for columns in await run_in_thread(_at_risk, text, await fetch(catalog.readable_columns), masker, has_patterns):
        if named := next((each for each in columns if masker.hides_field(each["name"])), None):
            return _reason(named, "is masked")
        table, quote = columns[0], catalog.quoted
        listed = ", ".join(f"{quote(each['name'])} AS c{number}" for number, each in enumerate(columns))
        source = f"{quote(table['schema'])}.{quote(table['table'])}"
        try:
            rows = await fetch(f"SELECT {listed} FROM {source} LIMIT {_ROWS_READ + 1}")
        except (Declined, Oversize):
            return _reason(table, "could not be checked for masked values")
        for number, column in enumerate(columns):
            values = [row[f"c{number}"] for row in rows]
            has_masked = await run_in_thread(_has_masked, masker, values)
            if not has_masked and len(rows) > _ROWS_READ and _may_hold_masked(column["type"], values, has_patterns):
                if (every := await _every_value(catalog, fetch, source, column, values)) is None:
                    return _reason(column, "is too long to be checked for masked values")
                has_masked = await run_in_thread(_has_masked, masker, every)
            if has_masked:
                return _reason(column, "holds values that the operator masks")
    return None


async def _every_value(
    catalog: Catalog, fetch: Fetch, source: str, column: JsonObject, sample: list[Json]
) -> list[Json] | None:
    """Returns each different value of a long table's text column, or None if there are too many values or rows."""
    if _STRUCTURED_TYPE.search(column["type"]) or len(set(map(codec.encode, sample))) > _FEW_VALUES:
        return None
    rows = f"SELECT {catalog.quoted(column['name'])} AS v FROM {source} LIMIT {_ROWS_GROUPED + 1}"
    try:
        groups = await fetch(
            f"SELECT min(v) AS one, count(*) AS n FROM ({rows}) AS t "
            f"GROUP BY {catalog.exact_value} LIMIT {_FEW_VALUES + 1}"
        )
    except (Declined, Oversize):
        return None
    is_whole = len(groups) <= _FEW_VALUES and sum(each["n"] for each in groups) <= _ROWS_GROUPED
    return [each["one"] for each in groups] if is_whole else None


def _at_risk(text: str, readable: list[JsonObject], masker: Masker, has_patterns: bool) -> list[list[JsonObject]]:
    """Returns, table by table, the columns whose masks the query could get round, if they hold anything masked."""
    use, found, owner = ColumnUse(text), [], itemgetter("schema", "table")
    for (_, table), group in groupby(sorted(readable, key=owner), owner):
        if use.names(table):
            columns = {each["name"]: each for each in group}
            reshaped = set(use.reshaped(table, columns))
            named = [name for name in columns if masker.hides_field(name) and (name in reshaped or use.renames(name))]
            others = [name for name in sorted(reshaped) if has_patterns or _may_have_fields(columns[name]["type"])]
            found.append([columns[name] for name in named or others])
    return [columns for columns in found if columns]


def _may_have_fields(type: str) -> bool:
    return bool(_STRUCTURED_TYPE.search(type) or _TEXT_TYPE.search(type))


def _has_masked(masker: Masker, values: list[Json]) -> bool:
    distinct = {codec.encode(value): value for value in values}
    return any(masker.apply(value) is not value for value in distinct.values())


def _may_hold_masked(type: str, values: list[Json], has_patterns: bool) -> bool:
    """Says whether the rows that were not read could hold masked values. SQLite and MariaDB keep JSON as text."""
    if _STRUCTURED_TYPE.search(type) or (has_patterns and _TEXT_TYPE.search(type)):
        return True
    return any(isinstance(value, str) and value.lstrip().startswith(("{", "[")) for value in values)


def _reason(column: JsonObject, problem: str) -> str:
    return f"{column['owner']}.{column['name']} {problem}. {_ADVICE}"
