"""The restricted session that a Python tool or an agent is given for its own calls.

An agent's session ends with its call. It has only the methods that make and read calls, so it cannot approve, or see or
set context. The context of the top caller's session applies to its grants' `where` and `bind`, and to its credentials.

An async function that takes a `Session` and no `Brief` keeps its own arguments. It calls as its caller, under the
caller's grants and with the caller's variables, unless its `agent` setting names another. Its held calls pass up as an
agent's do. On a tool that takes neither, `agent` is a configuration error.
"""

from copy import deepcopy
from typing import Any

from agentreach.core.outcome import ToolView
from agentreach.sessions.session import Session

_PASSED_ON = frozenset(
    {
        *("id", "agent", "user", "tenant", "call", "use", "run", "stream", "ask", "find", "feedback"),
        *("read", "get", "variables", "calls", "usage", "task", "cancel", "answer", "is_read"),
    }
)


class ScopedSession:
    """Offers the documented methods of a `Session`, and nothing else.

    A `Session` also holds the engine's parts and its caller, with which a tool could approve its own calls or change
    the context that binds it. Names are listed here, so a new one on `Session` is not exposed by accident.
    """

    __slots__ = ("_session",)

    def __init__(self, session: Session) -> None:
        self._session = session

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` agree with the tool's annotation, as is usual for a proxy."""
        return Session

    def __getattr__(self, name: str) -> Any:
        if name not in _PASSED_ON:
            raise AttributeError(f"A session that is lent to a tool has no '{name}'. It can only make and read calls.")
        return getattr(self._session, name)

    def __dir__(self) -> list[str]:
        return [*_PASSED_ON, "catalog", "describe", "tools"]

    # These give copies, since the pipeline checks calls against the very schemas and tags that they show.

    async def catalog(self, *, after: str = "", limit: int | None = None) -> list[ToolView]:
        """Lists the granted tools, as `Session.catalog` does."""
        return deepcopy(await self._session.catalog(after=after, limit=limit))

    async def describe(self, name: str) -> ToolView | None:
        """Describes one granted tool, as `Session.describe` does."""
        return deepcopy(await self._session.describe(name))

    async def tools(self, format: str | None = None) -> list[Any]:
        """Gives what to hand the model, as `Session.tools` does."""
        return deepcopy(await (self._session.tools() if format is None else self._session.tools(format)))
