"""Showing that long work is under way. Only on a terminal, on standard error, and erased afterwards."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Awaitable
from itertools import cycle
from typing import TYPE_CHECKING, TypeVar

import click

from agentreach.cli.columns import clip
from agentreach.cli.output import one_line

if TYPE_CHECKING:
    from agentreach.core.outcome import Progress

T = TypeVar("T")

_QUIET_SECONDS, _FRAME_SECONDS = 0.4, 0.1
_ERASE = "\r\x1b[K"


class Spinner:
    """It appears only once work has taken a moment, so a quick command does not flicker."""

    def __init__(self, label: str) -> None:
        self._label = self._text = label
        self._shown = False

    async def during(self, work: Awaitable[T]) -> T:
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
        from agentreach.execution.tasks.wording import progress_text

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
