"""The data inside a text: JSON, JSON Lines, XML or CSV."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from xml.etree import ElementTree

from agentreach.core import codec, limits
from agentreach.core.codec import Json, JsonObject
from agentreach.results.numbers import number

_SAMPLE = 20_000
_MARKS = dict.fromkeys(",;\t", 1) | dict.fromkeys("[{<\n", limits.CONTAINER_VALUES - 1)
"""The most values that each can stand for, in any of these formats."""
_YEAR = re.compile(r"(?:1[89]|2[01])\d\d")
LOG_LINE = re.compile(r"^[^\n]{0,30}\d\d:\d\d:\d\d", re.MULTILINE)
ABOVE_HEADER = re.compile(r'(?:(?:"[^"\r\n]*+"|[^,;\t|\r\n]*+)[,;\t]*+(?:\r\n?+|\n)){1,10}+')
"""Titles, blank rows and Excel's `sep=;`: lines with nothing past their first cell."""
_FILLED = re.compile(r"[,;\t]?[^,;\t\r\n]++[,;\t]++[^,;\t\r\n]")
_OPENING = re.compile(r'\s{0,99}(?:[\[{]\s{0,99}["\[{]|<\?xml)')
_HTML = re.compile(r"<(?:!doctype html|html|body|div|p|h1|table)[\s>]", re.IGNORECASE)


def holds_records(text: str) -> bool:
    """A guess at whether `structure` would find data, from the beginning alone."""
    return bool(_OPENING.match(text) or structure(text[:_SAMPLE].rpartition("\n")[0]))


def is_html(text: str) -> bool:
    return text[:200].lstrip("\ufeff \t\r\n").startswith("<") and bool(_HTML.search(text, 0, 2000))


def structure(text: str) -> Json | None:
    """The data in JSON, JSON Lines, XML or CSV. None for any other text, or past the limit on values."""
    if sum(text.count(mark) * values for mark, values in _MARKS.items()) > limits.RESULT_VALUES:
        return None
    text = text.removeprefix("\ufeff")
    for parse in (_json, _json_lines, _xml, _csv):
        with suppress(ElementTree.ParseError, csv.Error, RecursionError, ValueError):
            if data := parse(text):
                return None if codec.nests_deeper(data, limits.RESULT_NESTING) else data
    return None


def _json(text: str) -> Json:
    return codec.decode(text) if text[:200].lstrip()[:1] in ("[", "{") else None


def _json_lines(text: str) -> list[Json] | None:
    sample = text[:_SAMPLE].split("\n")
    if sum(line.startswith('{"') for line in sample) * 2 < len(sample):
        return None
    return [_record(line) for line in text.rstrip("\n").split("\n")]


def _record(line: str) -> Json:
    try:
        return codec.decode(line) if line.startswith("{") else {"text": line}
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
    """A name that repeats anywhere, in any namespaces, is a list everywhere, so that all records have one shape."""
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


def _csv(text: str) -> Json | None:
    """What a spreadsheet writes above its header is kept beside the rows."""
    above = ABOVE_HEADER.match(text, 0, _SAMPLE)
    if above and _FILLED.match(text, above.end(), _SAMPLE) and (rows := _table(text[above.end() :])):
        lines = (line.strip(',;\t"') for line in above[0].splitlines() if not line.startswith("sep="))
        return {"#title": title, "rows": rows} if (title := "\n".join(filter(None, lines))) else rows
    return _table(text)


def _table(text: str) -> list[JsonObject] | None:
    first = re.split(r"[\r\n]", text[:_SAMPLE], maxsplit=1)[0]
    delimiter = max(",\t;", key=first.count)
    header = next(csv.reader([first], delimiter=delimiter), [])
    if len(header) < 2 or LOG_LINE.match(first) or any(len(name) > 80 for name in header):
        return None
    rows = filter(any, csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
    if any(_is_datum(name, place) for place, name in enumerate(header)):
        header = [f"column{place}" for place in range(1, len(header) + 1)]
    else:
        # A sheet is saved with every column that was ever used.
        if header.count("") > 1:
            header = [name or f"column{place}" for place, name in enumerate(header, 1)]
        if len(set(header)) < len(header) or not next(rows, None):
            return None
    records: list[JsonObject] = []
    ragged = 0
    for row in rows:
        records.append(dict(zip(header, row, strict=False)))
        if len(row) > len(header):
            records[-1]["#rest"] = row[len(header) :]
        # A table may have a footer or a broken row. Prose with commas has nothing else.
        if (ragged := ragged + (len(row) != len(header))) > 5 + len(records) / 50:
            return None
    return records if ragged <= len(records) / 20 else None


def _is_datum(cell: str, place: int) -> bool:
    """Whether a first row's cell shows that there is no header. A year or a position can name a column."""
    return number(cell) is not None and not (_YEAR.fullmatch(cell) or cell in (str(place), str(place - 1)))
