"""The interfaces that the embedded and the remote classes share, so that a program can be written for either.

The type checker holds both to these signatures. Each method is described on `Session`, `HostSession` or `Admin`.
"""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Protocol, Unpack, overload

from agentreach import formats
from agentreach.core.account import Auth, Connection
from agentreach.core.codec import Json, JsonObject
from agentreach.core.options import CallKeywords
from agentreach.core.outcome import Found, Outcome, Progress, ToolView
from agentreach.discovery.listing import Definition
from agentreach.registry.reports import Comparison, HeldChange, ToolDetail
from agentreach.results.store import Variable
from agentreach.storage.results import PastCall, Usage


class SessionProtocol(Protocol):
    """What a model may ask for, of a `Session` or a `RemoteSession`."""

    @property
    def id(self) -> str | None:
        """The session's id, or None for a request that names no session."""

    @property
    def agent(self) -> str | None:
        """The agent whose grants apply, or None for the owner."""

    async def call(self, tool: str, arguments: JsonObject | None = None, **options: Unpack[CallKeywords]) -> Outcome:
        """Calls a tool by name."""

    async def find(self, text: str, *, limit: int = 5, hint: str | None = None) -> Found:
        """Returns the granted tools that best fit a request, best first."""

    async def ask(
        self, text: str, *, hint: str | None = None, budget: int | None = None, preview: bool = False
    ) -> Outcome:
        """Finds the tool for a sentence, fills in its arguments, and calls it."""

    async def run(
        self,
        steps: Sequence[JsonObject],
        *,
        preview: bool = False,
        parallel: bool = False,
        **options: Unpack[CallKeywords],
    ) -> Outcome:
        """Runs several calls as one plan."""

    async def run_code(self, code: str, **options: Unpack[CallKeywords]) -> Outcome:
        """Runs a Python script that calls tools."""

    async def read(self, handle: str, **options: Any) -> Outcome:
        """Pages through a stored result, or queries it."""

    async def get(self, reference: str) -> Json:
        """Returns the whole value that `{"$from": reference}` stands for."""

    async def variables(self) -> list[Variable]:
        """Lists the session's stored results and variables."""

    async def calls(self) -> list[PastCall]:
        """Lists the session's past calls."""

    async def usage(self) -> Usage:
        """Returns the tokens of the session's results, both as they came and as the model was shown them."""

    async def task(self, id: str, *, wait: float | None = 0) -> Outcome:
        """Returns what has become of a task or a held call."""

    async def cancel(self, id: str) -> Outcome:
        """Stops a task, and returns its outcome."""

    async def answer(self, id: str, answers: Mapping[str, JsonObject]) -> Outcome:
        """Gives a task the user's answers to its questions, and returns the task's state."""

    def stream(
        self, tool: str, arguments: JsonObject | None = None, **options: Unpack[CallKeywords]
    ) -> AsyncGenerator[Progress | Outcome]:
        """Calls a tool, and yields its progress and then its outcome."""

    async def feedback(self, text: str, *, tool: str) -> None:
        """Teaches routing that a request meant a tool."""

    async def catalog(self, *, after: str = "", limit: int | None = None) -> list[ToolView]:
        """Lists the granted tools in the order of their names."""

    async def is_read(self, name: str) -> bool:
        """Returns whether a granted tool only reads."""

    async def describe(self, name: str) -> ToolView | None:
        """Returns a granted tool's description and arguments, or None if the session has no such tool."""

    @overload
    async def tools(self) -> list[Definition]: ...

    @overload
    async def tools(self, format: str) -> list[JsonObject]: ...

    async def use(self, name: str, arguments: JsonObject, **options: Unpack[CallKeywords]) -> Outcome:
        """Runs a model's tool call, whether it names a built-in tool or a granted one."""


class HostSessionProtocol(SessionProtocol, Protocol):
    """What a host may also do, with a `HostSession` or a `RemoteSession`."""

    @property
    def context(self) -> Mapping[str, Any]:
        """The trusted values that the host has set, to which grants can bind arguments."""

    async def respond(self, format: str, reply: Any, *, images: bool = True) -> formats.Turn:
        """Runs the tool calls in a model's reply, and returns a turn whose `messages` answer them."""

    async def approve(self, approval_id: str, *, reason: str = "") -> Outcome:
        """Runs a held call exactly as it was shown, and returns its outcome."""

    async def reject(self, approval_id: str, *, reason: str = "") -> Outcome:
        """Refuses a held call, so that it never runs."""

    async def update(self, context: Mapping[str, Any]) -> None:
        """Merges values into the session's context."""

    async def user_message(self, text: str, *, check_tools: bool = True) -> None:
        """Passes on what the user really said, against which the request guard then checks the session's calls."""

    async def set(self, name: str, value: Json) -> list[str]:
        """Stores a variable that later calls can refer to with `$from`, and returns any warnings."""

    async def connect(
        self, credential: str, *, token: str, refresh_token: str | None = None, expires_in: float | None = None
    ) -> Connection:
        """Stores a token that the host already has, as an account of the session's user."""

    async def connect_link(self, credential: str) -> Auth:
        """Returns a link at which the session's user connects an account."""

    async def confirm_connection(self, id: str) -> Connection:
        """Connects the account that a browser has come back with, if its link was made for the session's user."""

    async def connections(self) -> list[Connection]:
        """Lists the accounts of the session's user."""

    async def disconnect(self, credential: str) -> bool:
        """Removes an account of the session's user, and says whether there was one."""

    async def token(self) -> str:
        """Returns a bearer token for this session, for a client that must neither set context nor approve."""


class ReportsProtocol(Protocol):
    """The reports on a registry's tools, whether the registry is embedded or on a server."""

    async def tool(self, name: str) -> ToolDetail:
        """Returns a tool's definition, state and versions."""

    async def comparison(self, name: str) -> Comparison:
        """Compares the two sides of a tool's rollout."""

    async def changes(self) -> list[HeldChange]:
        """Lists the upstream changes that are held for review."""


class AdminProtocol(Protocol):
    """The changes that an operator can make through either an `Admin` or a `RemoteAdmin`."""

    @property
    def reports(self) -> ReportsProtocol:
        """The reports on the registry's tools."""

    async def disable(self, name: str, *, by: str) -> None:
        """Takes a tool out of service."""

    async def enable(self, name: str, *, by: str) -> None:
        """Puts a disabled tool back in service."""

    async def rollback(self, name: str, to: int | None, *, by: str) -> int:
        """Withdraws the versions after `to`, and returns the version that now serves."""

    async def roll_out(self, name: str, settings: Mapping[str, Any] | None, *, by: str) -> None:
        """Sets a tool's rollout, or ends it if `settings` is None."""

    async def review(self, id: str, accept: bool, *, by: str) -> None:
        """Accepts or rejects a held upstream change."""
