"""Tables for people, and JSON for scripts."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from agentreach.cli.common import FAILED, WAITING, wants_json

if TYPE_CHECKING:
    from agentreach.core.outcome import Outcome

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Agents' and back ends' text must not steer the terminal of the person who reads it."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def compact(value: Any) -> str:
    from agentreach.core import codec

    return codec.encode(value).decode()


def print_json(value: Any) -> None:
    click.echo(compact(value).encode())


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # The first column names the row, and must stay whole so that it can be copied.
    columns = (Column(heading, no_wrap=not index, overflow="fold") for index, heading in enumerate(headings))
    table = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 240).print(table if table.row_count else empty)


def print_outcome(outcome: Outcome) -> int:
    """Returns the exit code."""
    if wants_json():
        print_json(outcome)
    else:
        click.echo(printable(outcome.text), err=outcome.status == "error")
    return {"ok": 0, "error": FAILED}.get(outcome.status, WAITING)
