"""One agent's tools as a model would be shown them, computed once for each state of the catalogue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import Struct

from agentreach.config.access import AgentSettings
from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.core.spec import Effect
from agentreach.core.tool import Tool
from agentreach.routing.categories import by_category, index
from agentreach.routing.folding import fold
from agentreach.text.tokens import estimate

TOOL_TOKENS = 4000
_INDEX_TOKENS = 45


class Definition(Struct):
    """A tool as a model is shown it."""

    name: str
    description: str
    input: JsonObject
    effect: Effect
    output: JsonObject | None = None
    idempotent: bool = False
    hints: JsonObject = {}
    """The MCP annotations that say more than `effect` and `idempotent` do."""

    def tokens(self) -> int:
        """Estimates the tokens that this definition costs in a model's prompt."""
        shown = codec.encode({"name": self.name, "description": self.description, "parameters": self.input})
        # A text this long is past any budget, and counting it would be slow.
        return len(shown) if len(shown) > 10 * TOOL_TOKENS else estimate(shown.decode())


@dataclass
class Listing:
    """One agent's granted tools, with the views of them that are worth caching."""

    tools: Mapping[str, Tool]
    agent: AgentSettings
    input_for: Callable[[Tool], JsonObject]
    _folded: dict[str, Definition] = field(default_factory=dict)

    @cached_property
    def direct(self) -> list[Definition] | None:
        """Every tool's full definition, or None if the agent is to search for its tools instead."""
        if self.agent.expose == "search":
            return None
        shown, room = [], TOOL_TOKENS
        for tool in self.tools.values():
            shown.append(self.define(tool, self.input_for(tool)))
            if self.agent.expose != "all" and (room := room - shown[-1].tokens()) < 0:
                return None
        return sorted(shown, key=lambda tool: tool.name)

    @cached_property
    def pinned(self) -> list[Definition]:
        """The tools that the agent's `pin` setting always shows."""
        names = (name for pin in self.agent.pin for name in self.tools if name == pin or fnmatchcase(name, pin))
        return [self.folded(name) for name in sorted(set(names))]

    @cached_property
    def prioritised(self) -> list[str]:
        """The names of the tools that have a priority, highest first."""
        tools = [tool for tool in self.tools.values() if tool.spec.priority > 0]
        return [tool.name for tool in sorted(tools, key=lambda tool: (-tool.spec.priority, tool.name))]

    @cached_property
    def has_tasks(self) -> bool:
        """Whether any tool can answer with a task, in which case the model needs `get_task`."""
        return any(tool.spec.task for tool in self.tools.values())

    @cached_property
    def categories(self) -> dict[str, list[Tool]]:
        """The tools in each category."""
        return by_category(self.tools.values())

    @cached_property
    def index(self) -> str:
        """A short line that tells the model which categories there are."""
        return index(self.categories, _INDEX_TOKENS)

    def of_source(self, source: str | None) -> list[Tool]:
        """Returns a source's tools, so that a source that is divided into categories can still be browsed whole."""
        return [tool for tools in self.categories.values() for tool in tools if tool.source == source]

    def folded(self, name: str) -> Definition:
        """Returns a tool's definition with the large parts of its schema folded away."""
        if name not in self._folded:
            self._folded[name] = self.define(self.tools[name], fold(self.input_for(self.tools[name])))
        return self._folded[name]

    @staticmethod
    def define(tool: Tool, shown: JsonObject) -> Definition:
        """Returns a tool's definition, with `shown` as its input schema."""
        spec = tool.spec
        hints = {hint: said for hint, said in (tool.hints or {}).items() if hint in ("idempotentHint", "openWorldHint")}
        if tool.may_destroy and tool.effect == "write":
            hints["destructiveHint"] = True
        is_safe = tool.idempotency == "safe"
        return Definition(tool.wire_name, spec.description, shown, tool.effect, spec.output, is_safe, hints)
