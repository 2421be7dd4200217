"""Text measured in a terminal's columns. A library for this would add 7 MB to an install that is meant to be small."""

import unicodedata
from itertools import accumulate, takewhile


def _columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_columns, text))


def pad(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def clip(text: str, columns: int) -> str:
    return text[: sum(1 for _ in takewhile(lambda used: used <= columns, accumulate(map(_columns, text))))]


def wrap(text: str, columns: int) -> list[str]:
    """Breaks at a space where there is one. Chinese has none, and breaks anywhere."""
    if width(text) <= columns:
        return [text]
    lines, start = [], 0
    while start < len(text):
        end = start + (len(clip(text[start : start + columns], columns)) or 1)
        if end < len(text) and (space := text.rfind(" ", start + 1, end + 1)) > 0:
            end = space
        lines.append(text[start:end])
        start = end + text.startswith(" ", end)
    return lines
