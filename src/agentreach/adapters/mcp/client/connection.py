"""Manages one connection to an MCP server, from choosing a transport and a protocol revision until it closes.

- A command has 110 s to start, outside any call's timeout; a URL has 30 s to answer. A source that fails is tried again
  in the background, and `reach check` shows why, with the end of a command's stderr.
- After a crash or restart, the next call reconnects and runs once. Meanwhile the last known tools stay listed.
- After a call times out or is cancelled, a command has 10 s to answer a listing. If it stays silent, later calls get a
  new process, and the old one is stopped once its calls have ended.
- If a URL stops accepting the agreed revision, the next call agrees on another and runs once.
- Announced list changes are followed at once. A URL is also listed every minute, over the same connection.
- A list whose cursor repeats is stopped and reported. A malformed tool is reported and spoils no other.
- To stop a command, Reach closes its stdin, then sends SIGTERM and SIGKILL to its process group. A descendant that has
  left that group is not signalled; on Windows only the command itself is ended.

A caller who is granted a source that has failed gets `tool_offline` with the cause, from a call and from a search. A
call waits for a server that is starting. A crash gives the exit status and the last stderr, and the next call warns
that the server's state is gone.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, cast

import mcp_types as types
from mcp import ClientSession
from mcp.client.subscriptions import ListenNotSupportedError, listen
from mcp.shared.exceptions import MCPError
from mcp_types import UNSUPPORTED_PROTOCOL_VERSION, Implementation

from agentreach.adapters.mcp.client.dispatcher import Dispatcher, Refusal, cause_of, classify
from agentreach.adapters.mcp.client.elicitation import Questions
from agentreach.adapters.mcp.client.http import Sse, StreamableHttp
from agentreach.adapters.mcp.client.roots import Roots
from agentreach.adapters.mcp.client.session import Session
from agentreach.adapters.mcp.client.stdio import Stdio
from agentreach.adapters.mcp.client.subscriptions import Subscriber
from agentreach.adapters.mcp.exchange import Exchange, StaleConnection, WrongEndpoint, connected_as, current, within
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.adapters.mcp.subscriptions import Subscriptions
from agentreach.adapters.values import report_repeated_keys
from agentreach.core.account import Account, NeedsAuth
from agentreach.core.adapter import Source
from agentreach.core.clock import MINUTE, Timer
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, Interrupted, Unreachable
from agentreach.util.concurrency import Background

CLIENT = Implementation(name="agent-reach", version=version("agent-reach-gateway"))

# A launcher such as npx may first have to download the server.
_COMMAND_START, _URL_START = 110.0, 30.0
_RECONNECT_AFTER = 3.0
_STUCK_AFTER = 10.0
_LIST_CHANGES = (
    types.ToolListChangedNotification,
    types.ResourceListChangedNotification,
    types.PromptListChangedNotification,
)


async def _negotiate(session: ClientSession, *, probe: bool) -> None:
    """Agrees on a revision of the protocol with a server.

    Args:
        session: The SDK's session.
        probe: Whether to try the stateless revision before the handshake of the older revisions.
    """
    if probe:
        try:
            await session.discover()
            return
        except (MCPError, CallError, RuntimeError, ValueError):
            pass
    try:
        await session.initialize()
    except MCPError as error:
        if error.code == UNSUPPORTED_PROTOCOL_VERSION:
            # A server that was slow to start has now read the probe, and insists on the probe's revision.
            await session.discover()
        elif isinstance(error, Refusal) and error.status in (400, 404, 405):
            raise WrongEndpoint(error.message) from None
        else:
            raise


def _refuses_revision(error: MCPError) -> bool:
    """Returns whether a server turned a request away for its revision, as it may after an upgrade or a rollback."""
    if not isinstance(error, Refusal) or error.status != 400:
        return False
    # The older revisions have no code for this.
    return error.code == UNSUPPORTED_PROTOCOL_VERSION or "unsupported protocol version" in error.message.lower()


class Connection:
    """One connection to a server, which lives for as long as its `run` task.

    Args:
        source: The source that the connection belongs to.
        idle: For one session's own connection, the seconds without use after which it ends. For the shared connection,
            None. Only the shared connection watches for changes to the server's lists.
        subscriptions: The resources that the connection follows.
    """

    session: Session
    _dispatcher: Dispatcher
    _start_limit: Timer

    def __init__(self, source: Source[McpSettings], idle: float | None, subscriptions: Subscriptions) -> None:
        """Creates the connection. Nothing is opened until `run` is awaited."""
        self.source = source
        self._child: Stdio | None = None
        self.capabilities: set[str] = set()
        self.in_flight: dict[Exchange, None] = {}
        self.questions = Questions(self.in_flight, source.environment.clock)
        self.started = False
        self.ending = False
        """Whether it takes no new requests."""
        self.used = source.environment.clock.now()
        self._clock = source.environment.clock
        self._idle = idle
        self.subscriptions = subscriptions
        self.subscriber: Subscriber | None = None
        self._roots: Roots | None = None
        self._crashed = False
        self._needs_auth: NeedsAuth | None = None
        self._start_finished, self._done = asyncio.Event(), asyncio.Event()
        self._needs_check = asyncio.Event()
        self._failure = f"{source.name} was closed while it started."

    @property
    def usable(self) -> bool:
        """Whether the connection has started and still takes requests."""
        return self.started and not self.ending

    async def ready(self) -> None:
        """Waits for the connection to start. Raises Unreachable if it could not."""
        await self._start_finished.wait()
        if not self.started:
            raise NeedsAuth(self._needs_auth.auth) if self._needs_auth else Unreachable(self._failure)

    async def request(self, method: str, params: JsonObject, exchange: Exchange) -> JsonObject:
        """Sends a request, and returns its result as the server wrote it. Raises CallError if there is no result."""
        if self.ending:
            raise StaleConnection(f"The connection to {self.source.name} has closed.")
        token, exchange.params = current.set(exchange), params
        self.in_flight[exchange] = None
        try:
            if method == "tools/list":
                await self._list_tools(params, exchange)
            else:
                await self._dispatcher.send_raw_request(method, params, self.session.stamp(method, params))
        except asyncio.CancelledError:
            self.questions.cancelled(exchange)
            self._needs_check.set()
            raise
        except MCPError as error:
            if _refuses_revision(error):
                self.retire()
                raise StaleConnection(error.message) from None
            exchange.code = error.code
            raise classify(self.source.name, error, has_begun=exchange.has_begun) from None
        except StaleConnection:
            self.retire()
            raise
        except Interrupted as error:
            if self._child and self._crashed:
                raise Interrupted(error.message + await self._child.exit_report()) from None
            raise
        finally:
            current.reset(token)
            self._finish(exchange)
        if exchange.call and exchange.received:
            await report_repeated_keys(exchange.call, *exchange.received)
        return cast(JsonObject, exchange.answer.result())

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Keeps the connection open for the length of the block, as a request in flight would."""
        self.in_flight[exchange := Exchange()] = None
        try:
            yield
        finally:
            self._finish(exchange)

    def retire(self) -> None:
        """Takes no new requests, and ends the connection once the requests in flight have finished."""
        self.ending = True
        if not self.in_flight:
            self._done.set()

    async def run(self, account: Account | None = None) -> None:
        """Opens the connection, as the user whose `account` is given, and keeps it until it ends.

        The SDK's contexts must be entered and left by the same task, so the whole life of a connection is in this
        coroutine.
        """
        connected_as.set(account)
        seconds = _COMMAND_START if self.source.settings.command else _URL_START
        status, workspace = self.source.status, self.source.environment.workspace
        if status.state == "idle":
            status.set("starting")
        try:
            if self.source.settings.workspace and workspace.folder:
                await workspace.introduced.wait()
                self._roots = Roots(workspace) if workspace.has_roots else None
            async with within(seconds, self._clock) as self._start_limit:
                await self._connect()
            if self._crashed and self._child:
                status.write(f"{self.source.name} stopped.{self._child.exit_status()}\n".encode())
        except Exception as error:
            self._failure = await self._explain(cause_of(error), seconds)
            if isinstance(cause := cause_of(error), NeedsAuth):
                self._needs_auth = cause
            elif not self.started:
                status.set("failed", self._failure)
        finally:
            self.ending = True
            self._start_finished.set()

    async def _list_tools(self, params: JsonObject, exchange: Exchange) -> None:
        """Lists through the SDK's session, which learns from the list which arguments must be repeated as headers."""
        cursor = str(params["cursor"]) if params else None
        try:
            await self.session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
        except ValueError:
            # A result is delivered even where it departs from the specification, or is too deep for the SDK's models.
            if not (hasattr(exchange, "answer") and exchange.answer.done()):
                raise

    def _finish(self, exchange: Exchange) -> None:
        del self.in_flight[exchange]
        self.questions.withdraw(exchange)
        self.used = self._clock.now()
        if self.ending:
            self.retire()

    async def _connect(self) -> None:
        transport, handshake = self.source.settings.transport, self.source.settings.handshake
        try:
            await self._serve(self._peer(sse=transport == "sse"), probe=transport != "sse" and not handshake)
        except Exception as error:
            cause = cause_of(error)
            # Some older servers exit on a method that they do not know, such as the probe.
            exited = self._child and self._child.started and isinstance(cause, CallError)
            if self.started or not (exited or (isinstance(cause, WrongEndpoint) and transport is None)):
                raise
            try:
                await self._serve(self._peer(sse=True), probe=False)
            except WrongEndpoint:
                raise cause from None

    def _peer(self, *, sse: bool) -> Dispatcher:
        if self.source.settings.url:
            return (Sse if sse else StreamableHttp)(self.source, self._lost)
        self._child = Stdio(self.source, self._lost)
        return self._child

    async def _serve(self, peer: Dispatcher, *, probe: bool) -> None:
        # This task inherited its context from whichever call opened it.
        current.set(Exchange())
        self._dispatcher = peer
        self.session = Session(
            dispatcher=peer,
            client_info=CLIENT,
            elicitation_callback=self._question,
            message_handler=self._notice,
            list_roots_callback=self._roots.answer if self._roots else None,
        )
        async with peer.link(), self.session:
            await _negotiate(self.session, probe=probe)
            await (self._keep_open_with(self._roots) if self._roots else self._keep_open())

    async def _keep_open_with(self, roots: Roots) -> None:
        followers, tell = self.source.environment.workspace.followers, partial(roots.settle, self.session, changed=True)
        followers.add(tell)
        try:
            await roots.settle(self.session)
            await self._keep_open()
        finally:
            followers.discard(tell)

    async def _keep_open(self) -> None:
        offered = self.session.server_capabilities or types.ServerCapabilities()
        self.capabilities = {name for name, value in offered if value is not None}
        self._start_limit.cancel()
        self.started, self.used = True, self._clock.now()
        self._start_finished.set()
        self.source.status.set("ready")
        background = Background()
        if offered.resources and offered.resources.subscribe:
            self.subscriber = Subscriber(self.session, self.subscriptions, background, self._clock)
            self.subscriptions.on_change = self._update_subscriber
            self.subscriber.update()
        background.spawn(self._expire(self._idle) if self._idle else self._follow(offered))
        if self._child:
            background.spawn(self._retire_if_stuck())
        try:
            await self._done.wait()
        finally:
            self.subscriber = None
            await background.close()

    def _update_subscriber(self) -> None:
        if self.subscriber:
            self.subscriber.update()

    def _lost(self) -> None:
        self._crashed = self._crashed or bool(self.started and self._child and self._child.stopped_by_itself)
        if self.usable and not self._idle:
            if self._crashed:
                self.source.status.set("failed", f"{self.source.name} stopped by itself. It will be started again.")
            self._clock.call_later(_RECONNECT_AFTER, self.source.changed)
        if self.started:
            self.ending = True
            self._done.set()

    async def _expire(self, idle: float) -> None:
        while (left := idle if self.in_flight else self.used + idle - self._clock.now()) > 0:
            await self._clock.sleep(left)
        self.retire()

    async def _retire_if_stuck(self) -> None:
        """Retires a child process that stops answering.

        After a request is cancelled, the child must answer another request in time. An error counts as an answer.
        """
        with suppress(TimeoutError):
            while await self._needs_check.wait():
                current.set(Exchange())
                async with within(_STUCK_AFTER, self._clock):
                    # This is the only request that every revision has, since the 2026 revision has no ping.
                    with suppress(MCPError, CallError, ValueError):
                        await self.session.list_tools()
                self._needs_check.clear()
        self.retire()

    async def _follow(self, offered: types.ServerCapabilities) -> None:
        """Subscribes to changes of the server's lists.

        Since the 2026 revision, changes are sent only to clients that listen, and are never replayed.
        """
        wanted: dict[str, Any] = {
            f"{kind}_list_changed": True for kind, value in offered if getattr(value, "list_changed", False)
        }
        wait = _RECONNECT_AFTER
        while wanted:
            current.set(Exchange())
            try:
                async with listen(self.session, **wanted) as changes:
                    self.source.changed()
                    async for _ in changes:
                        wait = _RECONNECT_AFTER
                        self.source.changed()
            except ListenNotSupportedError:
                return
            except Exception as error:
                if isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND:
                    return
            await self._clock.sleep(wait)
            wait = min(2 * wait, MINUTE)

    async def _notice(self, message: object) -> None:
        if isinstance(message, _LIST_CHANGES) and not self._idle:
            self.source.changed()
        elif isinstance(message, types.ResourceUpdatedNotification) and self.session.initialize_result:
            self.subscriptions.updated(str(message.params.uri))

    async def _question(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        answer = await self.questions.answer(params.model_dump(by_alias=True, mode="json", exclude_none=True))
        return types.ElicitResult.model_validate(answer)

    async def _explain(self, error: BaseException, seconds: float) -> str:
        child = self._child if self._child and self._child.started else None
        if isinstance(error, CallError | Refusal) and not child:
            return error.message
        reason = f"no answer within {seconds:g} s" if isinstance(error, TimeoutError) else str(error) or repr(error)
        return f"{self.source.name} did not start: {reason.rstrip('.')}.{await child.exit_report() if child else ''}"
