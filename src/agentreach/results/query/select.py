"""Applies a query to a value."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from agentreach.core.codec import Json, JsonObject, as_text
from agentreach.core.errors import CallError
from agentreach.core.limits import NESTING
from agentreach.core.patterns import linear_search
from agentreach.core.provenance import Provenance
from agentreach.core.request_budget import checkpoint
from agentreach.files.content import text_of
from agentreach.files.fields import is_content_key, only_content, says_base64
from agentreach.files.json_text import parsed_for_base64
from agentreach.files.selection import Found, as_file, base64_at
from agentreach.results.main_part import main_part
from agentreach.results.paging import line_span
from agentreach.results.query import sql
from agentreach.results.query.cells import Cells
from agentreach.results.query.filters import filtered, named
from agentreach.results.query.groups import Aggregate, grouped
from agentreach.results.query.options import Query, split_names
from agentreach.results.query.records import Limits, Records
from agentreach.text import paths
from agentreach.text.parsing import structure
from agentreach.text.paths import Step

_PIECE = 256 * 1024
_SORT_KEY = re.compile(r"([-+]?)(.*?)(?:[\s:](asc|desc))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Selection:
    """The data that a query selected, with what is needed to page through that data."""

    data: Json
    source: Json
    """The rows, entries or text that `offset` and `limit` were applied to."""
    steps: list[Step]
    """The path from the result to the part that the query was applied to."""
    warnings: tuple[str, ...] = ()
    content: bytes | None = None
    """The bytes that `data` holds, if `data` is base64."""
    base64_fields: frozenset[str] = frozenset()
    """The fields in `data` that hold base64, though the query may have left out what labels them."""


def select(value: Json, query: Query, source: Provenance | None = None, *, as_text: bool = False) -> Selection:
    """Applies a query to a value. Run it through the request's budget, which limits its time.

    Args:
        value: The stored result, which is not changed.
        query: What to select.
        source: Says which file the result was read from, and which of its fields are declared as base64.
        as_text: Whether a base64 field that holds text gives that text even if the query only names the field.

    Raises:
        CallError: The query is invalid or ambiguous, or passes a limit.
    """
    steps, source = paths.parse(query.path or ""), source or Provenance()
    declared, notes = source.base64_fields, list[str]()
    if source.is_json_text and (steps or as_text or query.file or query.narrows):
        value = parsed_for_base64(value)
    if query.file and not query.narrows and (file := as_file(value, steps, source.file, declared)):
        return Selection(file, file, steps)
    if found := _base64_field(value, steps, query, declared):
        is_wanted = found.wants_text or query.narrows or (as_text and found.steps[-1] != "base64")
        if is_wanted and (text := text_of(found.content)):
            if text[1] == "windows-1252":
                notes.append("The file is not Unicode, and was read as Windows-1252.")
            return _select(text[0], query, found.steps, notes)
        if found.wants_text or query.narrows:
            raise CallError("invalid_params", 'This is a file that is not text. Pass it on with {"$from":HANDLE}.')
        field = paths.follow(value, found.steps)
        return Selection(field, field, found.steps, content=found.content)
    value = paths.follow(value, steps, notes=notes)
    if query.narrows and not query.path:
        main = main_part(value)
        # A query that is not about an object's base64 field is about the object itself.
        if not (isinstance(main[1], str) and only_content(value, declared)):
            steps, value = main
    selection = _select(value, query, steps, notes)
    row = value[0] if value and isinstance(value, list) else value
    labelled = [key for key in row if is_content_key(key, row)] if isinstance(row, dict) and says_base64(row) else []
    return replace(selection, base64_fields=declared.union(labelled if query.fields else ()))


def _base64_field(value: Json, steps: list[Step], query: Query, declared: frozenset[str]) -> Found | None:
    """Finds the base64 field that a query is about. A search or a sum on an object with one such field is about it."""
    is_about_content = query.narrows and not (query.needs_records and query.fields and _names_own_field(value, query))
    has_rows = not steps and is_about_content and isinstance(main_part(value)[1], list)
    return base64_at(value, steps, declared, inside=is_about_content and not has_rows)


def _names_own_field(value: Json, query: Query) -> bool:
    holder = paths.at(value, paths.parse(query.path or ""))
    return isinstance(holder, dict) and any(name.partition(".")[0] in holder for name in split_names(query.fields))


def _select(value: Json, query: Query, steps: list[Step], notes: list[str]) -> Selection:
    """Applies every option but the path to the value that the path led to."""
    limits = Limits()
    if isinstance(value, str) and (query.needs_records or (query.search and "\n" not in value.strip())):
        # On one line, as JSON often is, a search by lines would find everything or nothing.
        parsed: Json = structure(value, notes) or value
        is_titled = isinstance(parsed, dict) and parsed.keys() == {"#title", "rows"}
        inner, value = (["rows"], parsed["rows"]) if is_titled else main_part(parsed)
        steps += inner
    if query.needs_records and not isinstance(value, list | dict):
        raise CallError("invalid_params", "This is not a list of records. Use `search`, `offset` and `limit` on it.")
    if query.search:
        value = _search(value, _matcher(query.search, is_regex=query.regex), query, limits)
    if not query.needs_records:
        return Selection(_window(value, query), value, steps, tuple(notes))
    if isinstance(value, dict) and not (query.filter or query.group or query.aggregate or query.sort):
        return _fields_of_object(value, query, limits, steps)
    records = replace(_records(value, limits), date_order=query.date_order, decimal_mark=query.decimal_mark)
    records = _refined(records, query)
    data = _projected(records.only(_window(records.rows, query)), query)
    return Selection(data, records.rows, steps, tuple(dict.fromkeys(notes + records.warnings)))


def _window(value: Json, query: Query) -> Json:
    """Applies `offset` and `limit` to a text's lines, an object's entries or a list's items."""
    start = query.offset or 0
    end = start + query.limit if query.limit else None
    if isinstance(value, str):
        return value[slice(*line_span(value, start, query.limit, query.column))]
    if isinstance(value, dict):
        return dict(islice(value.items(), start, end))
    return value[start:end] if isinstance(value, list) else value


