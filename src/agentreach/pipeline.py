"""The one path that every call takes, whichever interface it came through."""

from collections.abc import Awaitable
from functools import partial

from agentreach.access.call_quota import CallQuota
from agentreach.access.checks import Checks
from agentreach.access.grants import Grants
from agentreach.access.rate_limit import LoopDetector, RateLimit
from agentreach.access.spending import Spending
from agentreach.accounts.service import Accounts
from agentreach.approvals.outcomes import refresh_outcome
from agentreach.approvals.stage import ApprovalStage
from agentreach.arguments.stage import Arguments, admit
from agentreach.audit.stage import Audit
from agentreach.config.settings import Settings
from agentreach.core.call import Call, Proceed, Stage
from agentreach.core.chain import Step, chain
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.execution.breaker import Breakers, SharedBreakers
from agentreach.execution.cache import Cache
from agentreach.execution.concurrency import Queues
from agentreach.execution.fallback import Fallbacks
from agentreach.execution.invoke import Finalize, invoke
from agentreach.execution.nesting import limit_nesting, nest
from agentreach.execution.recorder import Recorder
from agentreach.execution.retry import Retry
from agentreach.execution.timeout import Deadlines
from agentreach.files.arguments import file_arguments, takes_files
from agentreach.guard.stage import RequestGuard
from agentreach.idempotency.journal import Journal
from agentreach.idempotency.repeat_order import RepeatOrder
from agentreach.idempotency.replay import HeldWrites, Replay
from agentreach.idempotency.shield import Shield
from agentreach.pagination.stage import Pages, may_page, note_page, take_pages
from agentreach.redaction.placeholders import Placeholders
from agentreach.redaction.stage import Redaction
from agentreach.registry.registry import Registry
from agentreach.registry.resolve import Availability, Resolve
from agentreach.registry.stand_ins import has_back_end
from agentreach.results.service import Results
from agentreach.routing.router import Router
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.limits import RateTable
from agentreach.storage.store import Store
from agentreach.tasks.polling import Jobs
from agentreach.tasks.service import Tasks
from agentreach.util.cohorts import in_cohort


def _for_any_call(stages: "Pipeline") -> list[Step]:
    """Lists the stages before the tool is known. A call goes down this list and the next, and its outcome comes up."""
    return [
        # Whatever happens beneath, there is one outcome, worded for the model and on record.
        stages.shield,
        stages.audit,
        stages.view,
        stages.finalize,
        # Which tool is meant?
        nest,
        stages.resolve,
    ]


def _for_tool(stages: "Pipeline", tool: Tool) -> list[Step]:
    """Lists the stages for one tool's calls. A stage that the tool does not need is left out, and so costs nothing."""
    spec, user_credentials = tool.spec, tool.adapter.user_credentials(tool.target)
    is_paged = may_page(tool)
    return [
        stages.learn,
        # May this caller use it, with these arguments?
        (take_pages, stages.grant),
        stages.references,
        file_arguments if tool.derived(takes_files) else None,
        stages.checks.of(tool),
        (limit_nesting,),
        # Is the answer known already?
        stages.tasks.runner.rejoin if spec.task else None,
        stages.repeat_order,
        stages.replay,
        partial(stages.accounts.require, user_credentials) if user_credentials else None,
        stages.availability if stages.availability.concerns(tool) else None,
        partial(stages.cache.answer, spec.cache) if spec.cache else None,
        # May it run now?
        stages.placeholders if tool.effect != "read" else None,
        stages.cut_markers if tool.effect != "read" else None,
        (stages.quota.check,),
        stages.rate_limit,
        stages.guard if stages.guard.enabled else None,
        stages.approval,
        stages.replay.after_approval if tool.effect != "read" else None,
        stages.fallbacks if spec.fallback else None,
        stages.spending,
        # Run it: a write on record first, and every attempt within bounds.
        stages.journal,
        partial(stages.tasks.runner.supervise, spec.task) if spec.task else None,
        stages.pages if is_paged and tool.effect == "read" else None,
        stages.redaction,
        note_page if is_paged else None,
        in_cohort if tool.effect == "read" else None,
        stages.deadlines,
        partial(stages.jobs.follow, spec.task.poll) if spec.task and spec.task.poll else None,
        stages.retry,
        *stages.breaker_and_queue(tool),
        stages.recorder if stages.recorder and has_back_end(tool) else None,
    ]


def _mark_steps(call: Call) -> None:
    call.mark("steps")


