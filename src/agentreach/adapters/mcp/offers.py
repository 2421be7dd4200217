"""From a server's list of tools to offers."""

from agentreach.core.adapter import Offer
from agentreach.core.codec import Json
from agentreach.core.spec import Effect


def tool_offers(tools: list[Json], problems: list[str]) -> list[Offer]:
    offers: dict[str, Offer] = {}
    for tool in tools:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not (name and isinstance(name, str)):
            problems.append("a tool with no name is left out")
        elif name in offers:
            problems.append(f"{name} is listed twice, and the first is used")
        else:
            settings = {
                "description": tool.get("description") or tool.get("title"),
                "input": tool.get("inputSchema") or None,
                "output": tool.get("outputSchema"),
            }
            offers[name] = Offer(name, settings, _effect(tool.get("annotations")), target=name)
    return list(offers.values())


def _effect(annotations: Json) -> Effect | None:
    match annotations:
        case {"destructiveHint": True}:
            return "destructive"
        case {"readOnlyHint": True}:
            return "read"
    return None
