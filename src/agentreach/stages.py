"""Builds each stage from the parts that it needs. Their order is in pipeline.py."""

from functools import partial

from agentreach.access.grants import Grants
from agentreach.access.rate_limit import Loops, RateLimit
from agentreach.approvals.outcomes import refresh_outcome
from agentreach.approvals.stage import ApprovalStage
from agentreach.arguments.stage import Arguments
from agentreach.audit.stage import Audit
from agentreach.config.settings import Settings
from agentreach.core.call import Proceed, Stage
from agentreach.core.tool import Tool
from agentreach.execution.breaker import Breakers, SharedBreakers
from agentreach.execution.cache import Cache
from agentreach.execution.concurrency import Queues
from agentreach.execution.fallback import Fallbacks
from agentreach.execution.invoke import Finalize
from agentreach.execution.retry import Retry
from agentreach.execution.timeout import Deadlines
from agentreach.idempotency.journal import Journal
from agentreach.idempotency.repeat_order import RepeatOrder
from agentreach.idempotency.replay import HeldWrites, Replay
from agentreach.idempotency.shield import Shield
from agentreach.redaction.placeholders import Placeholders
from agentreach.redaction.stage import Redaction
from agentreach.registry.registry import Registry
from agentreach.registry.resolve import Availability, Resolve
from agentreach.results.service import Results
from agentreach.routing.router import Router
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.limits import RateTable
from agentreach.storage.store import Store
from agentreach.tasks.polling import Jobs
from agentreach.tasks.service import Tasks


class Stages:
    def __init__(
        self,
        run: Proceed,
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
        """`run` is the whole pipeline, for the stages that make calls of their own."""
        clock, redis, holds = store.clock, store.redis, ApprovalTable(store)
        self.journal = Journal(store, audit.opening_row)
        self.tasks = Tasks(store, audit.opening_row)
        self.delivery = Shield(registry, self.journal, self.tasks.runner)
        self.audit = audit
        self.view = results.view
        self.placeholders = Placeholders(store, settings.results.lifetime)
        self.conclude = Finalize(shown=self.placeholders.note, ended=Loops(clock).note)

        self.resolve = Resolve(registry, grants, router.near)
        self.learn = router.learn
        self.grant = grants.grant
        self.references = results.references
        self.arguments = arguments

        self.repeat_order = RepeatOrder(self.journal)
        self.replay = Replay(self.journal, HeldWrites(store), clock, partial(refresh_outcome, holds))
        self.fallbacks = Fallbacks(run)
        self.availability = Availability(registry.health, clock, Fallbacks(run, self.journal))
        self.cache = Cache(clock)
        self.rate_limit = RateLimit(grants, redis or RateTable(store))
        self.confirm = ApprovalStage(holds, settings.sensitive_words)

        self.redaction = redaction
        self.deadlines = Deadlines(clock)
        self.jobs = Jobs(run, registry, grants, clock)
        self.retry = Retry(clock)
        self._queues = Queues(store)
        self.breakers = SharedBreakers(redis, self._queues.of) if redis else Breakers(clock)

    def breaker_and_queue(self, tool: Tool) -> list[Stage]:
        if isinstance(self.breakers, Breakers):
            return [self.breakers.of(tool), self._queues.of(tool)]
        # Redis answers for the breaker and the shared slots at once, so there the process's own queue comes first.
        return [self._queues.of(tool), self.breakers]

    async def open(self) -> None:
        self.deadlines.open()
        await self.journal.open()

    async def close(self) -> None:
        """Waits for the writes that are under way."""
        await self.delivery.drain()
        await self.journal.close()
        self.deadlines.close()
