"""Recognises what a text holds, and parses the data in it.

The data may be JSON, JSON Lines, XML or CSV. HTML and source code are recognised so that they are not taken for data.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from xml.etree import ElementTree

from agentreach.core import codec, limits
from agentreach.core.codec import Json, JsonObject
from agentreach.text.numbers import NO_NUMBER, number
from agentreach.text.plurals import counted
from agentreach.text.total_rows import without_totals
from agentreach.util.repeated_keys import lost_in_parsing

_SAMPLE = 20_000
_MARKS = dict.fromkeys(",;\t", 1) | dict.fromkeys("[{<\n", limits.CONTAINER_VALUES - 1)
"""The most values that each can stand for, in any of these formats."""
_YEAR = re.compile(r"(?:1[89]|2[01])\d\d")
LOG_LINE = re.compile(r"^[^\n]{0,30}\d\d:\d\d:\d\d", re.MULTILINE)
ABOVE_HEADER = re.compile(r'(?:(?:"[^"\r\n]*+"|[^,;\t|\r\n]*+)[,;\t]*+(?:\r\n?+|\n)){1,10}+')
"""Titles, blank rows and Excel's `sep=;`: lines with nothing past their first cell."""
_FILLED = re.compile(r"[,;\t]?[^,;\t\r\n]++[,;\t]++[^,;\t\r\n]")
_BLANK_LINES = re.compile(r"(?:[ \t\xa0\u3000,;]*+(?:\r\n?+|\n))*+")
_UNIT = re.compile(r"[(\[]\D{1,20}[)\]]|\D{1,6}")
_MOST_FOOTNOTES = 5
_CLAUSE_WORDS = 3
_SENTENCE_END = re.compile(r"[.!?][\"'”)]?\s*$")
_OPENING = re.compile(r'\s{0,99}(?:[\[{]\s{0,99}["\[{]|<\?xml)')
_HTML = re.compile(r"<(?:!doctype html|html|body|div|p|h1|table)[\s>]", re.IGNORECASE)


def holds_records(text: str) -> bool:
    """Guesses from the beginning of a text whether `structure` would find data in it."""
    return bool(_OPENING.match(text) or structure(text[:_SAMPLE].rpartition("\n")[0]))


def is_html(text: str) -> bool:
    """Returns whether a text begins like an HTML page or fragment."""
    return text[:200].lstrip("\ufeff \t\r\n").startswith("<") and bool(_HTML.search(text, 0, 2000))


def structure(text: str, notes: list[str] | None = None) -> Json | None:
    """Parses JSON, JSON Lines, XML or CSV. Returns None for any other text, and past the limit on values.

    Args:
        text: The text to parse.
        notes: A list that receives a sentence for each kind of CSV row that was left out or is doubtful.
    """
    if sum(text.count(mark) * values for mark, values in _MARKS.items()) > limits.RESULT_VALUES:
        return None
    text = text.removeprefix("\ufeff")
    json_parsers = partial(_json, notes=notes), partial(_json_lines, notes=notes)
    for parse in (*json_parsers, _xml, partial(_csv, notes=[] if notes is None else notes)):
        with suppress(ElementTree.ParseError, csv.Error, RecursionError, ValueError):
            if data := parse(text):
                return None if codec.nests_deeper(data, limits.RESULT_NESTING) else data
    return None


def _json(text: str, notes: list[str] | None) -> Json:
    return _decoded(text, notes) if text[:200].lstrip()[:1] in ("[", "{") else None


def _json_lines(text: str, notes: list[str] | None) -> list[Json] | None:
    sample = [line for line in text[:_SAMPLE].split("\n") if line.strip()]
    if sum(line.startswith('{"') for line in sample) * 2 < max(len(sample), 1):
        return None
    return [_record(line, notes) for line in text.split("\n") if line.strip()]


def _decoded(text: str, notes: list[str] | None) -> Json:
    data = codec.decode(text)
    if notes == []:
        notes += lost_in_parsing(text.encode(), data)
    return data


def _record(line: str, notes: list[str] | None) -> Json:
    try:
        return _decoded(line, notes) if line.startswith("{") else {"text": line}
    except ValueError:
        return {"text": line}


def _xml(text: str) -> JsonObject | None:
    # Entities can make a small document expand without bound.
    if not text[:200].lstrip().startswith("<") or is_html(text) or "<!ENTITY" in text:
        return None
    root = ElementTree.fromstring(text.lstrip())
    repeated = {
        (parent.tag, tag)
        for parent in root.iter()
        if len(parent) > 1
        for tag, count in Counter(_local(child.tag) for child in parent).items()
        if count > 1
    }
    return {_local(root.tag): _element(root, repeated)}


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _element(element: ElementTree.Element, repeated: set[tuple[str, str]]) -> Json:
    """Converts an element. A name that repeats anywhere is a list everywhere, so that all records have one shape."""
    text = (element.text or "").strip()
    if not (len(element) or element.attrib):
        return text
    if any(child.tail and child.tail.strip() for child in element):
        text = "".join(element.itertext()).strip()
    children: JsonObject = {}
    for child in element:
        if (element.tag, name := _local(child.tag)) in repeated:
            children.setdefault(name, []).append(_element(child, repeated))
        else:
            children[name] = _element(child, repeated)
    record: JsonObject = {}
    for written, value in element.attrib.items():
        name = _local(written)
        record[f"@{written}" if name in children or name in record else name] = value
    return record | children | ({"#text" if "text" in record or "text" in children else "text": text} if text else {})


