"""The one path that every call takes, whichever door it came through."""

from collections.abc import Awaitable, Callable

from agentreach.core.call import Call, Proceed
from agentreach.core.chain import Step, chain, checks, timed
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.execution.invoke import invoke
from agentreach.execution.nesting import limit_nesting, nest
from agentreach.gate.admission import admit
from agentreach.gate.grants import constrain
from agentreach.stages import Stages


def _in_order(stages: Stages) -> list[Step]:
    """A call goes down this list to its adapter, and the outcome comes back up. A name starts a timing in the audit."""
    return [
        # Whatever happens beneath, there is one outcome, worded for the model and on record.
        (None, stages.delivery),
        ("audit", stages.audit),
        ("view", stages.view),
        (None, stages.conclude),
        # Which tool is meant?
        ("resolve", checks(admit)),
        (None, nest),
        (None, stages.resolve),
        (None, stages.learn),
        # May this caller use it, with these arguments?
        ("gate", checks(stages.grant)),
        (None, stages.references),
        (None, checks(stages.arguments, constrain, limit_nesting)),
        # Is the answer known already?
        ("replay", stages.tasks.runner.rejoin),
        (None, stages.replay),
        (None, stages.availability),
        (None, stages.cache),
        # May it run now?
        ("limits", stages.rate_limit),
        (None, stages.confirm),
        (None, stages.fallbacks),
        # Run it: a write on record first, and every attempt within bounds.
        ("journal", stages.journal),
        (None, stages.tasks.runner),
        (None, stages.redaction),
        (None, stages.deadlines),
        (None, stages.jobs),
        (None, stages.retry),
        *stages.breaker_and_queue,
    ]


class Pipeline:
    def __init__(self, build: Callable[[Proceed], Stages]) -> None:
        self.stages = stages = build(self.run)
        self._run = chain(_in_order(stages), timed("adapter", invoke))
        self._answer: list[Step] = [("audit", stages.audit), ("view", stages.view), (None, stages.conclude)]
        self._once: list[Step] = [
            (None, stages.delivery),
            *self._answer,
            ("replay", stages.replay),
            ("journal", stages.journal),
        ]

    def run(self, call: Call) -> Awaitable[Outcome]:
        return self._run(call)

    def refuse(self, call: Call, error: CallError) -> Awaitable[Outcome]:
        return self.answer(call, Outcome.failure(error))

    def answer(self, call: Call, outcome: Outcome) -> Awaitable[Outcome]:
        """Records and words an outcome that was reached without a tool, as when a door or a person refuses."""

        async def settled(_: Call) -> Outcome:
            return outcome

        return chain(self._answer, settled)(call)

    def around(self, call: Call, work: Proceed, *, once: bool = False) -> Awaitable[Outcome]:
        """Records and words `work`, which makes calls of its own. With `once`, it is guarded as a write is."""
        return chain(self._once if once else self._answer, timed("steps", work))(call)
