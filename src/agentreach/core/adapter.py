"""The base classes by which a protocol is added. An adapter calls one tool, and a source also lists its tools."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from agentreach.core.account import Account, AccountSource
from agentreach.core.call import Call
from agentreach.core.clock import Clock
from agentreach.core.codec import Json, JsonObject
from agentreach.core.delegation import Delegator
from agentreach.core.model import Model
from agentreach.core.outcome import Outcome
from agentreach.core.secrets import Secrets
from agentreach.core.source_status import SourceStatus
from agentreach.core.spec import Effect, Mask, ToolSpec
from agentreach.core.workspace import Workspace

CONCURRENCY = 20
"""Calls at once to one back end, and so the size of its connection pool."""

CONNECT = "agentreach/connect"
"""The target of the tool that a source offers to users who have yet to connect their account."""
INSTRUCTIONS = "instructions"
"""The `passthrough` of an offer whose description says how to use the source as a whole."""


class Footprint(NamedTuple):
    """What a tool can touch, which decides whether it may be registered over the network."""

    local: bool = True
    """Runs programs or Python, or reads this machine's files or environment."""
    urls: Sequence[str] = ()
    credentials: Sequence[str] = ()


class AdapterSettings(Model):
    """The base of an adapter's settings, which are the value of its key in a tool's definition."""

    def footprint(self) -> Footprint:
        """Returns what a tool with these settings can touch. The default assumes this machine itself."""
        return Footprint()


class KeyValues(Protocol):
    """Small values, such as OAuth tokens, that are stored encrypted and outlive the process."""

    async def get(self, key: str) -> Json | None:
        """Returns the value under `key`, or None if there is none."""

    async def put(self, key: str, value: Json | None) -> None:
        """Stores `value` under `key`. None removes the value."""

    async def swap(self, key: str, expected: Json | None, value: Json | None) -> bool:
        """Stores `value` only if `expected` is still there, atomically across processes, and says whether it did."""


class Closable(Protocol):
    """A resource, such as a connection pool, that must be closed."""

    def close(self) -> Awaitable[object]: ...


C = TypeVar("C", bound=Closable)


@dataclass(slots=True)
class Environment:
    """The parts of Reach that an adapter may use."""

    base: Path
    """The folder that relative paths start from."""
    clock: Clock
    secrets: Secrets
    credentials: Mapping[str, Any]
    """The `credentials` section, by name."""
    saved: KeyValues
    services: Mapping[str, Any] = field(default_factory=dict)
    delegator: Delegator = field(kw_only=True)
    """Runs agents, and tools that call other tools."""
    run_plan: Callable[[Call, list[JsonObject], bool], Awaitable[Outcome]] = field(kw_only=True)
    """Runs steps as a plan for a call. The last argument lets the steps' writes overlap."""
    accounts: Callable[[], AccountSource] = field(kw_only=True)
    """Returns users' accounts, for listing a source. A call has its own user's in `call.accounts`."""
    masks: Callable[[], Sequence[Mask]] = field(default=tuple, kw_only=True)
    """Returns the masks that now apply to every tool."""
    confined: bool = False
    """Set for what was registered over the network: a request may not be redirected to another origin."""
    workspace: Workspace = field(default_factory=Workspace)
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def shared(self, key: Hashable, make: Callable[[], C]) -> C:
        """Returns the one pool or client of all the tools that ask with the same key. Reach closes it on closing.

        Args:
            key: Anything that identifies the resource, such as its class and address.
            make: Builds the resource, the first time that the key is used.
        """
        if key not in self._shared:
            self._shared[key] = make()
        resource: C = self._shared[key]
        return resource

    async def close(self) -> None:
        """Closes every shared resource."""
        while self._shared:
            await self._shared.popitem()[1].close()


S = TypeVar("S", bound=AdapterSettings)


