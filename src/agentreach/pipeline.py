"""The one path that every call takes, whichever door it came through."""

from collections.abc import Awaitable
from functools import partial

from agentreach.audit.audit import Audit
from agentreach.config.settings import Settings
from agentreach.core.call import Call, Proceed
from agentreach.core.chain import Step, chain, checks, timed
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.execution.breaker import Breakers
from agentreach.execution.cache import Cache
from agentreach.execution.conclude import Conclude
from agentreach.execution.concurrency import Concurrency
from agentreach.execution.deadline import Deadlines
from agentreach.execution.delivery import Delivery
from agentreach.execution.fallback import Fallbacks
from agentreach.execution.invoke import invoke
from agentreach.execution.journal import Journal
from agentreach.execution.nesting import limit_nesting, nest
from agentreach.execution.replay import Replay
from agentreach.execution.retry import Retry
from agentreach.execution.shared import SharedBreakers
from agentreach.execution.tasks.jobs import Jobs
from agentreach.execution.tasks.tasks import Tasks
from agentreach.gate.admission import admit
from agentreach.gate.arguments import Arguments
from agentreach.gate.confirm import Confirm
from agentreach.gate.grants import Grants, constrain
from agentreach.gate.held import caught_up
from agentreach.gate.loops import Loops
from agentreach.gate.rates import RateLimit
from agentreach.registry.availability import Availability
from agentreach.registry.registry import Registry
from agentreach.registry.resolve import Resolve
from agentreach.results.redaction import Redaction
from agentreach.results.results import Results
from agentreach.routing.router import Router
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.rates import RateTable
from agentreach.storage.store import Store


class Pipeline:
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
    ) -> None:
        clock = store.clock
        queue = Concurrency(store)
        self.breakers = SharedBreakers(store.redis, queue.queue_of) if store.redis else Breakers(clock)
        breaker, queued = (None, self.breakers), ("queue", queue)
        # Redis answers for the breaker and the shared slots at once, so there the process's own queue comes first.
        back_end: list[Step] = [queued, breaker] if store.redis else [breaker, queued]
        self._journal = Journal(store, audit.opening_row)
        fallbacks = Fallbacks(self.run, self._journal)
        holds = ApprovalTable(store)
        replay = Replay(self._journal, clock, partial(caught_up, holds))
        self.tasks = tasks = Tasks(store, audit.opening_row)
        self._delivery = Delivery(registry, self._journal, tasks.runner)

        self._answer: list[Step] = [
            ("audit", audit),
            ("view", results.view),
            (None, Conclude(failed=Loops(clock).note)),
        ]
        self._once: list[Step] = [(None, self._delivery), *self._answer, ("replay", replay), ("journal", self._journal)]
        self._run = chain(
            [
                (None, self._delivery),
                *self._answer,
                ("resolve", checks(admit)),
                (None, nest),
                (None, Resolve(registry, grants, router.near)),
                (None, router.learn),
                ("gate", checks(grants.grant)),
                (None, results.references),
                (None, checks(arguments, constrain, limit_nesting)),
                ("replay", tasks.runner.rejoin),
                (None, replay),
                (None, Availability(registry.health, clock, fallbacks)),
                (None, Cache(clock)),
                ("limits", RateLimit(grants, store.redis or RateTable(store))),
                (None, Confirm(holds, settings.sensitive_words)),
                (None, fallbacks),
                ("journal", self._journal),
                (None, tasks.runner),
                (None, redaction),
                (None, Deadlines(clock)),
                (None, Jobs(self.run, registry, grants, clock)),
                (None, Retry(clock)),
                *back_end,
            ],
            timed("adapter", invoke),
        )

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

    async def open(self) -> None:
        await self._journal.open()

    async def close(self) -> None:
        """Waits for the writes that are under way."""
        await self._delivery.drain()
        await self._journal.close()
