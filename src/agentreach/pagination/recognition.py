"""Recognises that an answer is one page of several, and works out how to ask for the next."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qs, urljoin, urlsplit

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.pages import Page, Response
from agentreach.core.tool import Tool
from agentreach.pagination.scheme import SIZES, Scheme, is_integer, plain, scheme_of
from agentreach.text import paths
from agentreach.util import large_json

_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_RELATIONS = re.compile(r""";\s*rel\s*=\s*(?:"([^"]*)"|([^\s",;]+))""", re.IGNORECASE)
_URL = re.compile(r"https?://|[/?]")

# The names are in order of preference, and in the spelling that `plain` gives.
_ROWS = ("items", "data", "results", "value", "values", "records", "rows", "edges", "nodes", "hits", "content", "list")
_SECTIONS = frozenset(
    {"meta", "metadata", "responsemetadata", "pagination", "paging", "page", "pages", "pageinfo", "info"}
    | {"links", "cursor", "cursors", "next", "nextpage", "total"}
)
"""The objects in which an answer describes its paging."""
_NEXT_URLS = (
    *("next", "nexturl", "nextlink", "odatanextlink", "nextpage", "nextpageurl", "nextpageuri", "nextrecordsurl"),
    *("nexthref", "nexturi"),
)
_NEXT_CURSORS = (
    *("nextcursor", "nextpagetoken", "nexttoken", "nextcontinuationtoken", "nextmarker", "nextpagecursor"),
    *(
        "nextafter",
        "nextoffset",
        "endcursor",
        "aftercursor",
        "continuationtoken",
        "next",
        "nextpage",
        "after",
        "cursor",
    ),
)
_MORE = ("hasmore", "hasnextpage", "hasnext", "hasmorepages", "moreresults", "more")
_LAST = ("islast", "islastpage", "last")
_TOTALS = ("totalcount", "totalitems", "totalresults", "totalrecords", "totalelements", "totalentries", "odatacount")
_VAGUE_TOTALS = ("total", "totalsize", "totalvalue", "count")
"""These may as well be an amount of money, so they count only for a tool that has paging arguments."""
_PAGE_COUNTS = ("totalpages", "pagecount", "lastpage", "numpages", "pages")
_PAGE_NUMBERS = ("page", "currentpage", "pagenumber", "number")
_HEADERS = {
    name: plain(name.removeprefix("x-"))
    for name in ("x-total-count", "x-total", "x-next-page", "x-next-cursor", "next-cursor", "x-next-page-token")
} | {"x-wp-total": "totalcount", "x-total-pages": "totalpages", "x-continuation-token": "continuationtoken"}
_SIGNS_OF_PAGING = frozenset({*_NEXT_URLS, *_NEXT_CURSORS, *_MORE, *_LAST, *_TOTALS})

_PAGING_HEADERS = frozenset({"link", *_HEADERS})

_DEEPEST = 3
_MOST_FIELDS = 50
"""An object with more fields is a record, or is keyed by data. It is no wrapper around rows."""


def is_surely_whole(call: Call, data: Json, response: Response) -> bool:
    """Says quickly that nothing in a small HTTP answer or in its tool speaks of paging, as is true of most answers."""
    if call.route == "page" or call.tool.derived(_is_paged) or response.document is not None:
        return False
    return not (response.has_any_header(_PAGING_HEADERS) or (type(data) is dict and _has_sign(data, "", _DEEPEST)))


def _is_paged(tool: Tool) -> bool:
    return bool(tool.spec.paginate or tool.derived(scheme_of).position)


def _has_sign(fields: JsonObject, section: str, depth: int) -> bool:
    if _names_paging(section, *fields):
        return True
    for key, child in fields.items():  # noqa: SIM110 (a generator costs as much again, on every call)
        if type(child) is dict and depth and _has_sign(child, key, depth - 1):
            return True
    return False


@lru_cache(512)
def _names_paging(section: str, *keys: str) -> bool:
    """Says whether any of an object's keys is a sign of paging. A back end's objects come in few shapes."""
    return not _SIGNS_OF_PAGING.isdisjoint(plain(start + key) for key in keys for start in ("", section))


def recognise(call: Call, data: Json, response: Response | None, earlier: int | None) -> Page | None:
    """Returns an answer's place among the pages of its result, or None if nothing suggests that it is a page.

    Args:
        call: The call, with its final arguments.
        data: What the back end answered.
        response: The HTTP response that the answer came in, if there was one.
        earlier: How many rows the earlier pages held, if that is known.
    """
    scheme = call.tool.derived(scheme_of)
    if response is None and isinstance(data, str) and data[:100].lstrip().startswith(("{", "[")):
        # An MCP server often gives JSON as text.
        with suppress(ValueError, RecursionError, CallError):
            data = large_json.decode(data)
    path, rows = _rows(data, scheme)
    has_links = response is not None and response.header("link") is not None
    if rows is None and not has_links:
        return None
    return _Answer(call, scheme, Page(data, path, rows), response, earlier).page()


def _rows(data: Json, scheme: Scheme) -> tuple[list[paths.Step], list[Json] | None]:
    if scheme.settings.rows:
        path = paths.parse_setting(scheme.settings.rows)
        if isinstance(rows := paths.at(data, path), list):
            return path, rows
    if isinstance(data, list):
        return [], data
    return max(_lists(data, []), key=_likelihood, default=([], None))


def _lists(value: Json, path: list[paths.Step]) -> Iterator[tuple[list[paths.Step], Any]]:
    if isinstance(value, dict) and len(path) < _DEEPEST and len(value) <= _MOST_FIELDS:
        for key, child in value.items():
            if isinstance(child, list) and key != "links":
                yield [*path, key], child
            elif isinstance(child, dict):
                yield from _lists(child, [*path, key])


def _likelihood(found: tuple[list[paths.Step], Any]) -> tuple[bool, bool, int]:
    path, rows = found
    return path[-1] in _ROWS, bool(rows) and isinstance(rows[0], dict), len(rows)


def _fields(value: Json, path: list[paths.Step], section: str = "", depth: int = 0) -> Iterator[tuple[str, Json]]:
    """Yields the plain values around the rows, each by its own name and by that name after its section's."""
    if not isinstance(value, dict) or depth > _DEEPEST or len(value) > _MOST_FIELDS:
        return
    for key, child in value.items():
        name = plain(str(key))
        if isinstance(child, dict) and (name in _SECTIONS or key in path):
            yield from _fields(child, path, name, depth + 1)
        elif not isinstance(child, dict | list):
            yield name, child
            yield section + name, child


