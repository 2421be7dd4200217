"""Ending a request's work from outside, without the cost of giving that work a task of its own."""

import asyncio
from typing import Self


class Interruption:
    """Within the `with` block, `interrupt` cancels what is awaited, and the block then raises the cause."""

    __slots__ = ("_cause", "_task")

    def __enter__(self) -> Self:
        self._task = asyncio.current_task()
        self._cause: Exception | None = None
        return self

    def interrupt(self, cause: Exception) -> None:
        if self._task and not self._cause:
            self._cause = cause
            self._task.cancel()

    def __exit__(self, *_: object) -> None:
        task, self._task = self._task, None
        if task and self._cause and not task.uncancel():
            raise self._cause from None