class Adapter(ABC, Generic[S]):
    """Serves one entry of `tools`.

    The constructor does no I/O, since thousands may be made at start; it raises ConfigError for settings that cannot
    work. Timeouts, retries and limits are the pipeline's: a call that is out of time is cancelled.
    """

    Settings: ClassVar[type[AdapterSettings]]
    as_source: ClassVar["type[Source[Any]] | None"] = None
    """The class that serves the same key under `sources`, if the key may stand in both sections."""

    effect: Effect | None = None
    """What the protocol says of the call's effect, as GET and DELETE do."""
    timeout: float | None = None
    """The default, for protocols whose calls are usually slow."""
    backend: str | None = None
    """Tools that name the same back end share one concurrency limit. Default: each adapter is its own."""
    may_ask = True
    """Whether a call may put a question to the user. A server does less for a read that cannot."""
    links_pages = False
    """Whether its outcomes have a `response`, which may link to further pages whatever arguments the tool has."""
    calls: Sequence[str] = ()
    """The tools that it calls through the pipeline, as a saved plan does. Its effect is the strongest of theirs."""

    def __init__(self, settings: S, environment: Environment) -> None:
        self.settings = settings
        self.environment = environment

    def check(self, spec: ToolSpec) -> None:
        """Checks the adapter's settings against its tool, when the tool is registered.

        Args:
            spec: The tool's whole definition.

        Raises:
            ConfigError: The two do not fit, as when a template names an argument that the tool lacks.
        """

    def endpoint(self, target: Any) -> str | None:
        """Returns where a tool's calls go, for operators to read, such as "GET https://shop.example.com/orders/{id}".

        Args:
            target: The `target` of the tool's offer, if a source offered the tool.
        """
        return None

    def user_credentials(self, target: Any) -> Sequence[str]:
        """Returns the credentials of a tool for which each user needs an account of their own.

        Args:
            target: The `target` of the tool's offer, if a source offered the tool.
        """
        known = self.environment.credentials
        return [name for name in self.settings.footprint().credentials if name in known and known[name].per_user]

    def delegates(self, target: Any) -> bool:
        """Returns whether a tool calls other tools, so that its `agent` setting has an effect.

        Args:
            target: The `target` of the tool's offer, if a source offered the tool.
        """
        return False

    @abstractmethod
    async def call(self, call: Call) -> Outcome:
        """Makes one attempt at a call.

        Args:
            call: The call, whose `arguments` have been checked against the tool's input schema.

        Returns:
            `Outcome(data=…)`, where `data` holds plain JSON values and Decimals. Set `text` only if the back end wrote
            some for the model. Each of `warnings` becomes a caveat of the result. Use `caveats` to give one a kind.

        Raises:
            CallError: The subclass that says how far the request got, which decides whether Reach may try again.
        """

    async def close(self) -> None:
        """Ends every connection and child process that this adapter started."""


@dataclass(slots=True)
class Offer:
    """One tool of a source, under the source's own name for it."""

    name: str
    settings: JsonObject
    """Any tool settings: `description`, `input`, `output`, `tags`…"""
    effect: Effect | None = None
    """What the protocol says, which the tool's name may overrule. A declared effect goes in `settings`."""
    target: Any = None
    """Comes back as `call.tool.target`."""
    passthrough: str | None = None
    """For what a source offers besides tools, such as MCP's "resources". It is granted, called and recorded like a
    tool, but never listed or found as one."""
    hints: JsonObject | None = None
    """The annotations of an MCP server's tool, which are empty if the server gave none. None for other protocols."""
    display: JsonObject = field(default_factory=dict)
    """An MCP tool's `title` and `_meta`, which are meant for the client and not for its model."""


@dataclass(slots=True)
class Listing:
    """All that a source offers at one moment."""

    offers: list[Offer]
    problems: list[str] = field(default_factory=list)
    """What could not be offered, and why."""
    selection: JsonObject | None = None
    """The settings that choose among the upstream's tools. A tool that a change of them lets in needs no review."""
    private_to: str | None = None
    """If one user's account gave this listing, its credential. A user is shown only what `offers_for` confirms."""


class Source(Adapter[S]):
    """An adapter that serves one entry of `sources`, and lists the tools that it finds there."""

    local: bool = False
    """Lists quickly, so that Reach waits for it on opening, and a failure is a config error."""
    from_file: bool = False
    """Its tools are described by a file of the operator's, so their changes need no review."""

    waits_for_account: str | None = None
    """If its last listing failed for want of a user's account, that account's credential."""

    name: str = ""
    """Its key in `sources`. The registry sets this and `changed` before the first listing."""
    changed: Callable[[], None] = staticmethod(lambda: None)
    """Call this to be listed again."""
    masks: Callable[[], Sequence[Mask]] = staticmethod(tuple)
    """Returns the masks that its `overrides` now put on any of its tools."""

    dormant: bool = False
    """Whether it lists what it remembers, and has not yet started its server."""

    @cached_property
    def status(self) -> SourceStatus:
        """Its state and log. The registry sets the state after each listing, and the source may do so in between."""
        return SourceStatus(self.environment.secrets)

    def restart(self) -> None:
        """Has the source listed again. A source with a program or a connection also replaces that."""
        self.changed()

    async def subscribe(self, uri: str, updated: Callable[[str], None]) -> Callable[[], None]:
        """Follows changes to one of the source's resources.

        Args:
            uri: The resource.
            updated: Is called with the URI of what has changed.

        Returns:
            A function that ends the subscription.
        """
        return lambda: None

    async def offers_for(self, account: Account) -> list[Offer]:
        """Lists the tools as one user. A source needs this only if its listings have `private_to`."""
        return []

    @abstractmethod
    async def tools(self) -> Listing:
        """Lists the source's tools, connecting if need be. After an exception, Reach retries with growing waits."""
