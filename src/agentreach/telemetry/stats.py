"""Statistics from the audit: success, rework, latency and tokens saved, and the tools that have regressed.

- The success rate counts the calls that succeeded, of those that succeeded or failed. Refusals are failures, and
  requests with no valid key are not calls.
- Rework is the share of calls that must be made again because they ended in `tool_not_found` or `invalid_params`. A
  call to the wrong tool that succeeds cannot be seen.
- p50 and p95 cover the calls that succeeded or that their back end failed, from a histogram whose buckets are 19%
  apart.
- Tokens saved are the tokens of results that were over budget, less those of the views that the model was shown.
- A tool is failing if in the last 24 hours it failed more calls than it served, and at least 3. Invalid arguments do
  not count.
- A tool is slower if its geometric mean latency has doubled, and has grown by 20 ms or more.
- A tool has more errors if the share of its calls that the back end failed is up by 5 points and 3 standard errors,
  with 3 failures or more.

Totals are kept by the hour. In a zone such as India's, a chart's day therefore runs from 00:30 to 00:30. A jump
compares this clock hour and the last (10 calls at least) with the tool's own seven days before (30 at least).

Calls pay nothing for figures or filters. Every two seconds the database adds new audit rows to running totals and to an
index of what each block of 512 rows holds. Replicas share one stored cursor, so each row counts once. Filters are
always exact; `behind` in the answer of `figures` says how many rows the totals still lack. Totals outlast the audit's
retention.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Sequence
from copy import copy
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct

from agentreach.core.clock import HOUR, Clock, as_datetime
from agentreach.storage.audit_readers import AuditIndex
from agentreach.storage.stats import ALL_TOOLS, NOT_RUN, Counts, StatisticsTable, microseconds_at
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background

_FEWEST_RECENT = 10
_FEWEST_PAST = 30
_SLOWER = 2
_NOTICEABLE_MILLISECONDS = 20
_MORE_ERRORS = 0.05
_STANDARD_ERRORS = 3
_FEWEST_FAILURES = 3


class Regression(Struct):
    """A tool whose latency or error rate has become much worse."""

    tool: str
    kind: Literal["latency", "errors"]
    before: float
    """The geometric mean in milliseconds, or the share of calls that the back end failed."""
    now: float


def regressions_of(tool: str, recent: Counts, past: Counts) -> list[Regression]:
    """Returns a tool's regressions, by comparing its recent calls with its past calls."""
    if recent.ran < _FEWEST_RECENT or past.ran < _FEWEST_PAST:
        return []
    found = []
    before, now = _milliseconds(past), _milliseconds(recent)
    if now >= max(before * _SLOWER, before + _NOTICEABLE_MILLISECONDS):
        found.append(Regression(tool, "latency", before, now))
    before, now = _faults(past), _faults(recent)
    # The usual test of two proportions, so that one failure among a few calls raises no alarm.
    pooled = _faults(Counts.total([past, recent]))
    noise = math.sqrt(pooled * (1 - pooled) * (1 / past.ran + 1 / recent.ran))
    if now - before >= max(_MORE_ERRORS, _STANDARD_ERRORS * noise) and recent.ran - recent.ok > 2:
        found.append(Regression(tool, "errors", before, now))
    return found


def _milliseconds(counts: Counts) -> float:
    return microseconds_at(counts.buckets / counts.ran + 0.5) / 1000


def _faults(counts: Counts) -> float:
    return 1 - counts.ok / counts.ran


LONGEST_DAYS = 30

_COUNT_SECONDS = 2.0
_REFRESH_WAIT_SECONDS = 0.1
_BATCH_PAUSE_SECONDS = 0.005
_PAST_DAYS = 7

Bucketed = Sequence[tuple[int, Counts]]


class Totals(Struct):
    """The statistics of a set of calls."""

    calls: int
    ok: int
    failed: int
    success_rate: float | None
    """The share of successes among the calls that succeeded or failed.

    Held calls and requests for input do not count.
    """
    wrong_tool: int
    wrong_arguments: int
    rework_rate: float | None
    """The share of calls that have to be made again, because the tool's name or the arguments were wrong."""
    tokens_saved: int
    p50: float | None = None
    """The median latency in milliseconds, of the calls that reached a tool."""
    p95: float | None = None

    @classmethod
    def of(cls, counts: Counts) -> Self:
        """Computes the totals from stored counts, without the percentiles."""
        calls, ok, failed, wrong_tool, wrong_arguments, saved, *_ = counts
        success = ok / (ok + failed) if ok + failed else None
        rework = (wrong_tool + wrong_arguments) / calls if calls else None
        return cls(calls, ok, failed, success, wrong_tool, wrong_arguments, rework, saved)


class Point(Struct):
    """The totals of one hour or day in a series."""

    start: datetime
    totals: Totals


class Period(Struct):
    """The statistics of a period, with a series over time."""

    totals: Totals
    previous: Totals
    """The totals of the equally long period before."""
    series: list[Point]
    """A point for each hour if the period is one day, and otherwise for each day."""
    behind: int
    """About how many of the latest audit rows are not counted yet."""


