"""The engine: what each part is built from, and the order in which the parts open and close."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from agentreach.access.grants import Grants
from agentreach.access.identity import Identity
from agentreach.access.stored_grants import StoredGrants
from agentreach.accounts.listing import Relister
from agentreach.accounts.service import Accounts
from agentreach.adapters.python.files import load_file
from agentreach.approvals.links import ApprovalLinks
from agentreach.approvals.nested import NestedApprovals
from agentreach.arguments.stage import Arguments
from agentreach.audit.stage import Audit
from agentreach.config.load import Config, secrets_of
from agentreach.core.adapter import Environment
from agentreach.core.clock import Clock
from agentreach.core.delegation import Delegator
from agentreach.core.spec import Probe
from agentreach.discovery.service import Discovery
from agentreach.execution.invoke import internal_failure
from agentreach.guard.stage import RequestGuard
from agentreach.idempotency.unknown_writes import UnknownWriteTable
from agentreach.llm import Llm
from agentreach.pipeline import Pipeline
from agentreach.plans.approvals import PlanApprovalService
from agentreach.plans.service import Plans
from agentreach.redaction.logs import mask_tracebacks
from agentreach.redaction.stage import Redaction
from agentreach.registry.admin import Admin
from agentreach.registry.registry import Registry
from agentreach.reload import Reloader
from agentreach.results.lineage import Lineage
from agentreach.results.recall import Recall
from agentreach.results.service import Results
from agentreach.results.similarity import Similarity
from agentreach.routing.router import Router
from agentreach.scripts.service import Scripts
from agentreach.storage.saved import SavedValues
from agentreach.storage.sessions import SessionNotes, SessionTable
from agentreach.storage.store import Store
from agentreach.telemetry.service import Observability
from agentreach.telemetry.stats import Statistics


class Engine:
    """Holds every part of Reach. Sessions, the server and the CLI all work through one engine.

    Args:
        config: The loaded reach.yaml.
        clock: The source of time for every part.
        make_delegator: Builds the delegator. It is passed in because it makes sessions, which sit above the engine.
    """

    def __init__(self, config: Config, clock: Clock, make_delegator: Callable[["Engine"], Delegator]) -> None:
        self.config = config
        self.clock = clock
        self.settings = settings = config.settings
        self.store = store = Store(config, clock)
        self.secrets = secrets_of(config)
        self.environment = Environment(
            config.origin.base,
            clock,
            self.secrets,
            settings.credentials,
            SavedValues(store),
            settings.services,
            delegator=make_delegator(self),
            accounts=lambda: self.accounts,
            run_plan=lambda call, steps, parallel: self.plans.run_saved(call, steps, parallel),
        )
        self.registry = registry = Registry(config, self.environment, store, self._probe)

        self.arguments = Arguments(config, clock, load_file)
        self.grants = grants = Grants(settings, registry, registry.own_tools)
        self.llm = llm = Llm(settings.llm) if settings.llm else None
        redaction = Redaction(settings, self.secrets, registry)
        self.masks = masks = redaction.masks
        recall = Recall(masks, registry, grants.allows, registry.wait_for_sources)
        self.router = router = Router(settings.routing, registry, grants, store, llm, redaction.records.recorded_detail)
        self.results = results = Results(
            settings.results, store, llm, Lineage(masks), recall, Similarity(router.loaded_model)
        )
        self.discovery = Discovery(registry, grants, router, results, store)
        self.guard = RequestGuard(settings, store, registry, grants, router, masks.masks_arguments)
        self.sessions = SessionTable(store)
        self.notes = SessionNotes(store)

        self.audit = Audit(store, redaction.records, internal_failure)
        self.identity = Identity(settings, store, self.audit.change)
        self.stored_grants = StoredGrants(grants, registry, store, self.audit.change, registry.changed)
        self.accounts: Accounts = Accounts(settings, store, self.secrets, self.audit.change)
        self._relister = Relister(store, registry)
        self.accounts.on_connect(self._relister.after_connect)
        self.stats = Statistics(store)
        self.unknown_writes = UnknownWriteTable(store)

        self.pipeline = pipeline = Pipeline(
            settings=settings,
            store=store,
            registry=registry,
            grants=grants,
            arguments=self.arguments,
            router=router,
            results=results,
            redaction=redaction,
            audit=self.audit,
            accounts=self.accounts,
            guard=self.guard,
        )
        self.tasks = pipeline.tasks

        self.approval_links = ApprovalLinks(settings, store, self.secrets)
        self.observability = Observability(
            settings, store, self.secrets, self.audit, registry, pipeline.breakers.is_open, self.approval_links
        )
        registry.watch(self.observability.alert)
        self.admin = Admin(registry, store, self.audit.change, self.arguments.check_tool)
        self.reloader = Reloader(registry, self.arguments.check, self._configure)

        self.plans = plans = Plans(
            store, pipeline.run, pipeline.around, registry, grants, pipeline.checks, results, self.environment
        )
        self.scripts = Scripts(settings.scripts, store, pipeline, plans, registry, grants, results, self.environment)
        self.accounts.on_connect(plans.paused.after_connect)
        run_approved = partial(NestedApprovals(store).in_turn, pipeline.run)
        self.approvals = PlanApprovalService(plans, store, run_approved, pipeline.refuse)

    async def open(self) -> AsyncExitStack:
        """Opens the parts in order, and returns the stack that closes them in reverse."""
        async with AsyncExitStack() as parts:
            parts.enter_context(mask_tracebacks(self.masks.hides_from_record))
            await self.store.open()
            parts.push_async_callback(self.store.close)
            await self.identity.load()
            await self.stored_grants.load()
            await self.approval_links.hide()
            for part in (self.environment, self.llm, self.results, self.scripts):
                if part:
                    parts.push_async_callback(part.close)
            for opened in (self.observability, self.registry, self.router):
                parts.push_async_callback(opened.close)
                await opened.open()
            if self.store.inspecting:
                # The rest runs calls, and takes over the work of processes that have died.
                return parts.pop_all()
            for running in (self.stats, self.pipeline):
                parts.push_async_callback(running.close)
                await running.open()
            for working in (self._relister, self.accounts, self.plans.paused, self.approvals):
                parts.push_async_callback(working.close)
            # Closed first, or the rest would wait for a long task.
            parts.push_async_callback(self.tasks.close)
            await self.tasks.open()
            parts.push_async_callback(self.reloader.close)
            await self.reloader.open()
            return parts.pop_all()

    def _configure(self, config: Config) -> None:
        """Hands a reloaded config to the parts whose settings can change without a restart."""
        self.config, self.settings = config, config.settings
        for part in (self.grants, self.identity, self.arguments, self.masks):
            part.configure(config.settings)
        self.accounts.providers.configure(config.settings)

    async def _probe(self, probe: Probe) -> int:
        from agentreach.adapters.http.adapter import status_of

        return await status_of(probe, self.environment)
