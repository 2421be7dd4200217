"""The effect of a tool that only calls others, as a saved plan does."""

from collections.abc import Mapping
from typing import get_args

from agentreach.core.spec import Effect
from agentreach.core.tool import Tool


def settle_effects(tools: Mapping[str, Tool]) -> None:
    """For each new state of the catalogue, since a source may bring a step's tool late, or change it."""
    for tool in tools.values():
        if tool.adapter.calls:
            tool.effect, tool.inferred = _strongest(tool, tools, {}), False
            tool.idempotency = "safe" if tool.effect == "read" else "none"


def _strongest(tool: Tool | None, tools: Mapping[str, Tool], known: dict[str, Effect]) -> Effect:
    """A tool that is absent, or that calls itself, could do anything."""
    if tool is None or not tool.adapter.calls:
        return tool.effect if tool else "destructive"
    if tool.name not in known:
        known[tool.name] = "destructive"
        effects = [_strongest(tools.get(name), tools, known) for name in tool.adapter.calls]
        known[tool.name] = max([tool.spec.effect or "read", *effects], key=get_args(Effect).index)
    return known[tool.name]