def _csv(text: str, notes: list[str]) -> Json | None:
    """Parses CSV. Any title that a spreadsheet wrote above the header is kept beside the rows."""
    text = _BLANK_LINES.sub("", text, count=1)
    above = ABOVE_HEADER.match(text, 0, _SAMPLE)
    if above and _FILLED.match(text, above.end(), _SAMPLE) and (rows := _table(text[above.end() :], notes)):
        lines = (line.strip(',;\t" ') for line in above[0].splitlines() if not line.startswith("sep="))
        return {"#title": title, "rows": rows} if (title := "\n".join(filter(None, lines))) else rows
    return _table(text, notes)


def _table(text: str, notes: list[str]) -> list[JsonObject] | None:
    first = re.match(r'(?:"[^"]{0,200}+"|[^\r\n])*+', text[:_SAMPLE])
    assert first
    delimiter = max("\t;,", key=re.sub(r'"[^"]*"', "", first[0]).count)
    written = next(csv.reader([first[0]], delimiter=delimiter), [])
    if len(written) < 2 or LOG_LINE.match(first[0]) or any(len(name.strip()) > 80 for name in written):
        return None
    if _is_prose(text[:_SAMPLE], delimiter):
        return None
    # Spaces around the names show that the file is laid out with spaces, which are then no part of any cell.
    is_padded = any(name != name.strip() for name in written)
    rows: list[list[str]] = []
    ragged = last_gap = 0
    for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=is_padded):
        if not any(map(str.strip, row)):
            last_gap = len(rows)
            continue
        rows.append([cell.strip() for cell in row] if is_padded else row)
        # A table may have a footer or a broken row. Prose with commas has nothing else.
        if (ragged := ragged + _is_ragged(row, len(rows[0]))) > 6 + len(rows) / 50:
            return None
    if not rows:
        return None
    found: list[str] = []
    rows = _without_footnotes(rows, last_gap, found)
    top = rows[0]
    if any(_is_datum(name, place) for place, name in enumerate(top)):
        header = [f"column{place}" for place in range(1, len(top) + 1)]
    else:
        header, count = _names(top), len(rows) - 1
        if len(rows := [row for row in rows if row != top]) < count:
            repeats = counted(count - len(rows), "row", commas=True)
            found.append(f"The CSV repeated its header in {repeats}, which Reach left out.")
        if _is_units_row(rows[:20]):
            found.append("The row under the CSV's header gives units, and was left out.")
            rows = rows[1:]
    rows = without_totals(rows, len(header), found)
    if ragged := sum(_is_ragged(row, len(header)) for row in rows):
        if ragged > len(rows) / 20:
            return None
        uneven = counted(ragged, "row", commas=True)
        found.append(f"The CSV has {uneven} without {counted(len(header), 'cell')}, whose values may be misplaced.")
    notes += found
    return _records(header, rows)


def _is_prose(sample: str, delimiter: str) -> bool:
    """Whether the delimiter is only punctuation: the first line reads as a sentence, and so do most of the others."""
    lines = [line for line in sample.splitlines() if line.strip()][:50]
    sentences = [_is_sentence(line, delimiter) for line in lines]
    return sentences[0] and sum(sentences) * 2 > len(sentences)


def _is_sentence(line: str, delimiter: str) -> bool:
    """Whether a line has a space after each delimiter, and either ends like a sentence or has long clauses."""
    clauses = re.sub(r"(?<=\d),(?=\d{3} )", "", line.strip()).removesuffix(delimiter).split(delimiter)
    if not all(clause.startswith(" ") and number(clause.strip()) is None for clause in clauses[1:]):
        return False
    words = len(line.split())
    return words >= _CLAUSE_WORDS * len(clauses) or (words > len(clauses) and bool(_SENTENCE_END.search(line[-8:])))


def _records(header: list[str], rows: list[list[str]]) -> list[JsonObject]:
    records: list[JsonObject] = [dict(zip(header, row, strict=False)) for row in rows]
    for record, row in zip(records, rows, strict=True):
        if len(row) > len(header) and any(row[len(header) :]):
            record["#rest"] = row[len(header) :]
    return records


def _is_units_row(rows: list[list[str]]) -> bool:
    """Whether the first row holds nothing but units, such as kg or (EUR), above columns of numbers."""
    cells = {place: cell for place, cell in enumerate(rows[0] if rows[2:] else ()) if cell not in NO_NUMBER}
    return bool(cells) and all(
        _UNIT.fullmatch(cell) and all(place < len(row) and number(row[place]) is not None for row in rows[1:])
        for place, cell in cells.items()
    )