def _whole_number(value: Json) -> int | None:
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 19:
        return int(value)
    return value if type(value) is int and value >= 0 else None


class _Answer:
    """One answer, read for what it says of its paging."""

    def __init__(self, call: Call, scheme: Scheme, page: Page, response: Response | None, earlier: int | None) -> None:
        self._call, self._scheme, self._page, self._response, self._earlier = call, scheme, page, response, earlier
        self._document = (response and response.document) or page.data
        self._fields = dict(_fields(self._document, page.path))
        self._links: dict[str, str] = {}
        if response:
            self._fields |= {
                key: value for name, key in _HEADERS.items() if (value := response.header(name)) is not None
            }
            for url, about in _LINK.findall(response.headers().get("link", "") if response.header("link") else ""):
                if found := _RELATIONS.search(about):
                    self._links |= dict.fromkeys((found[1] or found[2] or "").lower().split(), url)

    def page(self) -> Page | None:
        """Fills in the page, from the surest evidence that the answer has."""
        page, scheme, call = self._page, self._scheme, self._call
        may_be_paged = call.tool.derived(_is_paged) or self._links or call.page_link
        if not may_be_paged and _SIGNS_OF_PAGING.isdisjoint(self._fields):
            return None if page.rows is None else page
        page.total, page.is_first = self._total(), self._is_first()
        more = self._more()
        if more is not False and (self._by_url() or self._by_cursor(more)):
            page.more = True
        elif page.rows is None:
            return None
        elif more is not False and (more or not self._names_no_next()):
            self._by_counting(more)
        is_short = page.total is not None and page.rows is not None and page.total > len(page.rows)
        if is_short and page.is_first and not (page.more or scheme.position):
            page.more = True
        return page

    def _field(self, setting: str | None, names: tuple[str, ...]) -> Iterator[Json]:
        """Yields the value of the field that a setting names, or else of each field that has one of the usual names."""
        if not setting:
            yield from (self._fields[name] for name in names if name in self._fields)
        elif setting.startswith("header:"):
            yield self._response and self._response.header(setting.removeprefix("header:").strip().lower())
        else:
            yield paths.at(self._document, paths.parse_setting(setting))

    def _number(self, names: tuple[str, ...]) -> int | None:
        return next((number for number in map(_whole_number, self._field(None, names)) if number is not None), None)

    def _given(self, argument: str | None) -> int | None:
        return _whole_number(self._call.arguments.get(argument)) if argument else None

    def _total(self) -> int | None:
        page, is_paged = self._page, self._scheme.position or self._links or self._fields.keys() & _NEXT_URLS
        names: tuple[str, ...] = (
            (*_TOTALS, *_VAGUE_TOTALS) if is_paged else _TOTALS if isinstance(page.data, list) else ()
        )
        count = len(page.rows or ())
        if self._fields.get("count") == count:
            # This may be the page's own count.
            names = tuple(name for name in names if name != "count")
        totals = map(_whole_number, self._field(self._scheme.settings.total, names))
        return next((total for total in totals if total is not None and total >= count), None)

    def _start(self, argument: str | None) -> int:
        scheme = self._scheme
        if argument == (scheme.page or scheme.offset) and scheme.start is not None:
            return scheme.start
        return int(argument == scheme.page and self._given(argument) != 0)

    def _is_first(self) -> bool:
        scheme = self._scheme
        if self._call.page_link or (scheme.cursor and self._call.arguments.get(scheme.cursor) and self._has_cursors()):
            return False
        return all((self._given(name) or 0) <= self._start(name) for name in (scheme.page, scheme.offset) if name)

    def _has_cursors(self) -> bool:
        """Says whether the tool's cursor argument is one indeed, since `after` may as well be a date."""
        return plain(self._scheme.cursor or "") != "after" or bool(self._fields.keys() & {*_NEXT_CURSORS, *_MORE})

    def _more(self) -> bool | None:
        flags = [*self._field(None, _MORE), *(not last for last in self._field(None, _LAST) if type(last) is bool)]
        return next((flag for flag in flags if type(flag) is bool), None)

    def _names_no_next(self) -> bool:
        """Says whether the answer has a place for the next page, and leaves it empty."""
        settings = self._scheme.settings
        if settings.next_url or settings.next_cursor or self._links.keys() & {"first", "prev", "previous", "last"}:
            return True
        return any(name.startswith("next") and value in (None, "") for name, value in self._fields.items())

    def _by_url(self) -> bool:
        if self._response is None and not self._scheme.position:
            return False
        setting = self._scheme.settings.next_url
        urls = (
            url for url in self._field(setting, _NEXT_URLS) if isinstance(url, str) and (setting or _URL.match(url))
        )
        link = next(urls, None) if setting else self._links.get("next") or next(urls, None)
        if not link:
            return False
        base = self._response.url if self._response else ""
        try:
            link = urljoin(base, link)
            here, there = urlsplit(base), urlsplit(link)
        except ValueError:
            return False
        asked = parse_qs(here.query)
        changed = {name: values for name, values in parse_qs(there.query).items() if values != asked.get(name)}
        # A cursor in base64 may start with a slash, and the next record in a chain is not a page, unless it lists rows.
        is_named = setting or "next" in self._links or "next" not in self._fields or self._call.page_link
        is_listing = self._page.path and self._page.path[-1] in _ROWS
        if not (changed or is_named or is_listing or (base and there.path.startswith(f"{here.path}/"))):
            return False
        known = self._scheme.properties
        self._page.arguments = {name: _typed(values, known[name]) for name, values in changed.items() if name in known}
        is_enough = changed and changed.keys() <= known.keys() and _last_segment(here.path) == _last_segment(there.path)
        if self._response and (self._call.page_link or not is_enough):
            self._page.link = link
        return bool(self._page.arguments or self._page.link)

    def _by_cursor(self, more: bool | None) -> bool:
        scheme, rows = self._scheme, self._page.rows
        if not (argument := scheme.cursor):
            # Without an argument for it, a cursor still shows that more rows follow.
            sure = self._field(scheme.settings.next_cursor, _NEXT_CURSORS[:4])
            return not scheme.position and any(sure)
        values = list(self._field(scheme.settings.next_cursor, _NEXT_CURSORS))
        if more and not values and rows and isinstance(rows[-1], dict):
            values = [rows[-1].get("cursor") or rows[-1].get("id")]
        # Some answers repeat the cursor that they were given, beside or in place of the next one.
        value = next((each for each in values if not each or each != self._call.arguments.get(argument)), None)
        if not value or type(value) not in (str, int):
            return False
        self._page.cursor = str(value)
        self._page.arguments = {argument: _typed([str(value)], scheme.properties[argument])}
        return True

    def _by_counting(self, more: bool | None) -> None:
        """Finds the next page by its number or offset, and whether there is one from the totals."""
        page, scheme = self._page, self._scheme
        count, size = len(page.rows or ()), self._number(SIZES[:5]) or self._given(scheme.size)
        page.more = bool(more)
        if not (count and (argument := scheme.page or scheme.offset)):
            return
        start, given = self._start(argument), self._given(argument)
        if scheme.page:
            current = self._number(_PAGE_NUMBERS) if given is None else given
            is_base_known = current is not None or scheme.start is not None
            start = min(start, current) if current is not None else start
            current = start if current is None else current
            stated = self._number(("nextpage", "next"))
            following, before = stated or current + 1, (current - start) * count
            if size and page.total == (current - start) * size + count:
                before = page.total - count
            page.page_count = self._number(_PAGE_COUNTS)
            if more is None and page.page_count is not None:
                more = current - start + 1 < page.page_count
        else:
            is_base_known, stated = True, self._number(("nextoffset", "next"))
            before = max((given or 0) - start, 0)
            following = stated or start + before + count
        is_exact = page.is_first or not scheme.page or self._earlier is not None
        seen = count + (before if self._earlier is None else self._earlier)
        if more is None and stated:
            more = True
        elif more is None and page.total is not None:
            more = False if seen >= page.total else True if is_exact or count == size else None
        page.more = more
        page.is_hinted = more is not None or page.total is not None or count == size
        if more is not False and not (is_base_known or stated):
            following, page.may_repeat = start, True
        if more is not False:
            page.arguments = {argument: _typed([str(following)], scheme.properties[argument])}


def _last_segment(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _typed(values: list[str], schema: JsonObject) -> Json:
    """Gives a value from a URL or an answer the type that its argument takes."""
    if len(values) > 1 or schema.get("type") == "array":
        return values
    if is_integer(schema):
        with suppress(codec.DecodeError):
            return codec.decode(values[0].encode())
    return values[0]
