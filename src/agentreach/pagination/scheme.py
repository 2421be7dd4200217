"""Finds the arguments by which a tool chooses a page."""

import re
from dataclasses import dataclass

from agentreach.core.codec import JsonObject
from agentreach.core.pages import Pagination
from agentreach.core.tool import Tool
from agentreach.util.schema_outline import flatten

# Each list is in order of preference, and in the spelling that `plain` gives.
_CURSORS = (
    *("cursor", "pagetoken", "nextpagetoken", "nexttoken", "nextcursor", "startcursor", "pagecursor", "pageafter"),
    *("continuationtoken", "paginationtoken", "skiptoken", "startingafter", "marker", "after"),
)
_PAGES = ("page", "pagenumber", "pagenum", "pageno", "pageindex", "currentpage")
_OFFSETS = ("offset", "pageoffset", "skip", "startat", "startindex", "start", "from")
SIZES = ("perpage", "pagesize", "limit", "pagelimit", "maxresults", "size", "top", "first", "count")
POSITIONS = frozenset({*_CURSORS, *_PAGES, *_OFFSETS} - {"start", "from"})
"""The names that can only mean a position among pages."""

_NOT_LETTERS = re.compile(r"[\W_]+")
_FROM_ZERO = re.compile(
    r"\b(?:0|zero)[- ](?:based|indexed)|\b(?:start\w*|begin\w*) (?:at|from|with) (?:0|zero)\b", re.I
)
_FROM_ONE = re.compile(r"\b(?:1|one)[- ](?:based|indexed)|\b(?:start\w*|begin\w*) (?:at|from|with) (?:1|one)\b", re.I)


def plain(name: str) -> str:
    """Returns a name in a form that is the same for next_page, nextPage and `$next-page`."""
    return (name if name.isalnum() else _NOT_LETTERS.sub("", name)).lower()


@dataclass(frozen=True, slots=True)
class Scheme:
    """A tool's paging arguments, from its `paginate` setting or else from their names."""

    settings: Pagination
    properties: dict[str, JsonObject]
    """The schema of each of the tool's arguments."""
    cursor: str | None
    page: str | None
    offset: str | None
    size: str | None
    start: int | None
    """The value of `page` or `offset` that gives the first page, if the setting or the schema says."""

    @property
    def position(self) -> str | None:
        """The argument that chooses a page, if there is one."""
        return self.cursor or self.page or self.offset

    @property
    def is_certain(self) -> bool:
        """Whether the tool surely answers in pages. An `offset` may as well count lines, and `after` may be a date."""
        return bool(self.page or (self.cursor and plain(self.cursor) != "after"))


def scheme_of(tool: Tool) -> Scheme:
    """Works out how a tool chooses a page. Use it through `tool.derived`."""
    root, setting = tool.spec.input, tool.spec.paginate
    settings = setting if isinstance(setting, Pagination) else Pagination()
    properties = {name: flatten(schema, root) for name, schema in flatten(root, root).get("properties", {}).items()}
    names = {plain(name): name for name in properties}

    def named(candidates: tuple[str, ...]) -> str | None:
        # `start` and `from` are more often dates than offsets.
        found = (names[each] for each in candidates if each in names)
        return next((name for name in found if plain(name) in POSITIONS or is_integer(properties[name])), None)

    # A source's setting also reaches tools that lack its arguments.
    given = [name if name in properties else None for name in (settings.cursor, settings.page, settings.offset)]
    cursor, page, offset = given if any(given) else map(named, (_CURSORS, _PAGES, _OFFSETS))
    start = settings.first_page if page else None
    if start is None and (counter := page or offset):
        start = _start(properties[counter])
    size = next((names[each] for each in SIZES if each in names), None)
    return Scheme(settings, properties, cursor, page, offset, size, start)


def is_integer(schema: JsonObject) -> bool:
    """Says whether an argument takes a number."""
    if options := schema.get("anyOf"):
        return any(is_integer(option) for option in options if isinstance(option, dict))
    kinds = schema.get("type")
    return any(kind in ("integer", "number") for kind in (kinds if isinstance(kinds, list) else [kinds]))


def _start(schema: JsonObject) -> int | None:
    if schema.get("default") in (0, 1):
        return int(schema["default"])
    description = str(schema.get("description", ""))
    if _FROM_ZERO.search(description):
        return 0
    return 1 if schema.get("minimum") == 1 or _FROM_ONE.search(description) else None
