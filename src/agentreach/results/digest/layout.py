"""Chooses which parts of a digest fit the budget, by their priority, and writes them out in reading order."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter
from typing import Any

from agentreach.results.budget import Budget

_MISSES = 40
_BYTES_PER_TOKEN = 2.5
_SMALL_SHARE = 0.05
"""A part that takes less of the room than this is judged by its bytes, which are far cheaper to count than tokens."""


@dataclass(eq=False, slots=True)
class Line:
    """One line of a digest, which is written only if at least one of its parts is chosen."""

    order: tuple[Any, ...]
    """The key by which lines are sorted."""
    head: str = ""
    tail: str = ""
    separator: str = ", "
    parts: int = 0
    """How many parts there are in all. A line that shows fewer says so."""
    under: "Line | None" = None
    """The heading without which this line cannot be understood."""

    def written(self, shown: list["_Part"]) -> str:
        """Returns the line's text with the chosen parts."""
        groups: dict[str, list[str]] = {}
        for part in shown:
            groups.setdefault(part.group, []).append(part.text)
        join = self.separator.join
        parts = [f"{group}:{{{join(texts)}}}" if group else join(texts) for group, texts in groups.items()]
        return self.head + join([*parts, "…"] if len(shown) < self.parts else parts) + self.tail


@dataclass(slots=True)
class _Part:
    """A piece of text that has been offered for a line."""

    place: int
    """When the part was first offered, which is its order in the line."""
    line: Line
    text: str
    group: str
    """The nested object in which the text stands."""
    is_ranked: bool = False


class Layout:
    """Collects the parts that a digest could show, and keeps those of the highest priority that fit."""

    def __init__(self) -> None:
        self._parts: dict[tuple[Line, Hashable], _Part] = {}
        self._ranked: list[_Part] = []
        self._waiting: list[tuple[float, int, int, _Part | Callable[[], None]]] = []
        self._turns = count()

    def offer(self, priority: float, line: Line, text: str, key: Hashable = None, group: str = "") -> None:
        """Offers a piece of text for a line. A part that is offered again keeps its highest priority.

        Args:
            priority: How much the part matters, from 0 to 1.
            line: The line that the part belongs to.
            text: The part's text.
            key: What identifies the part within its line. The default is its text.
            group: The name of the nested object in which the part is shown.
        """
        turn = next(self._turns)
        part = self._parts.setdefault((line, text if key is None else key), _Part(turn, line, text, group))
        heappush(self._waiting, (-priority, part.place, turn, part))

    def defer(self, priority: float, offers: Callable[[], None]) -> None:
        """Calls `offers` only if the parts of higher priority leave room. It may offer parts of up to this priority."""
        turn = next(self._turns)
        heappush(self._waiting, (-priority, turn, turn, offers))

    def fill(self, budget: Budget) -> str:
        """Returns the text of the best parts that fit the budget. A layout can be filled only once."""
        # The parts' costs are rough, so the room is corrected by what each attempt really came to.
        room, best = float(budget.tokens), ""
        for _ in range(8):
            chosen, is_all = self._choose(room, budget)
            text = _written(chosen)
            used = budget.count(text)
            if used <= budget.tokens:
                is_enough = is_all or text == best or used >= budget.tokens * (0.93 if best else 0.96)
                best = max(best, text, key=len)
                if is_enough:
                    break
            room *= budget.tokens * 0.98 / used if used else 2
        # A deferred offer refers back to this layout, and would hold the result in memory until the next collection.
        self._waiting.clear()
        return best

    def _by_priority(self) -> Iterator[_Part]:
        yield from self._ranked
        while self._waiting:
            entry = heappop(self._waiting)[-1]
            if not isinstance(entry, _Part):
                entry()
            elif not entry.is_ranked:
                entry.is_ranked = True
                self._ranked.append(entry)
                yield entry

    def _choose(self, room: float, budget: Budget) -> tuple[list[_Part], bool]:
        """Returns the best parts that fit in the room, and whether every part fitted."""
        chosen, opened, misses = [], set[Hashable]([None]), 0
        for part in self._by_priority():
            line, text = part.line, part.text + part.line.separator
            if line not in opened:
                text = line.head + text + line.tail
                if line.under and line.under not in opened:
                    text += line.under.head
            if part.group and (line, part.group) not in opened:
                text += part.group + ":{}"
            cost = len(text.encode(errors="replace")) / _BYTES_PER_TOKEN
            if cost > budget.tokens * _SMALL_SHARE:
                cost = budget.count(text)
            if cost <= room:
                room -= cost
                opened.update((line, line.under, (line, part.group)))
                chosen.append(part)
            elif (misses := misses + 1) > _MISSES or room < 4:
                break
        return chosen, not misses


def _written(chosen: list[_Part]) -> str:
    lines: dict[Line, list[_Part]] = {}
    for part in sorted(chosen, key=attrgetter("place")):
        lines.setdefault(part.line, []).append(part)
        if part.line.under:
            lines.setdefault(part.line.under, [])
    return "\n".join([line.written(lines[line]) for line in sorted(lines, key=attrgetter("order"))])
