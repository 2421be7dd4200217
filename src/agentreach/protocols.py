"""The interfaces that the embedded and the remote classes share, so that a program can be written for either.

The type checker holds both to these signatures. Each method is described on `Session`, `HostSession` or `Admin`.
"""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Protocol, Unpack, overload

from agentreach import formats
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
    def id(self) -> str | None: ...

    @property
    def agent(self) -> str | None: ...

    async def call(
        self, tool: str, arguments: JsonObject | None = None, **options: Unpack[CallKeywords]
    ) -> Outcome: ...

    async def find(self, text: str, *, limit: int = 5, hint: str | None = None) -> Found: ...

    async def ask(
        self, text: str, *, hint: str | None = None, budget: int | None = None, preview: bool = False
    ) -> Outcome: ...

    async def run(
        self,
        steps: Sequence[JsonObject],
        *,
        preview: bool = False,
        parallel: bool = False,
        **options: Unpack[CallKeywords],
    ) -> Outcome: ...

    async def read(self, handle: str, **options: Any) -> Outcome: ...

    async def get(self, reference: str) -> Json: ...

    async def variables(self) -> list[Variable]: ...

    async def calls(self) -> list[PastCall]: ...

    async def usage(self) -> Usage: ...

    async def task(self, id: str, *, wait: float | None = 0) -> Outcome: ...

    async def cancel(self, id: str) -> Outcome: ...

    async def answer(self, id: str, answers: Mapping[str, JsonObject]) -> Outcome: ...

    def stream(
        self, tool: str, arguments: JsonObject | None = None, **options: Unpack[CallKeywords]
    ) -> AsyncGenerator[Progress | Outcome]: ...

    async def feedback(self, text: str, *, tool: str) -> None: ...

    async def catalog(self, *, after: str = "", limit: int | None = None) -> list[ToolView]: ...

    async def is_read(self, name: str) -> bool: ...

    async def describe(self, name: str) -> ToolView | None: ...

    @overload
    async def tools(self) -> list[Definition]: ...

    @overload
    async def tools(self, format: str) -> list[JsonObject]: ...

    async def use(self, name: str, arguments: JsonObject, **options: Unpack[CallKeywords]) -> Outcome: ...


class HostSessionProtocol(SessionProtocol, Protocol):
    """What a host may also do, with a `HostSession` or a `RemoteSession`."""

    @property
    def context(self) -> Mapping[str, Any]: ...

    async def respond(self, format: str, reply: Any) -> formats.Turn: ...

    async def approve(self, approval_id: str, *, reason: str = "") -> Outcome: ...

    async def reject(self, approval_id: str, *, reason: str = "") -> Outcome: ...

    async def update(self, context: Mapping[str, Any]) -> None: ...

    async def set(self, name: str, value: Json) -> list[str]: ...

    async def token(self) -> str: ...


class ReportsProtocol(Protocol):
    """The reports on a registry's tools, whether the registry is embedded or on a server."""

    async def tool(self, name: str) -> ToolDetail: ...

    async def comparison(self, name: str) -> Comparison: ...

    async def changes(self) -> list[HeldChange]: ...


class AdminProtocol(Protocol):
    """The changes that an operator can make through either an `Admin` or a `RemoteAdmin`."""

    @property
    def reports(self) -> ReportsProtocol: ...

    async def disable(self, name: str, *, by: str) -> None: ...

    async def enable(self, name: str, *, by: str) -> None: ...

    async def rollback(self, name: str, to: int | None, *, by: str) -> int: ...

    async def roll_out(self, name: str, settings: Mapping[str, Any] | None, *, by: str) -> None: ...

    async def review(self, id: str, accept: bool, *, by: str) -> None: ...
