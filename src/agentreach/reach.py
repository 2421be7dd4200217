"""`Reach`, with which a program registers tools and starts sessions. The parts behind it are in engine.py."""

import asyncio
import os
import secrets
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload
from weakref import WeakValueDictionary

from agentreach.adapters.python import python_tool
from agentreach.approvals.callback import OnApproval
from agentreach.config import load
from agentreach.config.load import Config
from agentreach.config.origin import Origin
from agentreach.core import limits
from agentreach.core.call import Interface
from agentreach.core.caller import Caller
from agentreach.core.clock import Clock
from agentreach.core.errors import ReachError
from agentreach.core.model import suggest
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool
from agentreach.delegation.service import Delegation
from agentreach.engine import Engine
from agentreach.sessions.erasure import Erasure
from agentreach.sessions.session import HostSession
from agentreach.storage.changes import OWNER
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from agentreach.remote import RemoteReach

F = TypeVar("F", bound=Callable[..., Any])


class Reach:
    """An embedded tool gateway. It opens on first use, and closes with `close` or at the end of `async with`.

    Args:
        config: A config that is already loaded. Most programs use `from_file` or `sections` instead.
        clock: The source of time. Tests pass a `FakeClock`.
        **sections: The sections of reach.yaml, as in `Reach(store="memory")`.

    Attributes:
        admin: Changes the stored tools: registers, disables, rolls back and rolls out.
        audit: Queries the record of calls and changes.
        identity: Rotates keys and issues tokens.
        engine: Every part of the gateway. The parts that the manual does not mention may change between releases.

    Raises:
        ConfigError: If the settings are invalid.
    """

    def __init__(self, config: Config | None = None, /, *, clock: Clock | None = None, **sections: Any) -> None:
        self.engine = Engine(config or load.from_mapping(sections), clock or Clock(), Delegation)
        self.admin = self.engine.admin
        self.audit = self.engine.audit
        self.identity = self.engine.identity
        self._callers: WeakValueDictionary[str, Caller] = WeakValueDictionary()
        self._erasure = Erasure(self.engine, self._callers)
        self._opening = asyncio.Lock()
        self._parts: AsyncExitStack | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    @property
    def services(self) -> Engine:
        """The engine, under the name that released programs use, as in `reach.services.router`."""
        return self.engine

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str] = "reach.yaml", *, clock: Clock | None = None, **sections: Any
    ) -> Self:
        """Makes a Reach from a config file, and follows later edits to that file.

        Args:
            path: The config file. Relative paths inside the file start from its folder.
            clock: The source of time.
            **sections: Sections that replace those of the file.

        Raises:
            ConfigError: If the file is missing or invalid. The message gives the line.
        """
        return cls(load.from_file(Path(path), sections), clock=clock)

    @staticmethod
    def connect(url: str, *, key: str, **options: Any) -> "RemoteReach":
        """Returns a client for a Reach server, whose sessions have the same methods as embedded ones.

        Args:
            url: The server's address, such as `http://127.0.0.1:8787`.
            key: A key or a session token. It decides what the client may do.
            **options: The other arguments of `RemoteReach`, such as `timeout`.
        """
        from agentreach.remote import RemoteReach

        return RemoteReach(url, key=key, **options)

    @overload
    def tool(self, function: F, /) -> F: ...
    @overload
    def tool(self, /, **settings: Any) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, /, **settings: Any) -> F | Callable[[F], F]:
        """Registers the decorated function as a tool. Its type hints and docstring describe it to the model.

        Args:
            function: The function, when the decorator is used without parentheses.
            **settings: `name`, and any setting that a tool has in reach.yaml.
        """

        def register(function: F) -> F:
            self.engine.registry.add([self._build(function, settings)])
            return function

        return register if function is None else register(function)

    async def register(self, *tools: Any) -> None:
        """Adds tools to this process. If any tool is invalid, none is added.

        Args:
            *tools: Each is a spec, a function, or an object with `name`, `description` and `execute`.
        """
        await self.open()
        self.engine.registry.require_count(len(tools))
        built = await run_in_thread(lambda: [self._build(tool, {}) for tool in tools])
        await self.engine.registry.register(built)

    async def reload(self) -> None:
        """Applies the config file now, without waiting for the edit to be noticed.

        Raises:
            ConfigError: If the file is invalid. The last good config then goes on serving.
        """
        await self.open()
        await self.engine.reloader.reload()

    async def tools(self) -> list[ToolSpec]:
        """Returns the spec of every enabled tool, with its effect filled in."""
        await self.open()
        await self.engine.registry.wait_for_sources()
        return [tool.spec.model_copy(update={"effect": tool.effect}) for tool in self.engine.registry.tools.values()]

    async def ready(self) -> None:
        """Waits until slow sources have listed their tools, and the search index covers every tool."""
        await self.open()
        await self.engine.registry.ready()
        await self.engine.router.ready()

    async def session(
        self,
        id: str | None = None,
        *,
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        context: Mapping[str, Any] | None = None,
        on_approval: OnApproval | None = None,
        interface: Interface = "sdk",
    ) -> HostSession:
        """Starts a session, or continues an earlier one.

        Args:
            id: The session to continue or start. By default, a new random id.
            agent: The entry of `agents` whose grants apply. With none, the session is the owner's and has every tool.
            user: The end user's id. It is set when the session starts and never changes. With None, an earlier
                session keeps its user.
            tenant: The id of the user's organisation, which is set and kept in the same way.
            context: Trusted values, such as an account's id, that grants can bind arguments to. They replace the
                session's earlier context. With None, the session keeps its context.
            on_approval: Is asked about each held call, so that the call can run without returning first.
            interface: The interface that the audit names for this session's calls.

        Raises:
            ReachError: If there is no such agent, an id is not valid, or the session has another user or tenant.
        """
        await self.open()
        agents = self.engine.grants.agents
        if agent is not None and agent not in agents:
            raise ReachError(f"There is no agent named '{agent}'. {suggest(agent, agents)}")
        if id is not None and len(id) > limits.SESSION_ID:
            raise ReachError(f"A session's id has at most {limits.SESSION_ID} characters.")
        limits.check_id("user", user)
        limits.check_id("tenant", tenant)
        named = Caller(agent, secrets.token_hex(12) if id is None else id, holder="host", user=user, tenant=tenant)
        opened = await self.engine.sessions.open(named, context, inherit=True)
        # Every object for one session shares one Caller, so that a change of context reaches them all.
        caller = self._callers.setdefault(opened.scope, opened)
        caller.context = opened.context
        return HostSession(self.engine, caller, interface, on_approval)

    async def end_session(self, id: str, *, agent: str | None = None, by: str = OWNER) -> bool:
        """Ends a session, and erases its context, tokens, results, held calls and lessons.

        The audit keeps a record of each call, without its arguments, result or other personal content.

        Args:
            id: The session's id.
            agent: The session's agent, or None for the owner.
            by: Who ended the session, for the audit.

        Returns:
            Whether there was such a session.
        """
        await self.open()
        return await self._erasure.end_session(agent, id, by)

    async def erase_user(self, user: str, *, tenant: str | None = None, by: str = OWNER) -> int:
        """Ends all of a user's sessions as `end_session` does, and deletes the user's connected accounts.

        Args:
            user: The user's id.
            tenant: The user's tenant, if the user has one.
            by: Who erased the user, for the audit.

        Returns:
            The number of audit records whose personal content was removed.
        """
        await self.open()
        return await self._erasure.erase_user(user, tenant, by)

    async def open(self) -> None:
        """Opens the store and starts the sources. The other methods do this themselves, and a repeat does nothing."""
        if self._parts and self._loop is not asyncio.get_running_loop():
            raise ReachError("This Reach was opened in another event loop. Without one loop, use BlockingReach.")
        async with self._opening:
            if self._closed:
                raise ReachError("This Reach is closed. Make a new one.")
            if self._parts is None:
                self._loop, self._parts = asyncio.get_running_loop(), await self.engine.open()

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

    def _build(self, tool: Any, settings: Mapping[str, Any]) -> Tool:
        name = tool.get("name") if isinstance(tool, Mapping) else getattr(tool, "name", getattr(tool, "__name__", None))
        with Origin().at(str(name or "tool")):
            if isinstance(tool, Mapping | ToolSpec):
                return self.engine.registry.build(
                    ToolSpec.model_validate(dict(tool) if isinstance(tool, Mapping) else tool)
                )
            return self.engine.registry.build(*python_tool(tool, settings, self.engine.environment))
