"""What is known about one page of a back end's rows, and the setting that says how pages are linked."""

from dataclasses import dataclass, field
from typing import Protocol, Self

from pydantic import model_validator

from agentreach.core.codec import Json, JsonObject
from agentreach.core.model import Model, mistake


class Pagination(Model):
    """How a tool's pages are linked. A field is a path in the answer, or `header:NAME`. What is left out is guessed."""

    rows: str | None = None
    """The path of the list of rows."""
    next_url: str | None = None
    """The field that holds the next page's URL."""
    next_cursor: str | None = None
    """The field whose value leads to the next page."""
    cursor: str | None = None
    """The argument that takes that value."""
    page: str | None = None
    """The argument that takes a page's number."""
    first_page: int | None = None
    """The first page's number. Default: what the schema or the answer says, or else whichever of 0 and 1 fits."""
    offset: str | None = None
    """The argument that takes the number of rows to skip."""
    total: str | None = None
    """The field that holds the number of rows on all pages."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.cursor, self.page, self.offset))) > 1:
            raise mistake("give only one of cursor, page and offset")
        return self


class Response(Protocol):
    """The HTTP response that a result came in."""

    url: str
    document: Json
    """The whole body, if the result is only the part of it inside an envelope."""

    def headers(self) -> dict[str, str]:
        """Returns the headers by lower-case name."""

    def header(self, name: str) -> str | None:
        """Returns one header's value."""

    def has_any_header(self, names: frozenset[str]) -> bool:
        """Says whether the response has a header with one of these lower-case names."""


@dataclass(slots=True)
class Page:
    """Where one answer stands among the pages of a result."""

    data: Json
    """The answer, parsed if it was JSON text."""
    path: list[str | int | slice]
    """Where the rows are in `data`."""
    rows: list[Json] | None
    """None if the answer has no list of rows, so that it cannot be joined to others."""
    total: int | None = None
    """The number of rows on all pages."""
    page_count: int | None = None
    """The number of pages, if the answer says."""
    is_first: bool = True
    arguments: JsonObject = field(default_factory=dict)
    """The arguments to change for the next page."""
    cursor: str | None = None
    """The value that those arguments copy from the answer, if they are not counted out."""
    link: str | None = None
    """The next page's URL, if arguments alone do not lead there."""
    more: bool | None = False
    """Whether more pages follow, or None if only asking for the next can tell."""
    is_hinted: bool = True
    """Whether anything but the tool's arguments suggests that there are several pages."""
    may_repeat: bool = False
    """Whether the next page may be this one again, since it is unknown if the numbers start at 0 or 1."""
