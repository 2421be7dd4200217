"""Functions that take a `Session`, to call other tools, or a `Brief`, which makes them agents."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from agentreach.core.adapter import CONCURRENCY
from agentreach.core.codec import Json, JsonObject
from agentreach.core.delegation import AGENT_DEFAULTS, Brief, Lendable, desk_of
from agentreach.core.errors import ConfigError
from agentreach.core.nesting import Frame
from agentreach.core.outcome import Outcome


class Lending:
    """The parameters that Reach fills, and the model neither sees nor sets."""

    def __init__(self, hints: Mapping[str, Any], *, is_async: bool) -> None:
        """`hints` has one entry for each parameter."""
        self._brief = next((name for name, hint in hints.items() if hint is Brief), None)
        self._session = next((name for name, hint in hints.items() if Lendable in getattr(hint, "__bases__", ())), None)
        self.names = {self._brief, self._session} - {None}
        if self._session and not is_async:
            raise ConfigError("a function that takes a Session must be `async def`")
        if self._brief and (others := hints.keys() - self.names):
            raise ConfigError(f"an agent is told everything by its Brief, so it cannot also take '{min(others)}'")

    def settings(self, name: str | None) -> JsonObject:
        # With slots of its own, it cannot take all of its source's and then wait for a tool of that source.
        own = {"concurrency": CONCURRENCY} if self._session else {}
        return {**own, **AGENT_DEFAULTS, "agent": name} if self._brief else own

    async def run(self, frame: Frame, function: Callable[[JsonObject], Awaitable[Json]]) -> Outcome:
        call, given, data = frame.call, JsonObject(), JsonObject()
        desk = desk_of(call.tool.adapter.environment)
        if self._brief:
            given[self._brief], data = await desk.brief(call), call.arguments.get("data") or {}
        if name := self._session:
            return await desk.lend(frame, data, lambda session: function({**given, name: session}))
        return Outcome(data=await function(given))
