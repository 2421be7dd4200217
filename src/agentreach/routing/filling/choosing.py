"""Has the LLM pick one tool of a shortlist and fill in its arguments, in one request."""

from collections.abc import Mapping
from datetime import datetime

from agentreach.core import codec
from agentreach.core.cards import shorten
from agentreach.core.codec import JsonObject
from agentreach.core.outline import plain
from agentreach.llm import Llm, LlmError
from agentreach.routing.folding import fold

_SYSTEM = """You turn a user's request into one tool call. Answer with JSON only: {"tool": NAME, "arguments": {...}}.
Use null as the tool if none fits. Copy values from the request, in its own language. Use null for an argument that \
the request does not give: never guess one, and never take one from an example. Write dates as YYYY-MM-DD."""
_DESCRIPTION_LENGTH = 400


async def choose(
    llm: Llm, request: str, shortlist: Mapping[str, tuple[str, JsonObject]], now: datetime
) -> tuple[str | None, JsonObject]:
    """`shortlist` has each tool's description and input schema, by name. The arguments are not yet checked."""
    inputs = {name: fold(schema) for name, (_, schema) in shortlist.items()}
    tools = [described(name, description, inputs[name]) for name, (description, _) in shortlist.items()]
    shape = {
        "type": "object",
        "properties": {
            "tool": {"enum": [*inputs, None]},
            "arguments": {"anyOf": [_shape(schema) for schema in inputs.values()]},
        },
        "required": ["tool", "arguments"],
    }
    answer = await llm.chat_object(_SYSTEM, prompt_for(tools, request, now), schema=shape)
    name, arguments = answer.get("tool", ""), answer.get("arguments") or {}
    if name not in (*inputs, None) or not isinstance(arguments, dict):
        raise LlmError("the LLM did not answer with a listed tool and its arguments")
    return name, arguments


def described(name: str, description: str, schema: JsonObject) -> str:
    return f"{name}: {shorten(description, _DESCRIPTION_LENGTH)}\n  arguments: {codec.as_json(schema)}"


def prompt_for(tools: list[str], request: str, now: datetime) -> str:
    return "\n".join(["Tools:", *tools, "", f"It is now {now:%A %Y-%m-%d %H:%M %z}.", f"Request: {request}"])


def _shape(given: JsonObject) -> JsonObject:
    """Only the types, with null allowed for what is required: a server that enforces more would force a guess."""
    node = plain(given, {})
    shape: JsonObject = {key: node[key] for key in ("type", "enum") if key in node}
    if "items" in node:
        shape["items"] = _shape(node["items"])
    if "properties" in node:
        required = [name for name in node.get("required", ()) if name in node["properties"]]
        shape["required"] = required
        shape["properties"] = {
            name: {"anyOf": [_shape(inner), {"type": "null"}]} if name in required else _shape(inner)
            for name, inner in node["properties"].items()
        }
    return shape
