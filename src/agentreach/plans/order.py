"""The order in which the steps of a plan may run.

Steps that are not reads never overlap or overtake each other. A write starts once every earlier step has ended, and a
later step starts once that write has. Neighbouring reads run together. A step that refers to a later one, or names it
in `after`, waits for it, and the rest of the listed order is kept.

Behind a write that is held for approval, later reads and writes wait for the decision. Behind a write that fails, is in
doubt, or cannot run because a step that it needs failed, later writes stay `not_run`, and later reads run unless they
depend on it. A failed read stops the steps that depend on it.

With `parallel`, each step waits only for those that it refers to or names in `after`, and several may be held at once.
A step's `id` defaults to `step1`, `step2` and so on. A reference names a step first, and otherwise a variable or a
handle.
"""

from collections.abc import Collection, Mapping
from itertools import combinations

from agentreach.plans.plan import Plan
from agentreach.plans.steps import Step


class Schedule:
    """Decides which steps of a plan may start, from what has become of the others."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._writes = set(plan.writes) if plan.ordered else set()
        self._before = _predecessors({step.id: step.after for step in plan.steps}, self._writes)
        # A step has more predecessors than any of those has, so this puts each step behind its own.
        self._steps = sorted(plan.steps, key=lambda step: len(self._before[step.id]))

    def ready(self) -> list[Step]:
        """Returns the steps that have not started and need wait no longer."""
        if self._plan.stopped:
            return []
        ready: list[Step] = []
        ended: set[str] = set()
        failed: set[str] = set()
        for step in self._steps:
            status = self._plan.reports[step.id].status
            if status == "ok":
                ended.add(step.id)
            # A step that can never run counts as failed, so that no later write goes ahead without it.
            elif status == "error" or (failed and status == "not_run" and self._needed_by(step) & failed):
                failed.add(step.id)
                ended.add(step.id)
            elif status == "not_run" and self._before[step.id] <= ended:
                ready.append(step)
        return ready

    def _needed_by(self, step: Step) -> set[str]:
        """Returns the steps that must succeed first: those that the step names, and for a write the earlier writes."""
        return {*step.after, *(self._before[step.id] & self._writes if step.id in self._writes else ())}


def _predecessors(after: Mapping[str, Collection[str]], writes: Collection[str]) -> dict[str, set[str]]:
    """Returns, for each step, all the steps that must end before it starts.

    Two steps keep their listed order if either is a write, unless their dependencies demand the opposite. Where a
    dependency forces a choice, the order of two writes is kept in preference to that of a read and a write.

    Args:
        after: The steps in their listed order, each with the steps that it depends on. It must have no cycle.
        writes: The steps that are not reads.
    """
    before: dict[str, set[str]] = {id: set() for id in after}

    def order(first: str, second: str) -> None:
        if first in before[second] or second in before[first]:
            return
        gained = before[first] | {first}
        for id, earlier in before.items():
            if id == second or second in earlier:
                earlier |= gained

    for id, needed in after.items():
        for other in needed:
            order(other, id)
    if not writes:
        return before
    # Pairs of writes come first, and near pairs before far ones, whose order then usually follows by itself.
    pairs = [
        (not (first in writes and second in writes), end - start, start, first, second)
        for (start, first), (end, second) in combinations(enumerate(after), 2)
        if first in writes or second in writes
    ]
    for *_, first, second in sorted(pairs):
        order(first, second)
    return before
