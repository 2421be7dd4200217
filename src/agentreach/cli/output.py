"""Prints tables and a progress spinner for people, and JSON for scripts.

Text width is measured here, because a library for that would add 7 MB to an install that is meant to be small.
"""

from __future__ import annotations

import re
import shutil
import sys
import unicodedata
from collections.abc import Awaitable, Iterable, Sequence
from itertools import accumulate, cycle, takewhile, zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

import click

from agentreach.cli.common import FAILED, WAITING, wants_json

if TYPE_CHECKING:
    from agentreach.core.outcome import Approval, Outcome, Progress


def _columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def width(text: str) -> int:
    """Returns the number of terminal columns that the text takes."""
    return len(text) if text.isascii() else sum(map(_columns, text))


def pad(text: str, columns: int) -> str:
    """Adds spaces to the text until it fills `columns`."""
    return text + " " * (columns - width(text))


def clip(text: str, columns: int) -> str:
    """Returns as much of the text as fits in `columns`."""
    return text[: sum(1 for _ in takewhile(lambda used: used <= columns, accumulate(map(_columns, text))))]


def wrap(text: str, columns: int) -> list[str]:
    """Splits text into lines that fit in `columns`, at spaces if possible.

    Chinese has no spaces, and breaks anywhere.
    """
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


_GAP, _NARROWEST = "  ", 12
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Escapes control characters, so that text from an agent or a back end cannot control the reader's terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Escapes text as `printable` does, and also escapes its line breaks and tabs."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def arguments_of(approval: Approval) -> str:
    """Returns a held call's arguments as JSON, with invisible characters made visible."""
    from agentreach.core import codec
    from agentreach.text.visible import visible

    return visible(codec.as_json(approval.arguments))


def warnings_of(approval: Approval) -> str:
    """Gives a line for each caveat of the data that a held call's arguments came from, to follow its reason."""
    return "".join(f"\nWarning: {warning}" for warning in approval.warnings)


def print_json(value: Any) -> None:
    """Prints a value as one line of JSON."""
    from agentreach.core import codec

    click.echo(codec.encode(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """Prints a table, or `empty` if it has no rows.

    Long cells wrap only on a terminal, so that grep sees whole rows.
    """
    body = [[one_line("" if cell is None else str(cell)) for cell in row] for row in rows]
    if not body:
        return click.echo(empty)
    table = [list(headings), *body]
    widths = [max(map(width, column)) for column in zip(*table, strict=True)]
    if sys.stdout.isatty():
        widths = _fitted(widths, shutil.get_terminal_size().columns - len(_GAP) * (len(widths) - 1))
    for index, row in enumerate(table):
        cells = [wrap(cell, most) for cell, most in zip(row, widths, strict=True)]
        for line in zip_longest(*cells, fillvalue=""):
            click.secho(_GAP.join(map(pad, line, widths)).rstrip(), bold=index == 0 or None)
    return None


def _fitted(widths: list[int], room: int) -> list[int]:
    """Narrows the widest columns to fit. The first column names the row, and stays whole so that it can be copied."""
    first, *rest = widths
    most = next((n for n in range(room, _NARROWEST, -1) if first + sum(min(w, n) for w in rest) <= room), _NARROWEST)
    return [first, *(min(each, most) for each in rest)]


def print_outcome(outcome: Outcome) -> int:
    """Prints an outcome, and returns the command's exit code."""
    if wants_json():
        print_json(outcome)
    else:
        click.echo(printable(outcome.text), err=outcome.status == "error")
    return {"ok": 0, "error": FAILED}.get(outcome.status, WAITING)


T = TypeVar("T")

_QUIET_SECONDS, _FRAME_SECONDS = 0.4, 0.1
_ERASE = "\r\x1b[K"


class Spinner:
    """Shows that long work is in progress, on standard error and only on a terminal.

    The spinner appears after a short delay, so a quick command does not flicker.
    """

    def __init__(self, label: str) -> None:
        self._label = self._text = label
        self._shown = False

    async def during(self, work: Awaitable[T]) -> T:
        """Awaits `work` with the spinner showing, and erases the spinner afterwards."""
        import asyncio

        if not sys.stderr.isatty():
            return await work
        spinning = asyncio.create_task(self._spin())
        try:
            return await work
        finally:
            spinning.cancel()
            if self._shown:
                click.echo(_ERASE, err=True, nl=False)

    def report(self, progress: Progress) -> None:
        """Shows a call's progress beside the label."""
        from agentreach.tasks.outcomes import progress_text

        self._text = f"{self._label} {progress_text(progress)}"

    async def _spin(self) -> None:
        import asyncio

        await asyncio.sleep(_QUIET_SECONDS)

        self._shown = True
        for mark in cycle("|/-\\"):
            line = clip(f"{mark} {one_line(self._text)}", shutil.get_terminal_size().columns - 1)
            # The cursor rests at the start, so that a log line or a download's own bar writes over this one.
            click.echo(f"{_ERASE}{line}\r", err=True, nl=False)
            await asyncio.sleep(_FRAME_SECONDS)
