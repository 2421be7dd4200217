"""Asks an LLM for the call or the plan that a request means. Each takes one request to the LLM.

A thinking model gets 4,096 more tokens once its thoughts have used up a reply. A reply that is still cut short counts
as a failure. `routing.endpoint` takes the same settings, and sends smaller batches if its server refuses one.

One request gives the LLM the sentence and a shortlist: the best tool where search is confident, and otherwise the best
five, or all of an agent's tools if it has ten or fewer. The LLM picks one or none, and fills in the arguments. If it is
slow, fails or answers nonsense, the rules take over and a warning says so.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from agentreach.core import codec, limits
from agentreach.core.codec import JsonObject
from agentreach.llm import Llm, LlmError
from agentreach.routing.cards import shorten
from agentreach.routing.folding import fold
from agentreach.util.schema_outline import plain

_CHOOSE_PROMPT = """You turn a user's request into one tool call. Answer with JSON only: \
{"tool": NAME, "arguments": {...}}.
Use null as the tool if none fits. Copy values from the request, in its own language. Use null for an argument that \
the request does not give: never guess one, and never take one from an example. Write dates as YYYY-MM-DD."""
_DESCRIPTION_LENGTH = 400


async def choose(
    llm: Llm, request: str, shortlist: Mapping[str, tuple[str, JsonObject]], now: datetime
) -> tuple[str | None, JsonObject]:
    """Has the LLM pick one tool and fill in its arguments.

    Args:
        llm: The model to ask.
        request: What the user said.
        shortlist: Each tool's description and input schema, by name.
        now: The user's local time, for relative dates.

    Returns:
        The tool's name, or None if no tool fits, and the arguments, which are not yet checked.
    """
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
    answer = await llm.chat_object(_CHOOSE_PROMPT, prompt_for(tools, request, now), schema=shape)
    name, arguments = answer.get("tool", ""), answer.get("arguments") or {}
    if name not in (*inputs, None) or not isinstance(arguments, dict):
        raise LlmError("the LLM did not answer with a listed tool and its arguments")
    return name, arguments


def described(name: str, description: str, schema: JsonObject) -> str:
    """Describes one tool for a prompt."""
    return f"{name}: {shorten(description, _DESCRIPTION_LENGTH)}\n  arguments: {codec.as_json(schema)}"


def prompt_for(tools: list[str], request: str, now: datetime) -> str:
    """Builds the message that shows the LLM the tools, the time and the request."""
    return "\n".join(["Tools:", *tools, "", f"It is now {now:%A %Y-%m-%d %H:%M %z}.", f"Request: {request}"])


def _shape(given: JsonObject) -> JsonObject:
    """Reduces a schema to its types, and allows null for a required value, so that a server never forces a guess."""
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


_PLAN_PROMPT = """You turn a user's request into the fewest tool calls that do all of it. Answer with JSON only: \
{"steps": [{"id": "s1", "tool": NAME, "arguments": {...}}, ...]}. Give no steps if no tool fits. To pass on an earlier \
step's result, give an argument as {"$from": "s1"} or {"$from": "s1.field"}. Copy all other values from the request, \
in its own language. Leave out an argument that the request does not give: never guess one, and never take one from \
an example. Write dates as YYYY-MM-DD."""
_ANSWER_TOKENS = 1024


class Proposed(Struct):
    """One step of the plan that an LLM proposed."""

    tool: str
    id: str = ""
    arguments: dict[str, Any] | None = None


async def propose(
    llm: Llm, request: str, shortlist: Mapping[str, tuple[str, JsonObject, JsonObject | None]], now: datetime
) -> list[Proposed]:
    """Has the LLM turn a compound request into steps, whose arguments are not yet checked.

    Args:
        llm: The model to ask.
        request: What the user said.
        shortlist: Each tool's description, input schema and output schema, by name.
        now: The user's local time, for relative dates.
    """
    tools = [
        described(name, about, fold(takes)) + (f"\n  result: {codec.as_json(fold(gives))}" if gives else "")
        for name, (about, takes, gives) in shortlist.items()
    ]
    arguments = {"type": "object", "additionalProperties": True}
    fields = {"id": {"type": "string"}, "tool": {"enum": [*shortlist]}, "arguments": arguments}
    step = {"type": "object", "properties": fields, "required": [*fields]}
    shape = {"type": "object", "properties": {"steps": {"type": "array", "items": step}}, "required": ["steps"]}
    answer = await llm.chat_object(
        _PLAN_PROMPT, prompt_for(tools, request, now), schema=shape, max_tokens=_ANSWER_TOKENS
    )
    try:
        steps = msgspec.convert(answer.get("steps", [answer]), list[Proposed])
    except msgspec.ValidationError:
        raise LlmError("the LLM did not answer with a list of steps") from None
    if len(steps) > limits.PLAN_STEPS or any(step.tool not in shortlist for step in steps):
        raise LlmError("the LLM did not answer with a short plan of listed tools")
    return steps
