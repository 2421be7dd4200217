"""Finds a masked field's column in text: in CSV and similar formats, Markdown tables and space-aligned columns."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

from agentreach.redaction.patterns import matches
from agentreach.redaction.rows import looks_like_value
from agentreach.text.parsing import ABOVE_HEADER

Spans = Iterator[tuple[int, int]]
IsMasked = Callable[[str], bool]

_HEADER = re.compile(r"""[\ufeff\r\n]*+((?:"[^"]{0,200}+"(?=[,;|\t\r\n])|[^\r\n])*+)(?:\r\n?|\n)""")
_LINE = re.compile(r"([^\r\n]*+)(?:\r\n?|\n|\Z)")
_ALIGNED_CELL = re.compile(r"(\S++(?: \S++)*+)")
_ASSIGNS = re.compile(r"[:=：]").search
_DELIMITERS = ",\t;|│"
_RULE = " -:=+─┼├┤└┘┴"
_LONGEST_NAME, _LONGEST_HEADER = 200, 20_000

# The csv module gives no positions, and would respell the cells that are not masked.
_CELLS = {
    delimiter: re.compile(rf'((?: *+"(?:[^"]|"")*+")?(?:\\\||[^{delimiter}\r\n])*+)(?:([{delimiter}])|\r\n?|\n|\Z)')
    for delimiter in _DELIMITERS
}


def spans_in_columns(text: str, name: re.Pattern[str], is_masked: IsMasked) -> list[tuple[int, int]]:
    """Returns the start and end offsets of the masked cells in a text, in order.

    Args:
        text: A table, or any text that may quote tables.
        name: Finds the masked fields' names, so that only the lines that hold such a name are tried as headers.
        is_masked: Says whether a column's name is that of a masked field.
    """
    if not ("\n" in text or "\r" in text):
        return []
    above = ABOVE_HEADER.match(text, 0, _LONGEST_HEADER)
    opening = list(_whole_table(text, 0, is_masked)) or list(
        _whole_table(text, above.end(), is_masked) if above else ()
    )
    return sorted(chain(opening, _quoted_tables(text, name, is_masked)))


def _whole_table(text: str, start: int, is_masked: IsMasked) -> Spans:
    """Yields the masked cells of a table that runs from `start` to the end of the text, however ragged it is."""
    if not (line := _HEADER.match(text, start, start + _LONGEST_HEADER)):
        return
    header = line[1]
    delimiter = max(_DELIMITERS, key=header.count)
    # A lone `email.py` opens a list of files, while a lone `user.email` names a column.
    if delimiter not in header and not is_masked(header.rpartition(".")[2]):
        return
    masked, column = _masked_columns(header, delimiter, is_masked), 0
    for found in _CELLS[delimiter].finditer(text, line.end()) if masked else ():
        if column in masked and found[1].strip(_RULE):
            yield found.span(1)
        elif delimiter == "|" and not (column or found[2]):
            return
        column = column + 1 if found[2] else 0


def _quoted_tables(text: str, name: re.Pattern[str], is_masked: IsMasked) -> Spans:
    """Yields the masked cells of tables anywhere in a text.

    Each line is tried as a header once, and is read as a row at most twice.
    """
    tried, read = 0, 0
    for found in matches(name, text):
        if found.start() < tried:
            continue
        start = max(text.rfind("\n", tried, found.start()) + 1, tried)
        line = _LINE.match(text, start)
        assert line
        tried = max(line.end(), found.end())
        # An error's own words may come before the header that it quotes.
        header = line[1][:_LONGEST_HEADER]
        lead = header.rfind(": ", 0, found.start() - start)
        header = header[lead + 2 :] if lead >= 0 else header
        delimiter = max(_DELIMITERS, key=header.count)
        if value := _paired_value(text, line, delimiter, is_masked):
            yield value
        if value or start < read:
            continue
        if delimiter not in header:
            spans = _aligned(text, line, is_masked)
        elif delimiter in ",;" and f"{delimiter} " in header:
            continue  # This is prose or code.
        else:
            spans = _delimited(text, line.end(), header, delimiter, is_masked)
        for span in spans:
            read = span[1]
            yield span


def _masked_columns(header: str, delimiter: str, is_masked: IsMasked) -> set[int]:
    names = (found[1].strip(' "')[:_LONGEST_NAME] for found in _CELLS[delimiter].finditer(header))
    return {place for place, name in enumerate(names) if is_masked(name)}


def _delimited(text: str, start: int, header: str, delimiter: str, is_masked: IsMasked) -> Spans:
    """Yields the masked cells beneath a header, down to the first line that has no delimiter and is not a rule."""
    if delimiter in "|│" and not _is_rule(text, start) and header.lstrip().startswith(delimiter):
        return
    masked, column = _masked_columns(header, delimiter, is_masked), 0
    for found in _CELLS[delimiter].finditer(text, start) if masked else ():
        if not (column or found[2] or _is_rule(text, found.start())):
            return
        if column in masked and found[1].strip(_RULE):
            yield found.span(1)
        column = column + 1 if found[2] else 0


def _paired_value(text: str, line: re.Match[str], delimiter: str, is_masked: IsMasked) -> tuple[int, int] | None:
    """Returns the span of the value in a row such as `| SSN | 123 |`, where a table has a row for each field."""
    cell = _CELLS[delimiter] if delimiter in line[1] else _ALIGNED_CELL
    cells = [found for found in cell.finditer(text, *line.span(1)) if found[1].strip()]
    if len(cells) != 2 or _ASSIGNS(cells[1][1][:1]) or not is_masked(cells[0][1].strip()[:_LONGEST_NAME]):
        return None
    is_boxed = line[1].lstrip().startswith(("|", "│")) and not _is_rule(text, line.end())
    return cells[1].span(1) if is_boxed or looks_like_value(cells[1][1]) else None


def _is_rule(text: str, start: int) -> bool:
    """Returns whether the line at `start` is a horizontal rule, such as the line under a Markdown header."""
    line = _LINE.match(text, start)
    return bool(line and len(line[1]) > 2 and not line[1].strip(f"{_RULE}|"))


def _aligned(text: str, header: re.Match[str], is_masked: IsMasked) -> Spans:
    """Yields the cells that lie under a masked name in space-aligned columns, down to the first blank line."""
    names = list(_ALIGNED_CELL.finditer(header[1][:_LONGEST_HEADER]))
    under = {at for name in names if is_masked(name[0][:_LONGEST_NAME]) for at in range(*name.span())}
    for line in _LINE.finditer(text, header.end()) if under and len(names) > 1 and not _ASSIGNS(header[1]) else ():
        if not line[1].strip():
            return
        for cell in _ALIGNED_CELL.finditer(line[1]):
            if cell[0].strip(_RULE) and not under.isdisjoint(range(*cell.span())):
                yield line.start() + cell.start(), line.start() + cell.end()
