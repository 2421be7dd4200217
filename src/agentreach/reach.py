"""Builds the parts, and owns their lifetime."""

import asyncio
import os
import secrets
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload
from weakref import WeakValueDictionary

from agentreach.adapters.python import python_tool
from agentreach.adapters.python.adapter import load_file
from agentreach.audit.audit import Audit
from agentreach.audit.figures import Figures
from agentreach.audit.observability import Observability
from agentreach.config import load
from agentreach.config.load import Config
from agentreach.config.origin import Origin
from agentreach.config.secrets import secrets_of
from agentreach.core import limits
from agentreach.core.adapter import Environment
from agentreach.core.call import Door
from agentreach.core.caller import Caller
from agentreach.core.clock import Clock
from agentreach.core.consent import OnApproval
from agentreach.core.delegation import Desk
from agentreach.core.errors import ReachError
from agentreach.core.lifecycle import Probe
from agentreach.core.model import suggest
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool
from agentreach.execution.conclude import internal_failure
from agentreach.gate.arguments import Arguments
from agentreach.gate.grants import Grants
from agentreach.gate.identity import Identity
from agentreach.llm import Llm
from agentreach.pipeline import Pipeline
from agentreach.registry.admin import Admin
from agentreach.registry.registry import Registry
from agentreach.reloading import Reloader
from agentreach.results.redaction import Redaction
from agentreach.results.results import Results
from agentreach.routing.router import Router
from agentreach.sessions.delegation.delegation import Delegation
from agentreach.sessions.delegation.holds import Holds
from agentreach.sessions.plans.approvals import PlanApprovals
from agentreach.sessions.plans.plans import Plans
from agentreach.sessions.services import Services
from agentreach.sessions.session import HostSession
from agentreach.storage.doubts import DoubtTable
from agentreach.storage.notes import SessionNotes
from agentreach.storage.saved import SavedValues
from agentreach.storage.sessions import SessionTable
from agentreach.storage.store import Store

if TYPE_CHECKING:
    from agentreach.remote import RemoteReach

F = TypeVar("F", bound=Callable[..., Any])


