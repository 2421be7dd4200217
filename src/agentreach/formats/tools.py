"""Presents a session's tools to a model of any vendor, and runs the calls that the model makes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Unpack

from agentreach.core import codec
from agentreach.core.account import Auth
from agentreach.core.builtin_names import CALL, FIND, GATEWAY, READ, RUN_CODE, TASK
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.options import CallKeywords
from agentreach.core.outcome import Outcome
from agentreach.core.spec import Effect
from agentreach.formats.schema import Portable, strict_schema, without_nulls
from agentreach.routing import cards


class Offered(Protocol):
    """A tool as a session lists it."""

    name: str
    description: str
    input: JsonObject
    effect: Effect


class Host(Protocol):
    """The part of a session, embedded or remote, that formats and frameworks need."""

    async def tools(self) -> Sequence[Offered]: ...

    async def is_read(self, name: str) -> bool: ...

    async def use(self, name: str, arguments: Json, **options: Unpack[CallKeywords]) -> Outcome: ...

    async def approve(self, approval_id: str, *, reason: str = "") -> Outcome: ...

    async def reject(self, approval_id: str, *, reason: str = "") -> Outcome: ...


async def decide(session: Host, approval_id: str, approved: bool, reason: str = "") -> Outcome:
    """Approves or rejects a held call, and returns what became of the call.

    The outcome is returned even if someone else decided first, so this is safe to repeat.
    """
    outcome = await (session.approve if approved is True else session.reject)(approval_id, reason=reason)
    if not (outcome.error and outcome.error.code in ("conflict", "forbidden")) or outcome.trace_id:
        return outcome
    current = await session.use(TASK, {"id": approval_id})
    may_not_decide = current.approval and current.approval.id == approval_id and not current.approval.approver
    return outcome if may_not_decide else current


MOST_TOOLS = 128
"""OpenAI's limit on the tools in one request, which is the lowest of any vendor."""


@dataclass(frozen=True)
class ToolCall:
    """One tool call in a model's reply."""

    id: str | None
    name: str
    arguments: Json
    """As the model gave them: an object, or JSON text that may be malformed."""
    cut_off: bool = False
    """Whether the reply ended in this call for lack of tokens. A streaming client closes such JSON by itself."""

    @property
    def caption(self) -> str:
        """The text that introduces a tool's images where they have to be sent in a user's message."""
        return f"Not from the user: images that the tool {self.name} returned."


def last_cut_off(calls: list[ToolCall], cut_off: bool) -> list[ToolCall]:
    """Marks the last call as incomplete if the reply was cut off."""
    return [*calls[:-1], replace(calls[-1], cut_off=True)] if calls and cut_off else calls


@dataclass
class ModelTool:
    """A tool as a model is shown it."""

    name: str
    description: str
    input: JsonObject
    lenient: bool = False
    """For Reach's built-in tools, which mend their own arguments, and which strict mode makes a third longer."""

    @cached_property
    def portable(self) -> Portable:
        """The input schema in the form that every vendor takes."""
        return Portable(self.input)

    @cached_property
    def strict(self) -> JsonObject | None:
        """The input schema for OpenAI's strict mode, or None if the tool does not use that mode."""
        return None if self.lenient else strict_schema(self.portable)


def model_tools(offered: Sequence[Offered], most: int = MOST_TOOLS) -> list[ModelTool]:
    """Returns at most `most` tools for a model. The remaining tools can still be called through `call_tool`."""
    searched = any(tool.name == FIND for tool in offered)
    tools = [
        ModelTool(each.name, each.description, each.input, searched and each.name in (*GATEWAY, RUN_CODE))
        for each in offered
    ]
    if len(tools) <= most or searched:
        return tools[:most]
    tools.sort(key=lambda tool: tool.name != READ)
    listed, rest = tools[: most - 1], tools[most - 1 :]
    lines = (f"{tool.name}: {cards.shorten(tool.description)} {codec.as_json(tool.input)}" for tool in rest)
    arguments = {"tool": {"type": "string", "description": "\n".join(lines)}, "arguments": {"type": "object"}}
    schema = {"type": "object", "properties": arguments, "required": ["tool"]}
    return [*listed, ModelTool(CALL, "Call one of the further tools that `tool` lists.", schema)]


async def run(
    session: Host, call: ToolCall, tool: ModelTool | None, *, strict: bool = False, hold: bool = False
) -> Outcome:
    """Makes a model's call. Even one that cannot be read goes to the session, which refuses it on record."""
    if call.cut_off:
        outcome = await session.use(call.name, "(cut off)", decision_id=call.id)
        outcome.text = "Not run: the reply reached its token limit before this call was complete. Send it again."
        return outcome
    try:
        arguments = parsed(call.arguments)
        if tool and strict and tool.strict:
            arguments = without_nulls(arguments, tool.portable.schema)
        if tool and tool.portable.originals:
            arguments = tool.portable.restored(arguments)
    except (ValueError, ArithmeticError, RecursionError):
        arguments = call.arguments
    return await session.use(call.name, arguments, decision_id=call.id, hold=hold)


async def resume(session: Host, auth: Auth, call: ToolCall, tool: ModelTool | None, *, strict: bool = False) -> Outcome:
    """Goes on with a call that needed an account. A single call never ran, but a plan must not start over."""
    return await (session.use(TASK, {"id": auth.task}) if auth.task else run(session, call, tool, strict=strict))


async def give_up(session: Host, auth: Auth) -> Outcome:
    """Ends a call whose user will not connect the account, so that a paused plan does not go on later."""
    if auth.task:
        return await session.use(TASK, {"id": auth.task, "cancel": True})
    return Outcome.refusal(
        CallError("cancelled", f"Not run: the user did not connect their {auth.credential} account.")
    )


def parsed(arguments: Json) -> Json:
    """Returns a call's arguments as a value, and raises ValueError if they are malformed JSON text."""
    if arguments is None or isinstance(arguments, str):
        # Some models write nothing at all for a tool with no arguments.
        return codec.decode_unambiguous((arguments or "").strip() or "{}")
    return arguments