class Statistics:
    """Aggregates the audit in the background, and answers queries from the aggregates."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._clock = store.clock
        self._table = StatisticsTable(store)
        self._background = Background()
        self._counting = asyncio.Lock()
        self.index = AuditIndex(store)
        store.sweeps(self._sweep)

    def of(self, tenant: str | None) -> Self:
        """Returns statistics whose queries count only one tenant's calls, or all calls if `tenant` is None."""
        confined = copy(self)
        confined._table = StatisticsTable(self._store, tenant)
        return confined

    async def open(self) -> None:
        """Starts aggregating new audit rows periodically."""
        # This uses real time, because a clock that a test moves by days would trigger thousands of rounds.
        self._background.every(_COUNT_SECONDS, Clock(), self.count)

    async def close(self) -> None:
        """Stops aggregating."""
        await self._background.close()

    async def count(self) -> None:
        """Aggregates the new audit rows, unless another process is doing so."""
        async with self._counting:
            while await self._table.add_batch():  # noqa: ASYNC110 (calls' commits get their turn between batches)
                await asyncio.sleep(_BATCH_PAUSE_SECONDS)

    async def refresh(self) -> None:
        """Starts `count`, and waits only briefly so that a page stays responsive. The count continues afterwards."""
        await asyncio.wait([self._background.spawn(self.count())], timeout=_REFRESH_WAIT_SECONDS)

    async def period(self, days: int, tool: str | None = None, utc_offset: int = 0) -> Period:
        """Returns the statistics of a recent period.

        Args:
            days: The number of days, including today. With 1, the period is the last 24 hours.
            tool: The tool to report on. By default, all tools count.
            utc_offset: The hours east of UTC of the time zone in which days begin.
        """
        step, steps = (1, 24) if days == 1 else (24, days)
        end = ((self._hour() + utc_offset) // step + 1) * step - utc_offset
        hours = range(end - 2 * steps * step, end, step)
        parts: list[list[tuple[int, Counts]]] = [[] for _ in hours]
        for number, bucket, counts in await self._table.series(tool or ALL_TOOLS, hours):
            parts[number].append((bucket, counts))
        points = [
            Point(as_datetime(hours[number] * HOUR), _totals(parts[number])) for number in range(steps, len(hours))
        ]
        now, before = ([each for part in half for each in part] for half in (parts[steps:], parts[:steps]))
        return Period(_totals(now), _totals(before), points, await self._table.cursor.behind())

    async def week(self, kind: Literal["tool", "agent"]) -> dict[str, Totals]:
        """Returns the totals of the last seven UTC days by tool or agent, busiest first.

        The owner's agent name is ''.
        """
        counted = await self._table.since(kind, self._hour() // 24 - _PAST_DAYS + 1)
        return {name: Totals.of(counted[name]) for name in sorted(counted, key=lambda name: -counted[name].calls)}

    async def regressions(self) -> list[Regression]:
        """Returns the tools that did much worse in this hour and the previous hour than in the week before."""
        hour = self._hour() - 1
        recent = await self._table.since("hour", hour)
        recent.pop(ALL_TOOLS, None)
        whole = await self._table.since("tool", hour // 24 - _PAST_DAYS)
        return [
            regression
            for tool, now in recent.items()
            for regression in regressions_of(tool, now, whole[tool].without(now))
        ]

    async def failing(self) -> dict[str, Totals]:
        """Returns the tools that failed most of their calls in the last 24 hours, most failures first.

        A tool that has never worked shows no regression, and need not open its breaker. Invalid arguments are the
        caller's mistake, and are left out.
        """
        counted = await self._table.since("hour", self._hour() - 23)
        counted.pop(ALL_TOOLS, None)
        return {
            tool: Totals.of(counts)
            for tool, counts in sorted(counted.items(), key=lambda each: -each[1].failed)
            if counts.failed - counts.wrong_arguments >= max(_FEWEST_FAILURES, counts.ok + 1)
        }

    def _hour(self) -> int:
        return int(self._clock.now() // HOUR)

    async def _sweep(self, now: float) -> None:
        await self.index.prune()
        await self._table.forget_hours(int(now // HOUR) - (2 * LONGEST_DAYS + 1) * 24)


def _totals(parts: Bucketed) -> Totals:
    totals = Totals.of(Counts.total(counts for _, counts in parts))
    histogram = Counter[int]()
    for bucket, counts in parts:
        if bucket != NOT_RUN:
            histogram[bucket] += counts.calls
    totals.p50, totals.p95 = _quantile(histogram, 0.5), _quantile(histogram, 0.95)
    return totals


def _quantile(histogram: Counter[int], share: float) -> float | None:
    rank = histogram.total() * share
    for bucket, calls in sorted(histogram.items()):
        if rank <= calls:
            return round(microseconds_at(bucket + rank / calls) / 1000, 3)
        rank -= calls
    return None
