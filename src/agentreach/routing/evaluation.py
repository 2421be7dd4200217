"""Scoring a search on requests whose right tools are known."""

import math
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from agentreach.core.errors import ReachError
from agentreach.core.model import suggest
from agentreach.core.outcome import Found

DEPTH = 5
_GAINS = [1 / math.log2(place + 2) for place in range(DEPTH)]


class Case(Struct):
    query: str
    tools: list[str]
    """All are needed. An empty list means that the request is out of scope."""
    also_ok: list[str] = []
    """Tools that would do as well."""
    hint: str | None = None


class Miss(Struct):
    query: str
    expected: list[str]
    found: list[str]
    confident: bool


class Report(Struct):
    """Shares are percentages, and None where no request bears on them."""

    requests: int
    top1: float | None
    """Of the requests for one tool."""
    top5: float | None
    ndcg5: float | None
    """Of all the requests that are in scope."""
    precision: float | None
    """How often `confident` was right, out-of-scope requests included."""
    coverage: float | None
    """How many of the requests for one tool were answered with confidence."""
    declined: float | None
    """How many of the out-of-scope requests were not."""
    misses: list[Miss]


def read_cases(path: Path, tools: Collection[str] | None = None) -> list[Case]:
    """Reads JSON Lines. Given `tools`, a name that is not among them is an error."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise ReachError(f"{path} cannot be read as UTF-8 text: {error}") from None
    cases = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            case = msgspec.json.decode(line, type=Case)
        except msgspec.DecodeError as error:
            raise ReachError(f'{path}:{number}: {error}. A line is like {{"query": "…", "tools": ["name"]}}') from None
        if not (case.query.strip() or case.hint):
            raise ReachError(f"{path}:{number}: the query is empty.")
        case.tools, case.also_ok = ([name.strip() for name in names] for names in (case.tools, case.also_ok))
        for name in (*case.tools, *case.also_ok):
            if tools is not None and name not in tools:
                raise ReachError(f"{path}:{number}: there is no tool named '{name}'. {suggest(name, tools)}")
        cases.append(case)
    if not cases:
        raise ReachError(f"{path} has no requests.")
    return cases


async def evaluate(find: Callable[..., Awaitable[Found]], cases: Iterable[Case]) -> Report:
    """`find` is called as `Session.find` is."""
    first, among, gains, sure, covered, declined, misses = [], [], [], [], [], [], []
    for case in (cases := list(cases)):
        found = await find(case.query, limit=DEPTH, hint=case.hint)
        names = [candidate.name for candidate in found.candidates[:DEPTH]]
        hits = [name in case.tools or name in case.also_ok for name in names]
        needed, right = len(set(case.tools)), any(hits[:1])
        if found.confident:
            sure.append(right)
        if needed:
            earned = [gain for gain, hit in zip(_GAINS, hits, strict=False) if hit][:needed]
            gains.append(sum(earned) / sum(_GAINS[:needed]))
        else:
            declined.append(not found.confident)
        if needed == 1:
            first.append(right)
            among.append(any(hits))
            covered.append(found.confident)
        if (not right or sum(hits) < min(needed, DEPTH)) if needed else found.confident:
            misses.append(Miss(case.query, case.tools, names, found.confident))
    return Report(
        requests=len(cases),
        top1=_percent(first),
        top5=_percent(among),
        ndcg5=_percent(gains),
        precision=_percent(sure),
        coverage=_percent(covered),
        declined=_percent(declined),
        misses=misses,
    )


def _percent(values: Sequence[float]) -> float | None:
    return round(100 * sum(values) / len(values), 1) if values else None
