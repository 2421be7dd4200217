"""Counts calls by tool, and gathers the counts of every worker for a Prometheus scrape.

Each process adds only to its own block of shared memory, so counting takes no lock. A scrape reads all the blocks
directly, so no total lags or falls, whichever worker answers and even if a worker has died.

Labels are bounded. A name that is no tool of the caller's counts as `(unknown)`. Each worker gives the first 1,000
tools that are called their own label, and counts later ones as `(other)`.

Searches, descriptions and reads of stored results are not counted as calls. Under `--workers`, any worker answers with
the exact totals of all.
"""

import mmap
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from agentreach.audit.follower import Follower
from agentreach.core.builtin_names import LOOKUPS
from agentreach.core.call import Call
from agentreach.core.errors import ErrorCode, StoreError
from agentreach.core.outcome import Status
from agentreach.core.tool import Catalog, Tool
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.database import Row
from agentreach.storage.store import Store
from agentreach.util.threads import run_in_thread

UNKNOWN, OTHER = "(unknown)", "(other)"
MOST_TOOLS = 1000

BOUNDS = (1_000, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, *(n * 10**6 for n in (1, 2.5, 5, 15, 60)))
"""The upper bounds of the duration histogram's buckets, in microseconds."""
ENDINGS: tuple[str, ...] = (*get_args(Status), "cancelled", *get_args(ErrorCode))

# Each tool's slot holds a count for each bucket, then these five numbers, then a count for each of the ENDINGS.
MICROSECONDS, RETRIES, TOKENS_SAVED, BREAKER_OPENINGS, BREAKER_OPEN, FIRST_ENDING = range(
    len(BOUNDS) + 1, len(BOUNDS) + 7
)
_ENDING_AT = {ending: FIRST_ENDING + index for index, ending in enumerate(ENDINGS)}
_NAME_BYTES = 256
_SLOT_BYTES = _NAME_BYTES + 8 * (FIRST_ENDING + len(ENDINGS))
_BLOCK_BYTES = _SLOT_BYTES * (MOST_TOOLS + 2)


class Counters:
    """This process's counts, in a block of memory that the server's other workers can read."""

    def __init__(self, file: Path | None, is_open: Callable[[Tool], bool], opened: Callable[[Tool], None]) -> None:
        """Creates the block of counts.

        Args:
            file: The file to share the block through, or None if there is only one process.
            is_open: Returns whether a tool's circuit breaker is open.
            opened: Is called when a tool's circuit breaker has opened.
        """
        self.block = _shared(file) if file else mmap.mmap(-1, _BLOCK_BYTES)
        self._is_open = is_open
        self._opened = opened
        self._tools: dict[str, memoryview] = {}
        self._open: set[str] = set()

    def count(self, call: Call, row: Row) -> None:
        """Adds a finished call to its tool's counts."""
        if not call.resolved and call.name in LOOKUPS:
            return
        # The model wrote any unknown name, so such a name must not create a time series.
        name, microseconds = row[5] if call.resolved else UNKNOWN, row[2]
        numbers = self._tools.get(name) or self._add(name)
        numbers[_ENDING_AT[row[7] or row[6]]] += 1
        numbers[bisect_left(BOUNDS, microseconds)] += 1
        numbers[MICROSECONDS] += microseconds
        if len(call.attempts) > 1:
            numbers[RETRIES] += len(call.attempts) - 1
        if call.tokens_saved:
            numbers[TOKENS_SAVED] += call.tokens_saved
        if (call.outage or name in self._open) and call.resolved:
            self._note_breaker(call.tool, numbers)

    def _note_breaker(self, tool: Tool, numbers: memoryview) -> None:
        is_open, was_open = self._is_open(tool), tool.name in self._open
        numbers[BREAKER_OPEN] += is_open - was_open
        if not is_open:
            self._open.discard(tool.name)
        elif not was_open:
            self._open.add(tool.name)
            numbers[BREAKER_OPENINGS] += 1
            self._opened(tool)

    def _add(self, name: str) -> memoryview:
        if len(self._tools) >= MOST_TOOLS and name not in (UNKNOWN, OTHER):
            return self._tools.get(OTHER) or self._add(OTHER)
        slot = memoryview(self.block)[len(self._tools) * _SLOT_BYTES :][:_SLOT_BYTES]
        spelled = name.encode()[: _NAME_BYTES - 1]
        # The length comes last: it tells a reader that the name is whole.
        slot[1 : 1 + len(spelled)], slot[0] = spelled, len(spelled)
        numbers = self._tools[name] = slot[_NAME_BYTES:].cast("q")
        return numbers


