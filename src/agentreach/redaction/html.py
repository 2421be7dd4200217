"""Finds a masked field's values in HTML: in tables, definition lists, and elements whose attributes name the field."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from agentreach.redaction.rows import looks_like_value
from agentreach.text.html import TolerantParser

_NAMING_ATTRIBUTES = {"name", "id", "class", "itemprop", "key", "data-field", "data-label", "data-name", "data-column"}
_VOID = {"input", "meta", "img", "br", "hr", "link", "col"}
_VALUE_ATTRIBUTE = re.compile(r"""\s(?:value|content)\s*+=\s*+(?:"([^"]*+)|'([^']*+)|([^\s>]++))""", re.IGNORECASE)
_WIDEST_SPAN = 1000


@dataclass
class _Cell:
    """An element whose content may be a label or a value, such as a table cell or a list entry."""

    tag: str
    start: int
    columns: range = range(0)
    is_hidden: bool = False
    words: list[str] = field(default_factory=list)

    def label(self) -> str:
        return " ".join("".join(self.words).split()).rstrip(":： ")


@dataclass
class _Table:
    """The parser's position in one open table, and the columns that are known to be masked."""

    masked: set[int] = field(default_factory=set)
    spanned: dict[int, int] = field(default_factory=dict)
    """For each column, the last row that is covered by the `rowspan` of an earlier cell."""
    row: int = 0
    column: int = 0
    labels: list[_Cell] = field(default_factory=list)
    """This row's cells that name a masked field."""
    cell: _Cell | None = None
    previous: _Cell | None = None


def spans_in_html(text: str, is_masked: Callable[[str], bool]) -> list[tuple[int, int]]:
    """Returns the start and end offsets of the masked values in an HTML text, in order."""
    parser = _Parser(is_masked)
    # Line ends are removed so that the parser's column is the offset. `<![` is broken up, since it can cause errors.
    # The parser is never closed, since closing rereads an unfinished tag from each of its brackets, in quadratic time.
    parser.feed(text.replace("\n", " ").replace("<![", "< ["))
    parser.finish(len(text))
    return sorted((start, end) for start, end in parser.spans if text[start:end].strip())


class _Parser(TolerantParser):
    def __init__(self, is_masked: Callable[[str], bool]) -> None:
        super().__init__()
        self.spans: list[tuple[int, int]] = []
        self._is_masked = is_masked
        self._tables = [_Table()]
        self._entry: _Cell | None = None
        """The open `dt` or `dd`."""
        self._term_is_masked = False
        self._nested_lists = 0
        self._named: _Cell | None = None
        """The open element whose attribute names a masked field."""
        self._named_depth = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        start, written = self.getpos()[1], self.get_starttag_text() or ""
        inside, given = start + len(written), {name: value or "" for name, value in attrs}
        self._note_attributes(tag, given, start, written)
        table = self._tables[-1]
        if tag == "table":
            self._tables.append(_Table())
        elif tag == "tr":
            self._end_row(table, start)
        elif tag in ("td", "th"):
            self._end_cell(table, start)
            self._begin_cell(table, _Cell(tag, inside), given)
        elif tag == "dl" and self._entry and self._entry.is_hidden:
            self._nested_lists += 1
        elif tag in ("dt", "dd") and not self._nested_lists:
            self._end_entry(start)
            self._entry = _Cell(tag, inside, is_hidden=tag == "dd" and self._term_is_masked)

    def handle_endtag(self, tag: str) -> None:
        end, table = self.getpos()[1], self._tables[-1]
        if self._named and self._named.tag == tag:
            self._named_depth -= 1
            if not self._named_depth:
                self.spans.append((self._named.start, end))
                self._named = None
        if tag in ("td", "th"):
            self._end_cell(table, end)
        elif tag in ("tr", "table"):
            self._end_row(table, end)
            if tag == "table" and len(self._tables) > 1:
                self._tables.pop()
        elif self._nested_lists:
            self._nested_lists -= tag == "dl"
        elif tag in ("dt", "dd", "dl"):
            self._end_entry(end)

    def handle_data(self, data: str) -> None:
        for cell in (self._tables[-1].cell, self._entry):
            if cell:
                cell.words.append(data)

    def finish(self, end: int) -> None:
        """Ends whatever is still open, as in a page that was cut short."""
        for table in self._tables:
            self._end_cell(table, end)
        self._end_entry(end)
        if self._named:
            self.spans.append((self._named.start, end))

    def _note_attributes(self, tag: str, given: dict[str, str], start: int, written: str) -> None:
        if self._named:
            self._named_depth += tag == self._named.tag
            return
        names = [*given.get("class", "").split(), *(given[name] for name in given.keys() & _NAMING_ATTRIBUTES)]
        if tag in ("th", "dt", "label") or not any(map(self._is_masked, names)):
            return
        for value in _VALUE_ATTRIBUTE.finditer(written):
            first, last = value.span(value.lastindex or 0)
            self.spans.append((start + first, start + last))
        if tag not in _VOID:
            self._named, self._named_depth = _Cell(tag, start + len(written)), 1

    def _begin_cell(self, table: _Table, cell: _Cell, given: dict[str, str]) -> None:
        while table.spanned.get(table.column, -1) >= table.row:
            table.column += 1
        cell.columns = range(table.column, table.column + _span(given.get("colspan", "")))
        if (rows := _span(given.get("rowspan", ""))) > 1 and table.column < _WIDEST_SPAN:
            table.spanned |= dict.fromkeys(cell.columns, table.row + rows - 1)
        table.column, table.cell = cell.columns.stop, cell

    def _end_cell(self, table: _Table, end: int) -> None:
        if not (cell := table.cell):
            return
        before, label = table.previous, cell.label()
        table.cell, table.previous = None, cell
        # A label is followed by its value in the same row, unless the row is the table's header.
        follows_label = bool(before and table.labels and table.labels[-1] is before and cell.tag == "td")
        if before and follows_label and (before.tag == "th" or table.row or looks_like_value(label)):
            # Beneath a title, a header of plain cells looks like such a pair, so its column is masked as well.
            if before.tag == "th" or looks_like_value(label):
                table.labels.pop()
            self.spans.append((cell.start, end))
        elif self._is_masked(label):
            table.labels.append(cell)
        elif not table.masked.isdisjoint(cell.columns):
            self.spans.append((cell.start, end))

    def _end_row(self, table: _Table, end: int) -> None:
        self._end_cell(table, end)
        if table.previous:
            table.masked.update(column for label in table.labels for column in label.columns)
            table.row, table.column, table.labels, table.previous = table.row + 1, 0, [], None

    def _end_entry(self, end: int) -> None:
        entry, self._entry = self._entry, None
        if entry and entry.tag == "dt":
            self._term_is_masked = self._is_masked(entry.label())
        elif entry and entry.is_hidden:
            self.spans.append((entry.start, end))


def _span(written: str) -> int:
    return max(1, min(int(written[:9]), _WIDEST_SPAN)) if written.isdecimal() else 1