def _records(value: list[Json] | JsonObject, limits: Limits) -> Records:
    """Returns a list's items as rows, or an object's entries as rows that each have their `key`."""
    if isinstance(value, dict):
        items = [item if isinstance(item, dict) else {"value": item} for item in value.values()]
        name = "@key" if any("key" in item for item in items) else "key"
        value = [{name: key} | item for key, item in zip(value, items, strict=True)]
    return Records(value, limits, value, [])


def _fields_of_object(value: JsonObject, query: Query, limits: Limits, steps: list[Step]) -> Selection:
    records = Records([value], limits, [value], [])
    if records.knows(records.unquoted(split_names(query.fields)[0])) or not all(
        isinstance(item, dict) for item in value.values()
    ):
        (picked,) = _projected(records, query)
    else:
        picked = _projected(_records(value, limits), query)
    return Selection(_window(picked, query), picked, steps)


def _refined(records: Records, query: Query) -> Records:
    """Applies the query's filter, groups and sort order."""
    if query.filter:
        records = filtered(records, query.filter)
    if query.group or query.aggregate:
        aggregates = [Aggregate.parse(text) for text in split_names(query.aggregate) or ["count"]]
        groups = grouped(records, split_names(query.group), aggregates)
        records = replace(records, rows=groups, all_rows=groups)
    if keys := split_names(query.sort):
        records = sql.ordered(records, [_sort_key(records, key) for key in keys])
    return records


def _sort_key(records: Records, text: str) -> tuple[Cells, bool]:
    """Parses a sort key, and returns the values to sort by and whether the order is descending."""
    if records.has_key(text):
        return Cells.of(records, text), False
    found = _SORT_KEY.fullmatch(text)
    assert found
    field = re.sub(r"(?i)^(?:count|sum|avg|min|max)\(", lambda call: call[0].lower(), found[2].strip())
    descends = found[1] == "-" or (found[3] or "").lower() == "desc"
    return named(records, "count" if field == "count(*)" else field), descends


def _projected(records: Records, query: Query) -> list[Json]:
    """Returns the rows with only the query's `fields`, or whole if the query names none."""
    columns = {field: records.column(field) for field in map(records.unquoted, split_names(query.fields))}
    if not columns:
        return records.rows
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _matcher(search: str, *, is_regex: bool) -> Callable[[str], bool]:
    if not is_regex:
        return partial(_has_all, list(dict.fromkeys(search.casefold().split())))
    try:
        # A row is searched as one text with a line for each field.
        return linear_search(f"(?im){search}")
    except ValueError as error:
        advice = "Backreferences and lookaround are not supported. For plain words, leave out `regex`."
        problem = str(error).replace("(?im)", "", 1)[:200]
        raise CallError("invalid_params", f"`search` is no regular expression: {problem}. {advice}") from None


def _has_all(words: list[str], text: str) -> bool:
    """Says whether a text has every word. It is searched in pieces, since one search cannot be paused or stopped."""
    missing, overlap = words, max(map(len, words), default=0) if len(text) > _PIECE else 0
    for start in range(0, len(text), _PIECE):
        piece, still = text[start : start + _PIECE + overlap].casefold(), []
        for word in missing:
            checkpoint()
            if word not in piece:
                if start + _PIECE >= len(text):
                    return False
                still.append(word)
        if not (missing := still):
            break
    return not missing


def _with_context(lines: list[str], found: list[int], context: int) -> list[Json]:
    """Returns the matching lines, each marked as a match, among their neighbours. No line appears twice."""
    rows: list[Json] = []
    marked, end, count = set(found), 0, len(lines) - (lines[-1] == "")
    for at in found:
        start, end = max(at - context, end), max(min(at + context + 1, count), at + 1)
        for near in range(start, end):
            rows.append({"line": near + 1, "text": lines[near]} | ({"match": True} if near in marked else {}))
    return rows


def _search(value: Json, is_match: Callable[[str], bool], query: Query, limits: Limits) -> list[Json]:
    def matches(item: Json) -> bool:
        limits.spend(0)
        return is_match("\n".join(map(as_text, item.values()) if isinstance(item, dict) else [as_text(item)]))

    if isinstance(value, str):
        lines = value.split("\n")
        found = [at for at, line in enumerate(lines) if matches(line.removesuffix("\r"))]
        if query.context:
            return _with_context(lines, found, query.context)
        return [{"line": at + 1, "text": lines[at]} for at in found]
    if query.context:
        raise CallError("invalid_params", "`context` is for the lines of a text, and this is data. Leave it out.")
    if isinstance(value, list) or query.needs_records:
        return list(filter(matches, _records(value, limits).rows))
    return list(filter(matches, _leaves(value, ())))


def _leaves(value: Json, path: tuple[Step, ...]) -> Iterator[JsonObject]:
    """Yields each scalar with its path. Anything nested deeper than the usual limit counts as one value."""
    if value and isinstance(value, dict | list) and len(path) < NESTING:
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(child, (*path, step))
    else:
        yield {"path": paths.render(path), "value": value}
