"""Cuts a page of rows or lines to fit a budget, with a note that tells the model how to get the next page."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from agentreach.core.codec import JsonObject, as_text
from agentreach.core.screening import windows
from agentreach.results.budget import Budget

_BLOCK = 65_536
_BYTES_PER_TOKEN = 10


def how_to_read(request: JsonObject) -> str:
    """Writes a `read_result` call with these arguments, for the model to copy."""
    return f"read_result {as_text(request)}"


@dataclass(frozen=True)
class Pager:
    """Writes pages of one selection from a stored result."""

    request: JsonObject
    """The arguments of `read_result` that select what is being paged."""
    budget: Budget

    def lines(self, text: str, offset: int = 0, limit: int | None = None, column: int = 0) -> str:
        """Returns a page of the text verbatim, with a note on its own last line unless the page is the whole text.

        The page ends at a line break, unless a single line exceeds the budget.

        Args:
            text: The whole text.
            offset: The number of lines to skip.
            limit: The most lines to show.
            column: The number of characters to skip in the first line.
        """
        total = line_count(text)
        start, end = line_span(text, offset, limit, column)
        if start >= len(text):
            return self.note("Lines", total, total, total)
        if column and text[start - 1] == "\n":
            return f"[Line {offset + 1} is shorter than that.{self._next(offset=offset + 1)}]"
        room = self._room("Lines", total, column=len(text))
        page = room.prefix(text[start : min(end, start + room.tokens * _BYTES_PER_TOKEN + 1)]) or text[start]
        if start + len(page) < end:
            page = page[: page.rfind("\n") + 1] or page
        if len(page) == len(text):
            return page
        after = offset + page.count("\n")
        if start + len(page) == len(text):
            return f"{page}\n{self.note('Lines', offset, total, total)}"
        if page.endswith("\n"):
            return f"{page}\n{self.note('Lines', offset, after, total)}"
        return f"{page}\n[Part of line {after + 1} of {total}.{self._next(offset=after, column=column + len(page))}]"

    def rows(self, rows: Iterable[bytes], brackets: str, offset: int, total: int) -> tuple[str, int]:
        """Returns a page of as many rows as fit, and the number of rows on that page.

        Args:
            rows: The rows from `offset` on, each encoded as JSON.
            brackets: The two characters that enclose the page, `[]` or `{}`.
            offset: The number of rows before the page.
            total: The number of rows on all pages.
        """
        room, texts, size = self._room("Rows", total), [], 0
        for row in rows:
            if (size := size + len(row) + 1) > room.tokens * _BYTES_PER_TOKEN:
                break
            texts.append(row.decode())
        fitting = len(room.prefix(",".join(texts)))
        count = bisect_right(list(accumulate(len(text) + 1 for text in texts)), fitting + 1)
        page = brackets[0] + ",".join(texts[:count]) + brackets[1]
        return page if count == total else f"{page}\n{self.note('Rows', offset, offset + count, total)}", count

    def note(self, unit: str, start: int, end: int, total: int) -> str:
        """Returns the note that says which rows or lines a page shows, and how to get the next page."""
        if start >= total:
            return f"[Nothing here: there are {total} {unit.lower()}.]"
        return f"[{unit} {start + 1}-{end} of {total}.{self._next(offset=end) if end < total else ' End.'}]"

    def _next(self, **position: int) -> str:
        whole = f" Next: {how_to_read(self.request | position)}"
        if self.budget.of(max(self.budget.tokens / 2, 50)).holds(whole):
            return whole
        return f" Next: the same with {as_text(position)}"

    def _room(self, unit: str, total: int, **position: int) -> Budget:
        """Returns the budget that is left for a page's content beside the longest possible note."""
        return self.budget.after(f"[][{unit} {total}-{total} of {total}.{self._next(offset=total, **position)}]")


def line_count(text: str) -> int:
    """Returns the number of lines in a text. A final line break does not start another line."""
    return sum(text.count("\n", start, end) for start, end in windows(len(text), 0)) + (text[-1:] not in ("", "\n"))


def line_span(text: str, offset: int, limit: int | None, column: int) -> tuple[int, int]:
    """Returns the start and end offsets of `limit` lines, after skipping `offset` lines and `column` characters."""
    line = _past_lines(text, offset, 0)
    return min(line + column, _past_lines(text, 1, line)), len(text) if limit is None else _past_lines(
        text, limit, line
    )


def _past_lines(text: str, lines: int, at: int) -> int:
    while at < len(text) and (inside := text.count("\n", at, at + _BLOCK)) < lines:
        lines, at = lines - inside, at + _BLOCK
    if at >= len(text):
        return len(text)
    for _ in range(lines):
        at = text.index("\n", at) + 1
    return at
