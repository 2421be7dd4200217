"""Builds each stage from the parts that it needs. Their order is in pipeline.py."""

from functools import partial

from agentreach.audit.audit import Audit
from agentreach.config.settings import Settings
from agentreach.core.call import Proceed, Stage
from agentreach.core.tool import Tool
from agentreach.execution.breaker import Breakers
from agentreach.execution.cache import Cache
from agentreach.execution.conclude import Conclude
from agentreach.execution.concurrency import Queues
from agentreach.execution.deadline import Deadlines
from agentreach.execution.delivery import Delivery
from agentreach.execution.fallback import Fallbacks
from agentreach.execution.held_writes import HeldWrites
from agentreach.execution.journal import Journal
from agentreach.execution.repeat_order import RepeatOrder
from agentreach.execution.replay import Replay
from agentreach.execution.retry import Retry
from agentreach.execution.shared import SharedBreakers
from agentreach.execution.tasks.jobs import Jobs
from agentreach.execution.tasks.tasks import Tasks
from agentreach.gate.arguments import Arguments
from agentreach.gate.confirm import Confirm
from agentreach.gate.grants import Grants
from agentreach.gate.held import caught_up
from agentreach.gate.loops import Loops
from agentreach.gate.rates import RateLimit
from agentreach.registry.availability import Availability
from agentreach.registry.registry import Registry
from agentreach.registry.resolve import Resolve
from agentreach.results.placeholders import Placeholders
from agentreach.results.redaction import Redaction
from agentreach.results.results import Results
from agentreach.routing.router import Router
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.rates import RateTable
from agentreach.storage.store import Store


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
        self.delivery = Delivery(registry, self.journal, self.tasks.runner)
        self.audit = audit
        self.view = results.view
        self.placeholders = Placeholders(store, settings.results.lifetime)
        self.conclude = Conclude(shown=self.placeholders.note, ended=Loops(clock).note)

        self.resolve = Resolve(registry, grants, router.near)
        self.learn = router.learn
        self.grant = grants.grant
        self.references = results.references
        self.arguments = arguments

        self.repeat_order = RepeatOrder(self.journal)
        self.replay = Replay(self.journal, HeldWrites(store), clock, partial(caught_up, holds))
        self.fallbacks = Fallbacks(run)
        self.availability = Availability(registry.health, clock, Fallbacks(run, self.journal))
        self.cache = Cache(clock)
        self.rate_limit = RateLimit(grants, redis or RateTable(store))
        self.confirm = Confirm(holds, settings.sensitive_words)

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
