"""The passages of a text, and what repeats from one to the next."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count, islice
from sys import intern

from agentreach.results.workers import blocks

_BLOCK = 100_000
_LONGEST = 400
_PIECE = re.compile(r".{100,400}(?:$|[.!?;] |[。！？；])|.{200,400} |.{1,400}")
_VARYING = re.compile(r"[0-9][\w.:-]*")
_QUANTITY = re.compile(r"[0-9][0-9.:/-]*")
_LEVELS = (
    re.compile(r"\b(?:FATAL|PANIC|CRITICAL|ERROR|FAIL(?:ED)?|Traceback)\b|(?:[Ee]rror|Exception|panic|fatal):|=error"),
    re.compile(r"\bWARN(?:ING)?\b|=warn"),
)
_AMOUNT = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?)(?:%|([KMGT])i?B?)?")
_LEADING_WORDS = 12
_STATE = re.compile(r"\W?(?:[A-Za-z][\w-]*|\d{1,3})\W?")


def passages(text: str) -> Iterator[tuple[int, str]]:
    """Each with its first line's number. A long line is several, and a sentence that was wrapped by hand is one."""
    sample = text[:20_000]
    is_prose = sum(map(sample.count, "0123456789")) < len(sample) / 30
    start, held = 0, ""
    for number, line in enumerate(_lines(text), 1):
        line = line.rstrip()
        if held and is_prose and len(held) + len(line) < _LONGEST and _runs_on(held, line.lstrip()):
            held += " " + line.lstrip()
            continue
        if held:
            yield start, held
        start, held = number, line
        if len(line) > _LONGEST:
            yield from ((number, found[0]) for found in _PIECE.finditer(line))
            held = ""
    if held:
        yield start, held


def _runs_on(line: str, following: str) -> bool:
    return len(line) > 50 and line[-1] not in ".!?:|>" and following[:1].isalpha() and "   " not in following


def _lines(text: str) -> Iterator[str]:
    """`text.split("\\n")` by parts, since no other thread runs during one call into C."""
    start = 0
    while start <= len(text):
        end = text.find("\n", start + _BLOCK)
        end = len(text) if end < 0 else end
        yield from text[start:end].split("\n")
        start = end + 1


def kinds(texts: list[str]) -> list[str]:
    """Each line without its numbers and ids, so that repeats of one message are equal."""
    return [kind for block in blocks(texts) for kind in _VARYING.sub("0", "\n".join(block)).split("\n")]


def mildness(text: str) -> int:
    """0 for a line that is marked as an error, 1 for a warning, and 2 for any other."""
    return next((rank for rank, level in enumerate(_LEVELS) if level.search(text)), len(_LEVELS))


def extremes(alike: list[str], *, lowest: bool) -> Iterator[tuple[int, int]]:
    """For each number that varies among lines of one kind, the lines where it is most extreme, each with its rank."""
    best: dict[int, list[tuple[float, int]]] = {}
    pick, start = heapq.nsmallest if lowest else heapq.nlargest, 0
    for block in blocks(alike):
        for slot, column in enumerate(islice(zip(*map(_QUANTITY.findall, block), strict=False), 12)):
            # Times, addresses and versions are no quantities.
            with suppress(ValueError):
                best[slot] = pick(3, chain(best.get(slot, ()), zip(map(float, column), count(start))))
        start += len(block)
    for entries in best.values():
        # Where lines tie, one stands for them all.
        yield from enumerate(at for _, at in entries[: 1 if entries[0][0] == entries[-1][0] else None])


def ranked_words(texts: list[str], most: int, *, lowest: bool) -> Iterator[list[int]]:
    """For each column of widely varying numbers, as in a listing of files or processes: its most extreme lines."""
    sample = [text.split(None, _LEADING_WORDS) for text in texts[:: len(texts) // 200 + 1]]
    for position in range(_LEADING_WORDS if len(texts) >= 20 else 0):
        words = [row[position] for row in sample if len(row) > position and _AMOUNT.fullmatch(row[position])]
        if len(words) >= len(sample) * 0.8 and len(set(words)) > min(31, len(sample) / 3):
            cells = ((at, text.split(None, position + 1)[position : position + 1]) for at, text in enumerate(texts))
            found = ((at, _AMOUNT.fullmatch(cell[0])) for at, cell in cells if cell)
            amounts = ((float(each[1]) * 1024 ** " KMGT".index(each[2] or " "), at) for at, each in found if each)
            yield [at for _, at in (heapq.nsmallest if lowest else heapq.nlargest)(most, amounts)]


def columns(texts: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The positions at which most lines have one of a few words, such as a level or a status, with each line's word."""
    sample = [text.split(None, _LEADING_WORDS) for text in texts[:: len(texts) // 200 + 1]]
    found: dict[int, list[str]] = {}
    for position in range(_LEADING_WORDS if len(texts) >= 20 else 0):
        words = Counter(row[position] for row in sample if len(row) > position and _STATE.fullmatch(row[position]))
        if sum(times for _, times in words.most_common(4)) >= len(sample) * 0.7:
            found[position] = []
    for block in blocks(texts if found else []):
        rows = [text.split(None, max(found) + 1) for text in block]
        for position, column in found.items():
            column += [intern(row[position][:30]) if len(row) > position else "" for row in rows]
    return iter(found.items())
