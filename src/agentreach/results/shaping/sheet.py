"""A view under construction. Its parts bid for room, and the best bids that fit are written out in reading order."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from agentreach.results.budget import Budget

_MISSES = 40


@dataclass(eq=False, slots=True)
class Line:
    order: tuple[Any, ...]
    head: str = ""
    tail: str = ""
    separator: str = ", "
    parts: int = 0
    """How many parts there are in all. A line that shows fewer says so."""
    under: "Line | None" = None
    """The heading without which this line cannot be understood."""

    def written(self, bids: list["_Bid"]) -> str:
        groups: dict[str, list[str]] = {}
        for bid in bids:
            groups.setdefault(bid.group, []).append(bid.text)
        parts = [self.enclosed(group, self.separator.join(texts)) for group, texts in groups.items()]
        return self.head + self.separator.join([*parts, "…"] if len(bids) < self.parts else parts) + self.tail

    @staticmethod
    def enclosed(group: str, text: str) -> str:
        return f"{group}:{{{text}}}" if group else text


@dataclass(slots=True)
class _Bid:
    priority: float
    line: Line
    text: str
    group: str
    """The nested object in which the text stands."""


@dataclass
class Sheet:
    _bids: dict[tuple[Line, Hashable], _Bid] = field(default_factory=dict)

    def offer(self, priority: float, line: Line, text: str, key: Hashable = None, group: str = "") -> None:
        """Priorities run from 0 to 1. A part that is offered again, by its key or text, keeps its best bid."""
        bid = self._bids.setdefault((line, text if key is None else key), _Bid(priority, line, text, group))
        if priority > bid.priority:
            bid.priority, bid.text = priority, text

    def fill(self, budget: Budget) -> str:
        ranked = sorted(self._bids.values(), key=lambda bid: -bid.priority)
        # Parts cost less together than apart, so the room is corrected by what the first attempt really came to.
        room, best = budget.tokens, ""
        for _ in range(6):
            text = self._written(_winners(ranked, budget.of(room)))
            used = budget.count(text)
            if used <= budget.tokens:
                if best or used >= budget.tokens * 0.96:
                    return text
                best = text
            room = int(room * budget.tokens * 0.98 / used) if used else room
        return best

    def _written(self, winners: list[_Bid]) -> str:
        chosen = set(map(id, winners))
        lines: dict[Line, list[_Bid]] = {}
        for bid in self._bids.values():
            if id(bid) in chosen:
                lines.setdefault(bid.line, []).append(bid)
                if bid.line.under:
                    lines.setdefault(bid.line.under, [])
        return "\n".join(line.written(lines[line]) for line in sorted(lines, key=lambda line: line.order))


def _winners(ranked: list[_Bid], budget: Budget) -> list[_Bid]:
    winners, opened, room, misses = [], set[Hashable]([None]), budget.tokens, 0
    for bid in ranked:
        new = {bid.line, bid.line.under, (bid.line, bid.group)} - opened
        heads = "".join(line.written([]) + "\n" for line in (bid.line, bid.line.under) if line and line in new)
        cost = budget.count(f"{heads}{Line.enclosed(bid.group, bid.text) if new else bid.text},")
        if cost <= room:
            room -= cost
            opened |= new
            winners.append(bid)
        elif (misses := misses + 1) > _MISSES or room < 4:
            break
    return winners
