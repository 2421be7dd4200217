"""Tables for people, and JSON for scripts."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import click

from agentreach.cli.columns import pad, width, wrap
from agentreach.cli.common import FAILED, WAITING, wants_json

if TYPE_CHECKING:
    from agentreach.core.outcome import Approval, Outcome

_GAP, _NARROWEST = "  ", 12
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Agents' and back ends' text must not steer the terminal of the person who reads it."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def arguments_of(approval: Approval) -> str:
    from agentreach.core import codec
    from agentreach.core.visible import visible

    return visible(codec.as_json(approval.arguments))


def warnings_of(approval: Approval) -> str:
    """Gives a line for each caveat of the data that a held call's arguments came from, to follow its reason."""
    return "".join(f"\nWarning: {warning}" for warning in approval.warnings)


def print_json(value: Any) -> None:
    from agentreach.core import codec

    click.echo(codec.encode(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """On a terminal, long cells wrap. Anywhere else a row is one line, for grep."""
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
    """Narrows the widest. The first column names the row, and stays whole so that it can be copied."""
    first, *rest = widths
    most = next((n for n in range(room, _NARROWEST, -1) if first + sum(min(w, n) for w in rest) <= room), _NARROWEST)
    return [first, *(min(each, most) for each in rest)]


def print_outcome(outcome: Outcome) -> int:
    """Returns the exit code."""
    if wants_json():
        print_json(outcome)
    else:
        click.echo(printable(outcome.text), err=outcome.status == "error")
    return {"ok": 0, "error": FAILED}.get(outcome.status, WAITING)
