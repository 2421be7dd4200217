"""Measures the quality of search on requests whose right tools are known.

A tool in a line's `also_ok` counts as right too, and a line may give a `hint`. Each figure is a percentage:

- `top1` and `top5` count the requests for one tool that have it first, or in the first five.
- `ndcg5` is how near the first five candidates come to the best possible order, over all in-scope requests.
- `precision` counts the confident answers that are right.
- `coverage` counts the requests for one tool that are answered with confidence.
- `declined` counts the out-of-scope requests that are not answered with confidence.

`reach check` warns of each pair of tools whose descriptions use nearly the same words, and of rules that name no
enabled tool.
"""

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
    """A request, with the tools that search should find for it."""

    query: str
    tools: list[str]
    """The tools that the request needs, all of them. An empty list means that the request is out of scope."""
    also_ok: list[str] = []
    """Tools that would do as well."""
    hint: str | None = None


class Miss(Struct):
    """A request that search got wrong, with the tools that were expected and found."""

    query: str
    expected: list[str]
    found: list[str]
    confident: bool


class Report(Struct):
    """The scores of an evaluation. Each score is a percentage, or None if no request counts towards it."""

    requests: int
    top1: float | None
    """How often a right tool came first, among the requests that need one tool."""
    top5: float | None
    """How often a right tool was in the first five, among the requests that need one tool."""
    ndcg5: float | None
    """The mean NDCG of the first five candidates, over all the requests that are in scope."""
    precision: float | None
    """How often a confident answer was right, out-of-scope requests included."""
    coverage: float | None
    """How often the answer was confident, among the requests that need one tool."""
    declined: float | None
    """How often the answer was not confident, among the out-of-scope requests."""
    misses: list[Miss]


def read_cases(path: Path, tools: Collection[str] | None = None) -> list[Case]:
    """Reads evaluation cases from a file.

    Args:
        path: A JSON Lines file with one `Case` on each line.
        tools: The names of the tools that exist. If given, a case that names any other tool is an error.

    Raises:
        ReachError: The file cannot be read, is empty, or has a bad line.
    """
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
    """Searches for each case's request and scores the answers.

    Args:
        find: The search to measure, which is called as `Session.find` is.
        cases: The requests and their right tools.
    """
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
