"""The text of an answer to `read`: a page of what was selected."""

from itertools import islice

import msgspec

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject, as_text
from agentreach.results import paths
from agentreach.results.budget import Budget
from agentreach.results.digest.shape import Focus, shape
from agentreach.results.paging import Pager
from agentreach.results.query.options import Query
from agentreach.results.query.select import Selection

SMALLEST_BUDGET = 100
"""Below this a page would have no room beside its note, and paging could not advance."""


def page(selection: Selection, query: Query, budget: Budget) -> str:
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


def _small(data: Json, budget: Budget) -> bool:
    """Spares encoding a million rows to learn that they do not fit."""
    return not isinstance(data, list | dict) or len(data) <= budget.tokens


def _request(selection: Selection, query: Query) -> JsonObject:
    request: JsonObject = msgspec.to_builtins(msgspec.structs.replace(query, offset=None, column=0, save_as=None))
    # With an offset and no path, the next request would turn to the main list.
    if query.path is None and (selection.steps or isinstance(selection.source, dict)):
        request["path"] = paths.render(selection.steps) or "$"
    return request


def _large_row(selection: Selection, query: Query, pager: Pager) -> str:
    """A row that is past the budget by itself gets a view, so that paging moves on."""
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