class Reach:
    """The engine. Keyword arguments are the sections of reach.yaml, as in `Reach(store="memory")`."""

    def __init__(self, config: Config | None = None, /, *, clock: Clock | None = None, **sections: Any) -> None:
        self.config = config = config or load.from_mapping(sections)
        self.clock = clock = clock or Clock()
        settings = config.settings
        self.store = store = Store(config, clock)
        self.secrets = secrets_of(config)
        self.environment = Environment(
            config.origin.base, clock, self.secrets, settings.credentials, SavedValues(store), settings.services
        )
        self.registry = registry = Registry(config, self.environment, store, self._probe)
        self.identity = Identity(settings, store)
        self.arguments = Arguments(config, clock, load_file)
        grants = Grants(settings, registry)
        llm = Llm(settings.llm) if settings.llm else None
        router = Router(settings.routing, registry, grants, store, llm)
        results = Results(settings.results, store, llm)
        self._redaction = redaction = Redaction(settings, self.secrets, registry)
        self.audit = Audit(store, redaction, internal_failure)
        self.figures = Figures(store)
        self.doubts = DoubtTable(store)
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
        )
        self.observability = Observability(
            settings, store, self.secrets, self.audit, registry, pipeline.breakers.is_open
        )
        registry.watch(self.observability.alert)
        self.admin = Admin(registry, store, self.audit.change, self.arguments.check_tool)
        self._reloader = Reloader(registry, self.arguments.check, self._configure)
        plans = Plans(store, pipeline.run, pipeline.around, registry, grants, self.arguments, results, self.environment)
        run_approved = partial(Holds(store).in_turn, pipeline.run)
        self.approvals = PlanApprovals(plans, store, run_approved, pipeline.refuse)
        self.services = Services(
            settings=settings,
            store=store,
            run=pipeline.run,
            answer=pipeline.answer,
            registry=registry,
            grants=grants,
            identity=self.identity,
            approvals=self.approvals,
            plans=plans,
            tasks=pipeline.tasks,
            router=router,
            results=results,
            sessions=SessionTable(store),
            notes=SessionNotes(store),
            llm=llm,
        )
        self.environment.shared(Desk, lambda: Delegation(self.services))
        self._callers: WeakValueDictionary[str, Caller] = WeakValueDictionary()
        self._opening = asyncio.Lock()
        self._parts: AsyncExitStack | None = None
        self._closed = False

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str] = "reach.yaml", *, clock: Clock | None = None, **sections: Any
    ) -> Self:
        """`sections` replace those of the file."""
        return cls(load.from_file(Path(path), sections), clock=clock)

    @staticmethod
    def connect(url: str, *, key: str, **options: Any) -> "RemoteReach":
        """The same interface against a server. The options are those of `RemoteReach`."""
        from agentreach.remote import RemoteReach

        return RemoteReach(url, key=key, **options)

    @overload
    def tool(self, function: F, /) -> F: ...
    @overload
    def tool(self, /, **settings: Any) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, /, **settings: Any) -> F | Callable[[F], F]:
        """Registers the decorated function. `settings` are `name` and those of a tool in reach.yaml."""

        def register(function: F) -> F:
            self.registry.add([self._build(function, settings)])
            return function

        return register if function is None else register(function)

    async def register(self, *tools: Any) -> None:
        """Adds tools, all or none: specs, functions, or objects with `name`, `description` and `execute`."""
        await self.open()
        built = await asyncio.to_thread(lambda: [self._build(tool, {}) for tool in tools])
        await self.registry.register(built)

    async def reload(self) -> None:
        """Applies the config file now, before its edit would be noticed. An invalid one raises ConfigError."""
        await self.open()
        await self._reloader.reload()

    async def tools(self) -> list[ToolSpec]:
        """Every enabled tool, with its effect filled in."""
        await self.open()
        await self.registry.listed()
        return [tool.spec.model_copy(update={"effect": tool.effect}) for tool in self.registry.tools.values()]

    async def ready(self) -> None:
        """Waits for slow sources, and for the search index to catch up."""
        await self.open()
        await self.registry.ready()
        await self.services.router.ready()

    async def session(
        self,
        id: str | None = None,
        *,
        agent: str | None = None,
        context: Mapping[str, Any] | None = None,
        on_approval: OnApproval | None = None,
        door: Door = "sdk",
    ) -> HostSession:
        """Starts or continues a session. With no `agent` it is the owner's, to whom every tool is granted.

        `context` replaces what the session had; without it, the session keeps its own.
        """
        await self.open()
        agents = self.services.grants.agents
        if agent is not None and agent not in agents:
            raise ReachError(f"There is no agent named '{agent}'. {suggest(agent, agents)}")
        if id is not None and len(id) > limits.SESSION_ID:
            raise ReachError(f"A session's id has at most {limits.SESSION_ID} characters.")
        caller = Caller(agent, secrets.token_hex(12) if id is None else id)
        # Every object for one session shares one Caller, so that a change of context reaches them all.
        caller = self._callers.setdefault(caller.scope, caller)
        caller.context = await self.services.sessions.open(caller, context)
        return HostSession(self.services, caller, door, on_approval)

    async def open(self) -> None:
        async with self._opening:
            if self._closed:
                raise ReachError("This Reach is closed. Make a new one.")
            if self._parts is None:
                self._parts = await self._open_parts()

    async def close(self) -> None:
        """Lets writes that are under way finish, then ends every connection and child process."""
        async with self._opening:
            parts, self._parts, self._closed = self._parts, None, True
            if parts:
                await parts.aclose()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _open_parts(self) -> AsyncExitStack:
        services = self.services
        async with AsyncExitStack() as parts:
            await self.store.open()
            parts.push_async_callback(self.store.close)
            await self.identity.load()
            for part in (self.environment, services.llm, services.results):
                if part:
                    parts.push_async_callback(part.close)
            for opened in (self.observability, self.registry, services.router, self.figures, self.pipeline):
                parts.push_async_callback(opened.close)
                await opened.open()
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
        from agentreach.adapters.http.probe import status_of

        return await status_of(probe, self.environment)

    def _build(self, tool: Any, settings: Mapping[str, Any]) -> Tool:
        name = tool.get("name") if isinstance(tool, Mapping) else getattr(tool, "name", getattr(tool, "__name__", None))
        with Origin().at(str(name or "tool")):
            if isinstance(tool, Mapping | ToolSpec):
                return self.registry.build(ToolSpec.model_validate(dict(tool) if isinstance(tool, Mapping) else tool))
            return self.registry.build(*python_tool(tool, settings, self.environment))
