"""Has the LLM turn a compound request into steps, in one request."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from agentreach.core import codec, limits
from agentreach.core.codec import JsonObject
from agentreach.llm import Llm, LlmError
from agentreach.routing.filling.choosing import described, prompt_for
from agentreach.routing.folding import fold

_SYSTEM = """You turn a user's request into the fewest tool calls that do all of it. Answer with JSON only: \
{"steps": [{"id": "s1", "tool": NAME, "arguments": {...}}, ...]}. Give no steps if no tool fits. To pass on an earlier \
step's result, give an argument as {"$from": "s1"} or {"$from": "s1.field"}. Copy all other values from the request, \
in its own language. Leave out an argument that the request does not give: never guess one, and never take one from \
an example. Write dates as YYYY-MM-DD."""
_ANSWER_TOKENS = 1024


class Proposed(Struct):
    tool: str
    id: str = ""
    arguments: dict[str, Any] | None = None


async def propose(
    llm: Llm, request: str, shortlist: Mapping[str, tuple[str, JsonObject, JsonObject | None]], now: datetime
) -> list[Proposed]:
    """`shortlist` has each tool's description, input and output, by name. The arguments are not yet checked."""
    tools = [
        described(name, about, fold(takes)) + (f"\n  result: {codec.as_json(fold(gives))}" if gives else "")
        for name, (about, takes, gives) in shortlist.items()
    ]
    arguments = {"type": "object", "additionalProperties": True}
    fields = {"id": {"type": "string"}, "tool": {"enum": [*shortlist]}, "arguments": arguments}
    step = {"type": "object", "properties": fields, "required": [*fields]}
    shape = {"type": "object", "properties": {"steps": {"type": "array", "items": step}}, "required": ["steps"]}
    answer = await llm.chat_object(_SYSTEM, prompt_for(tools, request, now), schema=shape, max_tokens=_ANSWER_TOKENS)
    try:
        steps = msgspec.convert(answer.get("steps", [answer]), list[Proposed])
    except msgspec.ValidationError:
        raise LlmError("the LLM did not answer with a list of steps") from None
    if len(steps) > limits.PLAN_STEPS or any(step.tool not in shortlist for step in steps):
        raise LlmError("the LLM did not answer with a short plan of listed tools")
    return steps
