"""The one path that every call takes, whichever interface it came through."""

from collections.abc import Awaitable, Callable
from functools import partial

from agentreach.access.grants import constrain
from agentreach.arguments.stage import admit
from agentreach.core.call import Call, Proceed
from agentreach.core.chain import Step, chain
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.execution.invoke import invoke
from agentreach.execution.nesting import limit_nesting, nest
from agentreach.stages import Stages


def _for_any_call(stages: Stages) -> list[Step]:
    """A call goes down this list and the next to its adapter, and the outcome comes back up."""
    return [
        # Whatever happens beneath, there is one outcome, worded for the model and on record.
        stages.delivery,
        stages.audit,
        stages.view,
        stages.conclude,
        # Which tool is meant?
        nest,
        stages.resolve,
    ]


def _for_tool(stages: Stages, tool: Tool) -> list[Step]:
    spec = tool.spec
    return [
        stages.learn,
        # May this caller use it, with these arguments?
        (stages.grant,),
        stages.references,
        (stages.arguments, constrain, limit_nesting),
        # Is the answer known already?
        stages.tasks.runner.rejoin if spec.task else None,
        stages.repeat_order,
        stages.replay,
        stages.availability if stages.availability.concerns(tool) else None,
        partial(stages.cache.answer, spec.cache) if spec.cache else None,
        # May it run now?
        stages.placeholders if tool.effect != "read" else None,
        stages.rate_limit,
        stages.confirm,
        stages.replay.after_approval if tool.effect != "read" else None,
        stages.fallbacks if spec.fallback else None,
        # Run it: a write on record first, and every attempt within bounds.
        stages.journal,
        partial(stages.tasks.runner.supervise, spec.task) if spec.task else None,
        stages.redaction,
        stages.deadlines,
        partial(stages.jobs.see_through, spec.task.poll) if spec.task and spec.task.poll else None,
        stages.retry,
        *stages.breaker_and_queue(tool),
    ]


class Pipeline:
    def __init__(self, build: Callable[[Proceed], Stages]) -> None:
        self.stages = stages = build(lambda call: self.run(call))

        def path_of(tool: Tool) -> Proceed:
            return chain(_for_tool(stages, tool), invoke)

        self.run: Proceed = chain([self._admit, *_for_any_call(stages)], lambda call: call.tool.derived(path_of)(call))
        self._answer: list[Step] = [stages.audit, stages.view, stages.conclude]
        self._once: list[Step] = [stages.delivery, *self._answer, stages.repeat_order, stages.replay, stages.journal]

    def refuse(self, call: Call, error: CallError) -> Awaitable[Outcome]:
        return self.answer(call, Outcome.failure(error))

    def answer(self, call: Call, outcome: Outcome) -> Awaitable[Outcome]:
        """Records and words an outcome that was reached without a tool, as when an interface or a person refuses."""
        return self._ending_in(self._answer, call, outcome)

    def record(self, call: Call, outcome: Outcome) -> Awaitable[Outcome]:
        """Records a lookup, which words its own answer and is not kept among the session's results."""
        return self._ending_in([self.stages.audit, self.stages.conclude], call, outcome)

    @staticmethod
    def _ending_in(steps: list[Step], call: Call, outcome: Outcome) -> Awaitable[Outcome]:
        async def settled(_: Call) -> Outcome:
            return outcome

        return chain(steps, settled)(call)

    def around(self, call: Call, work: Proceed, *, once: bool = False) -> Awaitable[Outcome]:
        """Records and words `work`, which makes calls of its own. With `once`, it is guarded as a write is."""
        return chain([*(self._once if once else self._answer), (lambda call: call.mark("steps"),)], work)(call)

    def _admit(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        """Comes before anything waits, since the caller may then change its arguments, or leave."""
        try:
            admit(call)
        except CallError as error:
            return self.refuse(call, error)
        return proceed(call)
