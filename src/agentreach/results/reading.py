"""Writes the text of an answer to `read_result`, which is one page of what the query selected."""

from dataclasses import replace
from itertools import islice

import msgspec

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject, as_text
from agentreach.files.display import description, readable
from agentreach.files.fields import may_hold_base64
from agentreach.results.budget import Budget
from agentreach.results.digest.shape import Focus, shape
from agentreach.results.paging import Pager
from agentreach.results.query.options import Query
from agentreach.results.query.select import Selection
from agentreach.text import paths

SMALLEST_BUDGET = 100
"""The smallest budget for a page. With less, the note would leave no room for rows, and paging could not advance."""


def page(selection: Selection, payload: bytes, query: Query, budget: Budget) -> str:
    """Returns the whole selection as text if it fits the budget, and otherwise its first page.

    Args:
        selection: What the query selected.
        payload: The selection's data as JSON.
        query: The query.
        budget: The tokens that the text may use.
    """
    selection = _without_base64(selection, payload)
    data, source, offset = selection.data, selection.source, query.offset or 0
    is_whole = not isinstance(data, str | list | dict) or len(data) == len(source)
    if is_whole and _small(data, budget) and budget.holds(text := as_text(data)):
        return text
    pager = Pager(_request(selection, query), budget.with_margin())
    if not isinstance(data, list | dict):
        return pager.lines(as_text(source), offset, query.limit, query.column)
    if isinstance(data, list):
        text, count = pager.rows(map(codec.encode, data), "[]", offset, len(source))
    else:
        text, count = pager.rows((codec.encode(dict([item]))[1:-1] for item in data.items()), "{}", offset, len(source))
    return text if count or not data else _large_row(selection, query, pager)


def _without_base64(selection: Selection, payload: bytes) -> Selection:
    if selection.content is not None:
        described = description(selection.content)
        return Selection(shown := described.get("text", described), shown, selection.steps)
    data = selection.data
    if isinstance(data, str) or not (selection.base64_fields or may_hold_base64(payload)):
        return selection
    shown = readable(data, selection.base64_fields)
    return replace(selection, data=shown, source=shown if selection.source == data else selection.source)


def _small(data: Json, budget: Budget) -> bool:
    """Returns False for a container with more items than the budget has tokens, to avoid encoding it in vain."""
    return not isinstance(data, list | dict) or len(data) <= budget.tokens


def _request(selection: Selection, query: Query) -> JsonObject:
    """Returns the `read_result` arguments that select the same data again, without the position."""
    request: JsonObject = msgspec.to_builtins(msgspec.structs.replace(query, offset=None, column=0, save_as=None))
    # With an offset and no path, the next request would turn to the main list.
    if query.path is None and (selection.steps or isinstance(selection.source, dict)):
        request["path"] = paths.render(selection.steps) or "$"
    return request


def _large_row(selection: Selection, query: Query, pager: Pager) -> str:
    """Returns a digest of a row that exceeds the budget by itself, so that paging can move past that row."""
    data, offset = selection.data, query.offset or 0
    note = pager.note("Rows", offset, offset + 1, len(selection.source))
    step, row = next(islice(data.items(), 1)) if isinstance(data, dict) else (offset, data[0])
    request, room = {"handle": query.handle}, pager.budget.after(note)
    head = "This row is past the budget: name `fields`, or raise `budget`."
    if not (query.needs_records or query.search or any(isinstance(each, slice) for each in selection.steps)):
        request["path"] = paths.render([*selection.steps, step])
        head = f"{request['path']}:"
    view = f"{head}\n{shape(row, Focus(query.search or ''), request, room.after(head))}"
    return f"{room.clip(view)}\n{note}"