class Pipeline:
    """Builds each stage from the engine's parts, and runs calls through the stages in the order above."""

    def __init__(
        self,
        *,
        settings: Settings,
        store: Store,
        registry: Registry,
        grants: Grants,
        arguments: Arguments,
        router: Router,
        results: Results,
        redaction: Redaction,
        audit: Audit,
        accounts: Accounts,
        guard: RequestGuard,
    ) -> None:
        def run(call: Call) -> Awaitable[Outcome]:
            """The whole pipeline, for the stages that make calls of their own."""
            return self.run(call)

        clock, redis, holds = store.clock, store.redis, ApprovalTable(store)
        self.journal = Journal(store, audit.opening_row, redaction.records.is_slow)
        self.tasks = Tasks(store, audit.opening_row)
        self.quota = CallQuota(settings.audit.quota, store)
        audit.watch(self.quota.count_record)
        self.shield = Shield(registry, self.journal, self.tasks.runner, self.quota.count_outcome)
        self.audit = audit
        self.view = results.view
        self.placeholders = Placeholders(store, settings.results.lifetime)
        self.cut_markers = results.cut_markers
        self.finalize = Finalize(shown=(self.placeholders.note, guard.note), ended=LoopDetector(clock).note)

        self.resolve = Resolve(registry, grants, router.near)
        self.learn = router.learn
        self.grant = grants.grant
        self.references = results.references
        self.checks = Checks(arguments, settings.results.query_timeout)

        self.repeat_order = RepeatOrder(self.journal)
        self.replay = Replay(self.journal, HeldWrites(store), clock, partial(refresh_outcome, holds))
        self.fallbacks = Fallbacks(run)
        self.availability = Availability(registry.health, clock, Fallbacks(run, self.journal))
        self.accounts = accounts
        self.cache = Cache(clock)
        self.rate_limit = RateLimit(grants, redis or RateTable(store))
        self.spending = Spending(grants, store)
        self.guard = guard
        self.approval = ApprovalStage(holds, settings.sensitive_words, self.spending, settings.approvals.lifetime)

        self.pages = Pages(run)
        self.redaction = redaction
        self.deadlines = Deadlines(clock)
        self.jobs = Jobs(run, registry, grants, clock)
        self.retry = Retry(clock)
        recording = registry.builder.stand_ins.recording
        self.recorder = recording and Recorder(recording, redaction, registry.builder.environment.secrets)
        self.queues = Queues(store)
        self.breakers = SharedBreakers(redis, self.queues.of) if redis else Breakers(clock)

        def path_of(tool: Tool) -> Proceed:
            return chain(_for_tool(self, tool), invoke)

        self.run: Proceed = chain([self._admit, *_for_any_call(self)], lambda call: call.tool.derived(path_of)(call))
        self._answer: list[Step] = [self.audit, self.view, self.finalize]
        within_quota = (self.quota.check,)
        self._once: list[Step] = [
            self.shield,
            *self._answer,
            self.repeat_order,
            self.replay,
            within_quota,
            self.journal,
        ]

    def refuse(self, call: Call, error: CallError) -> Awaitable[Outcome]:
        """Records a call that is refused before it enters the pipeline, and returns its outcome."""
        return self.answer(call, Outcome.failure(error))

    def answer(self, call: Call, outcome: Outcome) -> Awaitable[Outcome]:
        """Records and words an outcome that was reached without a tool, as when an interface or a person refuses."""
        return self._ending_in(self._answer, call, outcome)

    def record(self, call: Call, outcome: Outcome) -> Awaitable[Outcome]:
        """Records a lookup, which words its own answer and is not kept among the session's results."""
        return self._ending_in([self.audit, self.finalize], call, outcome)

    @staticmethod
    def _ending_in(steps: list[Step], call: Call, outcome: Outcome) -> Awaitable[Outcome]:
        async def known(_: Call) -> Outcome:
            return outcome

        return chain(steps, known)(call)

    def around(self, call: Call, work: Proceed, *, once: bool = False) -> Awaitable[Outcome]:
        """Runs `work`, which makes calls of its own, and records and words its outcome as a call's.

        Args:
            call: The call that `work` answers, such as a plan's.
            work: What runs in place of an adapter.
            once: Whether a repeat of the call gets the first outcome, as with a write.
        """
        return chain([*(self._once if once else self._answer), (_mark_steps,)], work)(call)

    def around_writes(self, call: Call, work: Proceed) -> Awaitable[Outcome]:
        """Runs `work` as `around` does with `once`, but leaves it to pass the `journal` stage if it comes to write."""
        return chain([*(step for step in self._once if step is not self.journal), (_mark_steps,)], work)(call)

    def _admit(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        """Copies and checks the arguments before anything waits, since the caller may then change them, or leave."""
        try:
            admit(call)
        except CallError as error:
            return self.refuse(call, error)
        return proceed(call)

    def breaker_and_queue(self, tool: Tool) -> list[Stage]:
        """Returns the tool's circuit breaker and concurrency limit, in the order that a call passes them."""
        if isinstance(self.breakers, Breakers):
            return [self.breakers.of(tool), self.queues.of(tool)]
        # Redis answers for the breaker and the shared slots at once, so there the process's own queue comes first.
        return [self.queues.of(tool), self.breakers]

    async def open(self) -> None:
        """Starts the stages' background work."""
        self.deadlines.open()
        await self.journal.open()
        await self.quota.open()

    async def close(self) -> None:
        """Waits for the writes that are under way, and then stops the stages' background work."""
        await self.shield.drain()
        await self.journal.close()
        await self.quota.close()
        self.deadlines.close()
