"""A registered tool, which is one version of a definition bound to its adapter, and the name that models see."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from agentreach.core.builtin_names import BUILT_IN
from agentreach.core.codec import JsonObject
from agentreach.core.spec import Effect, Idempotency, ToolSpec

if TYPE_CHECKING:
    from agentreach.core.adapter import Adapter


T = TypeVar("T")
Home = Literal["config", "program", "api", "source"]


@dataclass(slots=True, eq=False)
class Tool:
    """A registered tool. It never changes once listed, so it compares by identity: a new definition is a new Tool."""

    name: str
    wire_name: str
    """What models are shown: `name`, unless a vendor would refuse that. Calls may use either."""
    spec: ToolSpec
    adapter: "Adapter[Any]"
    effect: Effect
    idempotency: Idempotency
    timeout: float
    inferred: bool = False
    """Whether `effect` was guessed rather than declared."""
    source: str | None = None
    target: Any = None
    """What the source's adapter put in its Offer."""
    passthrough: str | None = None
    home: Home = "program"
    """Where it is defined, which decides who may change it."""
    version: int = 0
    """0 until the store has numbered this definition, which it has by the time a call is resolved."""
    broad: frozenset[str] = frozenset()
    """The settings that come from an override with a glob, and so may speak of arguments that only other tools have."""
    problems: tuple[str, ...] = ()
    """Guards that were probably meant for this tool but do not reach it. While there are any, its calls are refused."""
    hints: JsonObject | None = None
    """The annotations of an MCP server's tool. None for a tool of any other protocol."""
    _derived: dict[object, Any] = field(default_factory=dict)

    @property
    def may_destroy(self) -> bool:
        """Whether the tool is destructive, or is a write of an MCP server that does not say otherwise.

        MCP reads a missing hint as destructive. Such a tool is not held for that, but is never presented as harmless.
        """
        if self.effect == "write" and self.inferred and self.hints is not None:
            return self.hints.get("destructiveHint") is not False
        return self.effect == "destructive"

    def derived(self, derive: Callable[["Tool"], T]) -> T:
        """Returns `derive(self)`, worked out once. This suits what depends only on the tool, such as a validator."""
        try:
            value: T = self._derived[derive]
        except KeyError:
            value = self._derived[derive] = derive(self)
        return value


class Catalog(Protocol):
    """The enabled tools. The registry implements this for the packages below it."""

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The tools by name. Each change replaces the mapping, so its identity can key a cache."""

    @property
    def passthrough(self) -> Mapping[str, Tool]:
        """What sources offer besides tools. It changes only together with `tools`."""

    @property
    def everything(self) -> Mapping[str, Tool]:
        """All of those, and the disabled ones too."""

    def named(self, name: str) -> Tool | None:
        """Returns the tool that has this name or wire name, if there is one."""

    def online(self, tool: Tool) -> bool:
        """Returns whether the tool's back end is believed to be up."""

    def subscribe(self, changed: Callable[[], None]) -> None:
        """Has `changed` called after each change to the tools."""


LONGEST_NAME = 64

_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")


def wire_name(name: str, limit: int) -> str:
    """Returns a name of at most `limit` characters that every model vendor and MCP client accepts.

    That is `name` itself where possible. A replacement depends on `name` alone, so no other tool can change it.
    """
    if len(name) <= limit and _PORTABLE.fullmatch(name) and name not in BUILT_IN:
        return name
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")
    if not readable[:1].isalpha():
        readable = f"tool_{readable}"
    return f"{readable[: limit - 9].rstrip('_')}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
