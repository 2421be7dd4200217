"""Chooses how a large value is shown: paged verbatim, as passages, or as a digest of its data."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from agentreach.core.codec import Json, JsonObject, as_text
from agentreach.results.budget import Budget
from agentreach.results.main_part import main_part
from agentreach.results.paging import Pager, how_to_read, line_count
from agentreach.text import parsing, paths
from agentreach.text.html import readable
from agentreach.text.parsing import is_source
from agentreach.text.plurals import counted

log = logging.getLogger("agentreach")

_ROOM_FOR_ADVICE = 300
_QUERY_OPTIONS = "path, filter, fields, sort, group, aggregate, search, offset, limit"
_LONGEST_COMPARED = 1_000_000
"""A text is split into passages once more to be compared by meaning, which is too slow for a longer text."""


@dataclass(frozen=True)
class Focus:
    """What the model is looking for, which decides the parts of a large result that are shown."""

    intent: str = ""
    request: str = ""
    """The session's last request. With the arguments, it replaces a missing intent for data, but not for text."""
    arguments: tuple[Json, ...] = ()
    required: frozenset[str] = frozenset()
    """Fields that the tool's output schema requires."""
    is_file: bool = False
    """Whether a text comes from a file. It is then quoted verbatim, so that what the model copies matches."""
    is_brief: bool = False
    """Whether source code that is read with an intent is shown as excerpts, since a first page would be too short."""
    similarities: Mapping[str, float] = field(default_factory=dict)
    """How close each of the `candidate_passages` is to the intent in meaning, if a model has compared them."""

    @property
    def asked(self) -> str:
        """The question to match: the intent, or else the last request and the call's string arguments."""
        given = (str(value)[:100] for value in self.arguments if isinstance(value, str))
        return self.intent or " ".join([self.request, *given])


def shape(value: Json, focus: Focus, request: JsonObject, budget: Budget) -> str:
    """Shortens a value to fit a budget, and tells the model how to read the rest.

    An error in here is logged and gives only that advice, since the tool has already run and its call must not fail.

    Args:
        value: The data or text.
        focus: What the model is looking for.
        request: The arguments of `read_result` that lead to this value.
        budget: The tokens that the text may use.
    """
    try:
        return _shape(value, focus, request, budget)
    except Exception:
        log.exception("A result could not be shaped")
        return _advice("Not shown", request, budget)


def prose(value: Json, focus: Focus, budget: Budget) -> str | None:
    """Returns as much of a document as fits, for a model to summarise, or None for data and source code."""
    text = _document(value, focus)
    return text if text is None or budget.holds(text) else _excerpts(text, focus, budget, numbered=False)


def candidate_passages(value: Json, focus: Focus, most: int) -> list[str]:
    """Returns up to `most` passages of a document that are worth comparing with the intent by meaning."""
    from agentreach.results.digest.text import Passages

    text = main_part(value)[1]
    if not isinstance(text, str) or len(text) > _LONGEST_COMPARED or parsing.holds_records(text):
        return []
    # A file is quoted as it is, even if it is a web page.
    text = _document(text, focus, as_written=focus.is_file)
    return Passages(text, focus.asked, numbered=False, verbatim=focus.is_file).candidates(most) if text else []


def _document(value: Json, focus: Focus, *, as_written: bool = False) -> str | None:
    text = main_part(value)[1]
    if not isinstance(text, str) or is_source(text, focus.arguments) or parsing.structure(text):
        return None
    return readable(text) if not as_written and parsing.is_html(text) else text


def _shape(value: Json, focus: Focus, request: JsonObject, budget: Budget) -> str:
    steps, part = main_part(value)
    if not isinstance(part, str):
        return _digest(value, focus, request, budget)
    if not steps:
        return _text(part, focus, request, budget)
    # An object that is mostly one text, such as a file with its name or a command's output with its status.
    rest, room = _without(value, steps), budget.of(budget.tokens / 3)
    head = text if room.holds(text := as_text(rest)) else _digest(rest, focus, request, room)
    inner = request | {"path": paths.join(request.get("path", ""), paths.render(steps))}
    body = part if budget.after(head).holds(part) else _text(part, focus, inner, budget.after(head))
    return f"{head}\n{body}"


def _without(value: JsonObject, steps: list[paths.Step]) -> JsonObject:
    key = str(steps[0])
    return value | {key: _without(value[key], steps[1:]) if steps[1:] else "<below>"}


def _text(text: str, focus: Focus, request: JsonObject, budget: Budget) -> str:
    if not focus.intent or ((is_code := is_source(text, focus.arguments)) and not focus.is_brief):
        return Pager(request, budget).lines(text)
    if is_code or focus.is_file:
        options = _QUERY_OPTIONS if not is_code and parsing.holds_records(text) else "search, context, offset, limit"
        advice = _advice(f"Excerpts of {counted(line_count(text), 'line')}", request, budget, options)
        return f"{_excerpts(text, focus, budget.after(advice), numbered=True, verbatim=True)}\n{advice}".lstrip("\n")
    notes: list[str] = []
    if data := parsing.structure(text, notes):
        if not notes:
            return _digest(data, focus, request, budget)
        head = budget.of(budget.tokens / 3).clip(f"[{' '.join(notes)}]")
        return f"{head}\n{_digest(data, focus, request, budget.after(head))}"
    is_page = parsing.is_html(text)
    what = "Excerpts of the page's text" if is_page else f"Excerpts of {counted(line_count(text), 'line')}"
    advice = _advice(what, request, budget, "search, offset, limit")
    text = readable(text) if is_page else text
    return f"{_excerpts(text, focus, budget.after(advice), numbered=not is_page)}\n{advice}".lstrip("\n")


def _excerpts(text: str, focus: Focus, budget: Budget, *, numbered: bool, verbatim: bool = False) -> str:
    # This and `data_view` are imported on first use, since a process with only small results needs neither.
    from agentreach.results.digest.text import Passages

    return Passages(text, focus.asked, numbered=numbered, verbatim=verbatim).view(budget, focus.similarities)


def _digest(data: Json, focus: Focus, request: JsonObject, budget: Budget) -> str:
    from agentreach.results.digest.data import data_view

    advice = _advice("Most rows and fields are left out", request, budget, _QUERY_OPTIONS)
    return f"{data_view(data, focus.asked, focus.required, budget.after(advice))}\n{advice}".lstrip("\n")


def _advice(what: str, request: JsonObject, budget: Budget, options: str = "") -> str:
    if options and budget.tokens >= _ROOM_FOR_ADVICE:
        return f"[{what}. More: {how_to_read(request)} with {options}]"
    return f"[Partial. More: {how_to_read(request)}]"
