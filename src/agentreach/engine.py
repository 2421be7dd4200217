"""The parts of the engine: what each is built from, and the order in which they open and close."""

from contextlib import AsyncExitStack
from functools import partial

from agentreach.access.grants import Grants
from agentreach.access.identity import Identity
from agentreach.adapters.python.files import load_file
from agentreach.arguments.stage import Arguments
from agentreach.audit.stage import Audit
from agentreach.config.load import Config, secrets_of
from agentreach.core.adapter import Environment
from agentreach.core.clock import Clock
from agentreach.core.delegation import Desk
from agentreach.core.spec import Probe
from agentreach.delegation.approvals import Holds
from agentreach.delegation.service import Delegation
from agentreach.execution.invoke import internal_failure
from agentreach.idempotency.unknown_writes import UnknownWriteTable
from agentreach.llm import Llm
from agentreach.pipeline import Pipeline
from agentreach.plans.approvals import PlanApprovalService
from agentreach.plans.service import Plans
from agentreach.redaction.stage import Redaction
from agentreach.registry.admin import Admin
from agentreach.registry.registry import Registry
from agentreach.reload import Reloader
from agentreach.results.lineage import Lineage
from agentreach.results.recall import Recall
from agentreach.results.service import Results
from agentreach.routing.router import Router
from agentreach.sessions.services import Services
from agentreach.stages import Stages
from agentreach.storage.saved import SavedValues
from agentreach.storage.sessions import SessionNotes, SessionTable
from agentreach.storage.store import Store
from agentreach.telemetry.service import Observability
from agentreach.telemetry.stats import Statistics


class Parts:
    def __init__(self, config: Config, clock: Clock) -> None:
        self.config = config
        self.clock = clock
        settings = config.settings
        self.store = store = Store(config, clock)
        self.secrets = secrets_of(config)
        self.environment = Environment(
            config.origin.base, clock, self.secrets, settings.credentials, SavedValues(store), settings.services
        )
        self.registry = registry = Registry(config, self.environment, store, self._probe)

        self.arguments = Arguments(config, clock, load_file)
        grants = Grants(settings, registry)
        llm = Llm(settings.llm) if settings.llm else None
        self._redaction = redaction = Redaction(settings, self.secrets, registry)
        recall = Recall(redaction, registry, grants.allows, registry.listed)
        results = Results(settings.results, store, llm, Lineage(redaction), recall)
        router = Router(settings.routing, registry, grants, store, llm, redaction.recorded_detail)

        self.audit = Audit(store, redaction, internal_failure)
        self.identity = Identity(settings, store, self.audit.change)
        self.figures = Statistics(store)
        self.doubts = UnknownWriteTable(store)

        build_stages = partial(
            Stages,
            settings=settings,
            store=store,
            registry=registry,
            grants=grants,
            arguments=self.arguments,
            router=router,
            results=results,
            redaction=redaction,
            audit=self.audit,
        )
        self.pipeline = pipeline = Pipeline(build_stages)
        stages = pipeline.stages

        self.observability = Observability(settings, store, self.secrets, self.audit, registry, stages.breakers.is_open)
        registry.watch(self.observability.alert)
        self.admin = Admin(registry, store, self.audit.change, self.arguments.check_tool)
        self._reloader = Reloader(registry, self.arguments.check, self._configure)

        plans = Plans(store, pipeline.run, pipeline.around, registry, grants, self.arguments, results, self.environment)
        run_approved = partial(Holds(store).in_turn, pipeline.run)
        self.approvals = PlanApprovalService(plans, store, run_approved, pipeline.refuse)
        self.services = Services(
            settings=settings,
            store=store,
            run=pipeline.run,
            answer=pipeline.answer,
            record=pipeline.record,
            audit=self.audit,
            registry=registry,
            grants=grants,
            identity=self.identity,
            approvals=self.approvals,
            plans=plans,
            tasks=stages.tasks,
            router=router,
            results=results,
            sessions=SessionTable(store),
            notes=SessionNotes(store),
            llm=llm,
        )
        self.environment.shared(Desk, lambda: Delegation(self.services))

    async def _open_parts(self) -> AsyncExitStack:
        services = self.services
        async with AsyncExitStack() as parts:
            await self.store.open()
            parts.push_async_callback(self.store.close)
            await self.identity.load()
            for part in (self.environment, services.llm, services.results):
                if part:
                    parts.push_async_callback(part.close)
            for opened in (self.observability, self.registry, services.router):
                parts.push_async_callback(opened.close)
                await opened.open()
            if self.store.inspecting:
                # The rest runs calls, and takes over the work of processes that have died.
                return parts.pop_all()
            for running in (self.figures, self.pipeline.stages):
                parts.push_async_callback(running.close)
                await running.open()
            parts.push_async_callback(self.approvals.close)
            # Closed first, or the rest would wait for a long task.
            parts.push_async_callback(services.tasks.close)
            await services.tasks.open()
            parts.push_async_callback(self._reloader.close)
            await self._reloader.open()
            return parts.pop_all()

    def _configure(self, config: Config) -> None:
        self.config, self.services.settings = config, config.settings
        for part in (self.services.grants, self.identity, self.arguments, self._redaction):
            part.configure(config.settings)

    async def _probe(self, probe: Probe) -> int:
        from agentreach.adapters.http.adapter import status_of

        return await status_of(probe, self.environment)
