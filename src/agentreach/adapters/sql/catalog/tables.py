"""Lists and describes tables in one form for every database."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.model import suggest

Fetch = Callable[..., Awaitable[list[JsonObject]]]
"""Runs a query with the keyword arguments as its `:name` values, and returns all its rows."""

_QUOTES = re.compile(r'["`\[\]]')


@dataclass(frozen=True, kw_only=True)
class Catalog:
    """The queries that read one kind of database's catalog. Those about one table take its `:schema` and `:name`."""

    product: str
    tables: str
    """Gives `schema`, `name`, `table` as a query writes it, `type`, and perhaps `estimated_rows` and `comment`."""
    columns: str
    """Gives `name`, `type`, `nullable`, `default`, and perhaps `comment`."""
    indexes: str
    """Gives `name`, `primary`, `unique`, `column` and perhaps `where`, with a row for each column of each index."""
    foreign_keys: str
    """Gives `name`, `table`, `column`, `target` and `target_column` for the keys that leave or reach the table."""
    definitions: str
    """Gives `kind` and `text` for the table's checks and triggers, and for the statement that defines it."""
    named_tables: str
    """Gives each of `:names` that is the name of a table."""
    readable_columns: str
    """Gives the `name`, `type`, `schema`, `table` and `owner`, as a query writes that, of each readable column."""
    privileges: Callable[[Fetch], Awaitable[tuple[str, list[str]]]]
    """Returns the role's name, and its rights that reach beyond a read-only transaction."""
    exact_value: str
    """An expression of the column `v` that is equal only for identical values, whatever the column's collation."""
    hiding_advice: str = "Grant the role SELECT on the other columns only, or on a view without these."
    quote: str = '"'

    def quoted(self, name: str) -> str:
        """Returns a name as a query must write it."""
        return self.quote + name.replace(self.quote, self.quote * 2) + self.quote


async def list_tables(catalog: Catalog, fetch: Fetch, search: str) -> list[JsonObject]:
    """Returns the tables and views that the role can read, and that have `search` in their name or comment."""
    tables = await fetch(catalog.tables)
    return [_summary(each) for each in tables if search.casefold() in _searched_text(each)]


async def describe_table(catalog: Catalog, fetch: Fetch, written: str) -> JsonObject:
    """Returns a table's definition. Raises CallError, with the nearest name, if there is no such table."""
    table = _find(await fetch(catalog.tables), written)
    columns, index_columns, key_columns, definitions = [
        await fetch(query, schema=table["schema"], name=table["name"])
        for query in (catalog.columns, catalog.indexes, catalog.foreign_keys, catalog.definitions)
    ]
    described = _summary(table)
    described["columns"] = [_filled(column | {"nullable": bool(column["nullable"])}) for column in columns]
    for first, rows in _grouped(index_columns, "name"):
        names = [row["column"] for row in rows]
        if first["primary"]:
            described["primary_key"] = names
        else:
            index = {"name": first["name"], "columns": names, "unique": bool(first["unique"])}
            described.setdefault("indexes", []).append(_filled(index | {"where": first.get("where")}))
    for first, rows in _grouped(key_columns, "table", "name"):
        key = {"columns": [row["column"] for row in rows], "target_columns": [row["target_column"] for row in rows]}
        if first["table"] == table["table"]:
            described.setdefault("foreign_keys", []).append({"target": first["target"], **key})
        else:
            described.setdefault("referenced_by", []).append({"table": first["table"], **key})
    for each in filter(itemgetter("text"), definitions):
        if each["kind"] == "definition":
            described["definition"] = each["text"]
        else:
            described.setdefault(each["kind"], []).append(each["text"])
    return described


def _find(tables: list[JsonObject], written: str) -> JsonObject:
    """Finds a table by its name as listed, or else by a name that fits only that table, in any case and quotes."""
    found = [each for each in tables if each["table"] == written] or [
        each
        for each in tables
        if _bare(written) in map(_bare, (each["table"], each["name"], f"{each['schema']}.{each['name']}"))
    ]
    if len(found) == 1:
        return found[0]
    if found:
        names = ", ".join(each["table"] for each in found)
        raise CallError("invalid_params", f"Several tables have that name. Choose from: {names}.")
    advice = suggest(written, (each["table"] for each in tables))
    raise CallError("invalid_params", f"There is no table '{written}' that can be read. {advice}")


def _bare(name: str) -> str:
    return _QUOTES.sub("", name).strip().casefold()


def _searched_text(table: JsonObject) -> str:
    return f"{table['table']}\n{table.get('comment') or ''}".casefold()


def _summary(table: JsonObject) -> JsonObject:
    return _filled({key: table.get(key) for key in ("table", "type", "estimated_rows", "comment")})


def _filled(row: JsonObject) -> JsonObject:
    return {key: value for key, value in row.items() if value is not None}


def _grouped(rows: list[JsonObject], *keys: str) -> list[tuple[JsonObject, list[JsonObject]]]:
    """Returns each run of rows that agree on the keys, together with its first row."""
    groups = (list(group) for _, group in groupby(rows, itemgetter(*keys)))
    return [(group[0], group) for group in groups]