def tools_in(block: mmap.mmap) -> Iterator[tuple[str, list[int]]]:
    """Yields each tool's name and counts from a block."""
    for start in range(0, len(block), _SLOT_BYTES):
        if not (length := block[start]):
            return
        numbers = memoryview(block)[start + _NAME_BYTES : start + _SLOT_BYTES].cast("q").tolist()
        yield block[start + 1 : start + 1 + length].decode(errors="ignore"), numbers


def tools_in_file(file: Path) -> list[tuple[str, list[int]]]:
    """Returns each tool's name and counts from another worker's file."""
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as block:
        return list(tools_in(block))


def _shared(file: Path) -> mmap.mmap:
    """Creates a block in a file.

    The file is renamed into place at full size, because an empty file cannot be mapped.
    """
    draft = file.with_suffix(".new")
    draft.write_bytes(bytes(_BLOCK_BYTES))
    with draft.replace(file).open("r+b") as opened:
        return mmap.mmap(opened.fileno(), 0)


_SUFFIX = ".counts"


class Metrics:
    """Combines every worker's counts with the current state of the store and the registry."""

    def __init__(
        self, store: Store, catalog: Catalog, is_open: Callable[[Tool], bool], opened: Callable[[Tool], None]
    ) -> None:
        folder = os.environ.get("REACH_WORKERS_FOLDER")
        self._file = Path(folder, store.database.process + _SUFFIX) if folder else None
        self._database = store.database
        self._redis = store.redis
        self._catalog = catalog
        self._is_open = is_open
        self._approvals = ApprovalTable(store)
        self.counters = Counters(self._file, is_open, opened)

    async def text(self, followers: Sequence[Follower]) -> bytes:
        """Returns one scrape in Prometheus' text format, including the backlog of each follower."""
        from agentreach.telemetry.prometheus import Scrape

        tools, approvals, backlogs = self._catalog.tools, None, {}
        # The counts matter most when the store is down.
        with suppress(StoreError):
            approvals = await self._approvals.count_pending()
            backlogs = {follower.name: await follower.backlog() for follower in followers}
        offline = [name for name, tool in tools.items() if not self._catalog.online(tool)]
        scrape = Scrape(await self._totals(), len(tools), offline, approvals, backlogs)
        return await run_in_thread(scrape.text)

    async def open_breakers(self) -> list[str]:
        """Returns the tools whose breaker is open in Redis or, without Redis, in any worker of this server."""
        tools = self._catalog.tools
        if self._redis:
            shared = await self._redis.open_breakers()
            return [name for name, tool in tools.items() if f"{name} {tool.version}" in shared]
        totals = await self._totals() if self._file else {}
        tripped = {name for name, numbers in totals.items() if numbers[BREAKER_OPEN]}
        return [name for name, tool in tools.items() if name in tripped or self._is_open(tool)]

    async def _totals(self) -> dict[str, list[int]]:
        others, dead = await run_in_thread(self._others), []
        with suppress(StoreError):
            dead = [file for file in others if not await self._database.alive(file.stem)]
        return await run_in_thread(self._sum, others, dead)

    def _others(self) -> list[Path]:
        return [file for file in self._file.parent.glob(f"*{_SUFFIX}") if file != self._file] if self._file else []

    def _sum(self, others: list[Path], dead: list[Path]) -> dict[str, list[int]]:
        totals: dict[str, list[int]] = {}
        for file in (None, *others):
            for tool, numbers in tools_in_file(file) if file else tools_in(self.counters.block):
                if file in dead:
                    numbers[BREAKER_OPEN] = 0
                totals[tool] = list(map(sum, zip(numbers, totals[tool], strict=True))) if tool in totals else numbers
        return totals
