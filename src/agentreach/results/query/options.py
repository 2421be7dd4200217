"""The options of a query on a stored result.

- `path` is written as `orders[0].items[*].sku`, `[0:10]` or `["odd.key"]`. It defaults to the main list or text, or
  with no other option to the whole result. `$` is the root, and `$text` is what an MCP server wrote beside its data.
- `search` finds the rows, numbered lines or values that contain all its words, in any case. With `regex`, it is a
  regular expression in RE2's syntax, which ignores case unless it begins with `(?-i)`. `context` adds that many lines
  before and after each match in a text.
- `filter` is a SQL condition, or an object such as `{"state": ["TX", "OK"]}`.
- `group` puts the largest group first.
- `aggregate` takes `count`, `sum`, `avg`, `min`, `max` and `count(distinct f)`.
- `sort` takes `revenue desc` or `-revenue`. Ties keep their order, missing values come last, and text goes by code
  point.
- `offset` and `limit` count rows, an object's entries, or lines. `column` continues a line that is longer than a page.
- `date_order` (`dmy`, `mdy` or `ymd`) and `decimal_mark` say how to read `01/02/2026` and `1.200`, where the data does
  not show it.
- `budget` is raised to 100 if it is smaller.

Following each page's request for the next yields each row or line once. A single row past the budget gets a view and
its path.
"""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError

Text = Annotated[str, Meta(max_length=4000)]
Names = Text | Annotated[list[Text], Meta(max_length=200)]
Count = Annotated[int, Meta(ge=0, le=2**31)]
Positive = Annotated[int, Meta(ge=1, le=2**31)]

_NAME = re.compile(r"""(?:`[^`]*`|"[^"]*"|\((?:[^()]|\([^()]*\))*+\)|[^,])++""")
"""One name of several. A comma inside quotes or brackets does not end it."""


class Query(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A query on a stored result. The options are applied in the order in which they are listed here."""

    handle: Text
    """A handle or a variable, which a path may follow."""
    path: Text | None = None
    """Default: the result's main list or text, or with no other option the whole result."""
    search: Text | None = None
    """Words that a row or line must all contain."""
    regex: bool = False
    """Reads `search` as a regular expression in RE2's syntax. It ignores case, unless it begins with `(?-i)`."""
    context: Annotated[int, Meta(ge=0, le=1000)] = 0
    """Lines of a text to show before and after each line that `search` finds."""
    filter: Text | dict[str, Any] | None = None
    """A SQL condition on fields, or an object of fields and the values that they must have."""
    group: Names | None = None
    aggregate: Names | None = None
    """count, or count, sum, avg, min or max of a field. Default with `group`: count."""
    sort: Names | None = None
    offset: Count | None = None
    """Rows or lines to skip."""
    limit: Positive | None = None
    column: Count = 0
    """Characters to skip in the first line, for a line that is longer than a page."""
    fields: Names | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """How to read a date such as 01/02/2026, where the data does not show it."""
    decimal_mark: Literal[".", ","] | None = None
    """How to read a number such as 1.200, where the data does not show it."""
    file: bool = False
    """Selects a file with its exact bytes, name and type. Reach sets it in a reference for a file argument."""
    budget: Positive | None = None
    save_as: Text | None = None
    """A name for the selected part, by which later calls refer to it."""

    def __post_init__(self) -> None:
        if (self.regex or self.context) and not self.search:
            raise ValueError("`regex` and `context` need `search`")

    @classmethod
    def of(cls, options: JsonObject) -> "Query":
        """Builds a query from the arguments that a model wrote, or raises `invalid_params` with the valid options."""
        try:
            # A model's schema has one type for each option, so there a filter object arrives as text.
            if isinstance(text := options.get("filter"), str) and text.startswith("{"):
                options = options | {"filter": codec.decode_unambiguous(text)}
            return msgspec.convert(options, cls, strict=False)
        except (msgspec.DecodeError, codec.RepeatedKey, RecursionError) as error:
            known = ", ".join(cls.__struct_fields__[1:])
            raise CallError("invalid_params", f"{error}. The options are {known}.") from None

    @property
    def needs_records(self) -> bool:
        """Whether the query works on fields, and so needs the result to be a list of records."""
        return bool(self.filter or any(map(split_names, (self.group, self.aggregate, self.sort, self.fields))))

    @property
    def narrows(self) -> bool:
        """Whether the query has any option besides `path` that selects part of the result."""
        return bool(self.needs_records or self.search or self.limit or self.column) or self.offset is not None


def split_names(names: str | list[str] | None) -> list[str]:
    """Returns the distinct names in an option, which models write as a list or with commas. A lone `*` gives none."""
    parts = _NAME.findall(names) if isinstance(names, str) else names or []
    found = list(dict.fromkeys(filter(None, map(str.strip, parts))))
    return [] if found == ["*"] else found