def _is_ragged(row: list[str], width: int) -> bool:
    return len(row) != width and (len(row) < width or any(row[width:]))


def _names(cells: list[str]) -> list[str]:
    """Gives each column a name of its own. A sheet is saved with every column that was ever used, named or not."""
    if cells.count("") > 1:
        cells = [name or f"column{place}" for place, name in enumerate(cells, 1)]
    names: dict[str, None] = {}
    taken = set(cells)
    for place, name in enumerate(cells, 1):
        if name in names:
            name = f"{name}_{place}"
            while name in taken:
                name += "_"
        names[name] = None
    return list(names)


def _without_footnotes(rows: list[list[str]], last_gap: int, notes: list[str]) -> list[list[str]]:
    """Leaves out the lines of one cell at the end. A line that has its delimiters must come after a blank row."""
    end = len(rows)
    while end > max(3, len(rows) - _MOST_FOOTNOTES) and not any(rows[end - 1][1:]):
        end -= 1
    while end < len(rows) and len(rows[end]) > 1 and end != last_gap:
        end += 1
    # A cell of several lines is more likely an unclosed quote that has swallowed rows.
    if end == len(rows) or any("\n" in row[0] for row in rows[end:]):
        return rows
    notes.append(f"The text under the CSV's rows was left out, from '{rows[end][0][:60]}' on.")
    return rows[:end]


def _is_datum(cell: str, place: int) -> bool:
    """Whether a first row's cell shows that there is no header. A year or a position can name a column."""
    return number(cell) is not None and not (_YEAR.fullmatch(cell) or cell in (str(place), str(place - 1)))


_SOURCE_FILE = re.compile(
    r"(?:\.(?:[cm]?[jt]sx?|pyi?|[ch](?:pp)?|cc|cs|go|rs|java|kts?|scala|swift|rb|php|pl|lua|r|dart|exs?|erl|hs|ml|clj"
    r"|zig|sh|bash|ps1|sql|s?css|vue|svelte|tf|proto|toml|ya?ml|ini|diff|patch)|\b(?:Makefile|Dockerfile))$"
)
_DIFF = re.compile(r"^(?:diff --git |@@ -\d[\d,]* \+\d[\d,]* @@)", re.MULTILINE)
_STATEMENT = re.compile(
    r"^[ \t]*+(?:\d++[\t:|→][ \t]*+)?"
    r"(?:(?:def|class|import|from|return|func|fn|pub|let|const|var|package|use|public|private|if|elif|else|for|while"
    r"|try|except|end|fi|done|export|SELECT|FROM|WHERE|INSERT|CREATE)\b(?![^\n]{0,400} \w++ \w++ \w++ \w++[ .,])"
    r"|#include|#define|//|/\*|[\w.\[\]]++ [-+:]?= \S|[\w.]++\([^\n]*\)\r?$|(?!\{\")[^\n]*[;{}]\r?$)",
    re.MULTILINE,
)
_FENCE = re.compile(r"^ *```", re.MULTILINE)


_FILE_ARGUMENTS = frozenset({"path", "file", "filepath", "filename", "relativepath", "absolutepath"})
_DOCUMENT_FILE = re.compile(r"\.(?:json[c5]?|ipynb|lock|xml|svg|html?|md|mdx|rst|tex|txt|cfg|conf)$", re.IGNORECASE)
_TABLE_FILE = re.compile(r"\.(?:[ct]sv|jsonl|ndjson)$", re.IGNORECASE)


def names_document(arguments: Mapping[str, Json]) -> bool:
    """Whether a call's arguments name a file whose text may be edited next. A table is there to be queried instead."""
    return any(
        (name.lower().replace("_", "") in _FILE_ARGUMENTS or _DOCUMENT_FILE.search(value[-12:]))
        and not ("://" in value or _TABLE_FILE.search(value[-12:]))
        for name, value in arguments.items()
        if isinstance(value, str)
    )


def is_source(text: str, arguments: Iterable[Json] = ()) -> bool:
    """Whether this is code or a diff, by the name of a file among the call's arguments or by its lines."""
    if any(isinstance(value, str) and "://" not in value and _SOURCE_FILE.search(value[-40:]) for value in arguments):
        return True
    head = text[:_SAMPLE]
    if head.startswith("#!") or _DIFF.search(head):
        return True
    middle = len(text) // 2
    sample = head + text[middle : middle + _SAMPLE]
    lines = sum(1 for line in sample.split("\n") if line.strip())
    documents = _FENCE.search(sample) or head.lstrip()[:1] in "<[{"
    is_log = LOG_LINE.match(head) or len(LOG_LINE.findall(sample)) > lines / 4
    return not (documents or is_log) and lines > 3 and len(_STATEMENT.findall(sample)) > lines / 4
