"""From a server's list of tools to offers."""

from agentreach.core import codec, limits, schema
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
        elif fault := _fault(tool.get("inputSchema")):
            problems.append(f"{name} is left out, since its input is {fault}")
        else:
            settings = {
                "description": tool.get("description") or tool.get("title"),
                "input": tool.get("inputSchema") or None,
                "output": None if _fault(tool.get("outputSchema")) else tool.get("outputSchema"),
            }
            offers[name] = Offer(name, settings, _effect(tool.get("annotations")), target=name)
    return list(offers.values())


def _fault(declared: Json) -> str | None:
    """Listing and search read every tool's schema, so one that is malformed would spoil them for all."""
    if codec.nests_deeper(declared, limits.RESULT_NESTING):
        return f"nested more than {limits.RESULT_NESTING} deep"
    try:
        schema.validator(declared or {})
    except schema.InvalidSchema as error:
        return str(error)[:300]
    return None


def _effect(annotations: Json) -> Effect | None:
    match annotations:
        case {"destructiveHint": True}:
            return "destructive"
        case {"readOnlyHint": True}:
            return "read"
    return None
