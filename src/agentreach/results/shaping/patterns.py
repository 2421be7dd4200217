"""The passages of a text, and what repeats from one to the next."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress, count, islice, zip_longest
from typing import NamedTuple

from agentreach.results.workers import BLOCK, blocks

FEW_STATES = 8

_CHARACTERS = 50_000
_LONGEST, _WRAPPED = 400, 50
_PIECE = re.compile(r".{100,400}(?:$|[.!?;] |[。！？；])|.{200,400} |.{1,400}")
_VARYING = re.compile(r"[0-9][\w.:-]*")
_QUANTITY = re.compile(r"[0-9][0-9.:/-]*")
_LEVELS = (
    (
        ("FATAL", "PANIC", "CRITICAL", "ERROR", "FAIL", "FAILED", "Traceback"),
        ("Error:", "error:", "Exception:", "panic:", "fatal:", "=error"),
    ),
    (("WARN", "WARNING"), ("=warn",)),
)
"""The whole words, and the parts of words, that mark an error and a warning."""
_AMOUNT = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?)(?:%|([KMGT])i?B?)?")
_LEADING_WORDS, _FIRST_LINES = 12, 5
_STATE = re.compile(r"\W?(?:[A-Za-z][\w-]*|\d{1,3})\W?")


def passages(text: str) -> tuple[list[int], list[str]]:
    """Their first lines' numbers, and their texts. A long line is several, and a sentence wrapped by hand is one."""
    sample = text[:20_000]
    is_prose = sum(map(sample.count, "0123456789")) < len(sample) / 30
    numbers: list[int] = []
    texts: list[str] = []
    first = 1
    for lines in _lines(text):
        if max(map(len, lines)) <= (_WRAPPED if is_prose else _LONGEST):
            numbers += compress(count(first), lines)
            texts += filter(None, lines)
        else:
            for number, passage in _regrouped(lines, first, is_prose=is_prose):
                numbers.append(number)
                texts.append(passage)
        first += len(lines)
    return numbers, texts


def _regrouped(lines: list[str], first: int, *, is_prose: bool) -> Iterator[tuple[int, str]]:
    start, held = 0, ""
    for number, line in enumerate(lines, first):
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
    return len(line) > _WRAPPED and line[-1] not in ".!?:|>" and following[:1].isalpha() and "   " not in following


def _lines(text: str) -> Iterator[list[str]]:
    """By parts, since no other thread runs during one call into C."""
    start = 0
    while start <= len(text):
        end = text.find("\n", start + _CHARACTERS)
        end = len(text) if end < 0 else end
        yield list(map(str.rstrip, text[start:end].split("\n")))
        start = end + 1


def kinds(texts: list[str]) -> list[str]:
    """Each line without its numbers and ids, so that repeats of one message are equal."""
    return [kind for block in blocks(texts) for kind in _VARYING.sub("0", "\n".join(block)).split("\n")]


def mildness(text: str) -> int:
    """0 for a line that is marked as an error, 1 for a warning, and 2 for any other."""
    for rank, (words, parts) in enumerate(_LEVELS):
        if any(map(text.__contains__, parts)) or any(
            word in text and re.search(rf"\b{word}\b", text) for word in words
        ):
            return rank
    return len(_LEVELS)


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
    for position, sample in _sampled_words(texts):
        words = list(filter(_AMOUNT.fullmatch, sample))
        if len(words) >= len(sample) * 0.8 and len(set(words)) > min(31, len(sample) / 3):
            cells = ((at, text.split(None, position + 1)[position : position + 1]) for at, text in enumerate(texts))
            found = ((at, _AMOUNT.fullmatch(cell[0])) for at, cell in cells if cell)
            amounts = ((float(each[1]) * 1024 ** " KMGT".index(each[2] or " "), at) for at, each in found if each)
            yield [at for _, at in (heapq.nsmallest if lowest else heapq.nlargest)(most, amounts)]


class States(NamedTuple):
    """The words at one position of a text's lines."""

    counts: Counter[str]
    firsts: dict[str, list[int]]
    """While there are few words, the first lines that have each."""


def columns(texts: list[str]) -> dict[int, States]:
    """The positions at which most lines have one of a few words, such as a level or a status."""
    found = {
        position: States(Counter(), {})
        for position, sample in _sampled_words(texts)
        if sum(times for word, times in Counter(sample).most_common(4) if _STATE.fullmatch(word)) >= len(sample) * 0.7
    }
    splits = max(found, default=0) + 1
    for start, block in zip(count(0, BLOCK), blocks(texts if found else [])):
        for position, words in enumerate(zip_longest(*[text.split(None, splits) for text in block], fillvalue="")):
            if position in found:
                counts, firsts = found[position]
                counts.update(filter(None, words))
                for word in counts if len(counts) <= FEW_STATES else ():
                    if len(lines := firsts.setdefault(word, [])) < min(counts[word], _FIRST_LINES):
                        holders = (at for at, each in enumerate(words, start) if each == word)
                        lines += islice(holders, _FIRST_LINES - len(lines))
    return found


def _sampled_words(texts: list[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """For each of the leading positions, the word that some of the lines have there."""
    sample = texts[:: len(texts) // 200 + 1] if len(texts) >= 20 else []
    positions = zip_longest(*[text.split(None, _LEADING_WORDS) for text in sample], fillvalue="")
    return enumerate(islice(positions, _LEADING_WORDS))
