"""A toolset for Pydantic AI. A held call ends the run with `DeferredToolRequests`.

Approving with `override_args` rejects the held call and makes a new one, which is checked and held like any other.
"""

import base64
from datetime import datetime
from typing import Any

import msgspec
from cachetools import LRUCache

from agentreach.core.account import Auth
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ReachError, needs_extra
from agentreach.core.outcome import Approval, Outcome
from agentreach.formats.order import Place, Sequence, ending_of
from agentreach.formats.result import Result
from agentreach.formats.tools import Host, ModelTool, ToolCall, model_tools
from agentreach.integrations.messages import DEFAULT_GUARD, Guard, UserMessages, text_of
from agentreach.integrations.paused import Pause, Paused

with needs_extra("pydantic-ai"):
    from pydantic_ai import ApprovalRequired, BinaryContent, DeferredToolRequests, RunContext, ToolDefinition
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.messages import ModelResponse, ToolReturnPart, UserPromptPart
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
    from pydantic_core import SchemaValidator, core_schema

_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())
_KEY = "reach"
_MOST_RUNS = 256


class ReachToolset(AbstractToolset[Any]):
    """Gives a session's tools to an agent, as one of its `toolsets`.

    Args:
        session: The session that makes the calls, embedded or remote.
        paused: The output of a run that another toolset paused, as in another process, if this toolset is to resume
            that run.
        images: Whether the model takes images. If it does not, each image is named in the text instead.
        guard: What the request guard checks against the user's messages, which the bridge passes on: `full`,
            `addresses` or `off`. Use `off` for an agent whose prompt another model writes.
    """

    def __init__(
        self,
        session: Host,
        *,
        paused: DeferredToolRequests | None = None,
        images: bool = True,
        guard: Guard = DEFAULT_GUARD,
    ) -> None:
        self._session = session
        self._images = images
        self._tools: dict[str, ModelTool] = {}
        self._said = UserMessages(session, guard)
        self._paused = Paused()
        self._sequences: LRUCache[str | None, tuple[int, Sequence]] = LRUCache(_MOST_RUNS)
        """For each run, its latest step and the calls of that step."""
        self._runs: set[str | None] = set()
        self._made: set[tuple[datetime, str]] = set()
        self._others = {call.tool_call_id for call in paused.approvals} if paused else set()
        if paused:
            self._paused.restore({id: about[_KEY] for id, about in paused.metadata.items() if _KEY in about})

    @property
    def id(self) -> str:
        """The name by which Pydantic AI knows this toolset."""
        return _KEY

    @property
    def held(self) -> dict[str, Approval]:
        """What each paused call will run, by its `tool_call_id`."""
        return self._paused.approvals()

    @property
    def needs_auth(self) -> dict[str, Auth]:
        """The account that each paused call waits for, by its `tool_call_id`. Approve it once that is connected."""
        return self._paused.accounts()

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """Lists the session's tools, after rejecting the approvals of any calls that the user denied."""
        self._runs.add(ctx.run_id)
        await self._said.pass_on(_user_texts(ctx))
        if self._paused:
            denials = _denials(ctx)
            await self._paused.reject(self._session, lambda id, _: denials.get(id))
        offered = await self._session.tools()
        reads = {tool.name for tool in offered if tool.effect == "read"}
        self._tools = {tool.name: tool for tool in model_tools(offered)}
        return {
            name: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=name,
                    description=tool.description,
                    parameters_json_schema=tool.portable.schema,
                    strict=False,
                    sequential=name not in reads,
                ),
                max_retries=ctx.max_retries,
                args_validator=_ANY_OBJECT,
            )
            for name, tool in self._tools.items()
        }

    async def call_tool(self, name: str, tool_args: JsonObject, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        """Makes or resumes a call, and raises ApprovalRequired if Reach holds the call."""
        id = ctx.tool_call_id or ""
        pause = self._paused.get(id) if ctx.tool_call_approved else None
        if ctx.tool_call_approved and not pause and not self._never_made(ctx):
            raise ReachError(
                f"This toolset did not pause the call '{id}', or has resumed it already. To resume another's run, "
                "use ReachToolset(session, paused=that run's DeferredToolRequests)."
            )
        with self._sequence(ctx).join(ToolCall(id, name, tool_args, _is_cut_off(ctx))) as place:
            outcome = await self._resume(place, pause, tool_args) if pause else None
            outcome = outcome or await place.run(self._tools.get(name))
            place.ending = ending_of(outcome)
        self._paused.pop(id, None)
        self._made.add((_last_reply(ctx).timestamp, id))
        if outcome.approval or outcome.auth:
            original = pause.arguments if pause else tool_args
            self._paused[id] = Pause(name, original, outcome.approval, tool_args, outcome.auth)
            raise ApprovalRequired({_KEY: msgspec.to_builtins(self._paused[id])})
        result = await Result.of(outcome, self._images)
        if result.failed:
            raise ToolFailed(result.text)
        images = [BinaryContent(base64.b64decode(image.base64), media_type=image.type) for image in result.images]
        return [result.text, *images] if images else result.text

    def _sequence(self, ctx: RunContext[Any]) -> Sequence:
        """Returns the calls so far of the reply that is being answered."""
        if ctx.run_id not in self._sequences or self._sequences[ctx.run_id][0] != ctx.run_step:
            self._sequences[ctx.run_id] = ctx.run_step, Sequence(self._session)
        return self._sequences[ctx.run_id][1]

    async def _resume(self, place: Place, pause: Pause, arguments: JsonObject) -> Outcome | None:
        """Approves a paused call. Returns None if the person changed the arguments, which makes a new call."""
        if arguments in (pause.arguments, pause.edited):
            return await pause.resume(place, self._tools.get(pause.tool))
        outcome = await pause.reject(self._session, "its arguments were changed")
        return None if outcome.executed == "no" else outcome

    def _never_made(self, ctx: RunContext[Any]) -> bool:
        """Whether the pause was the host's own, as with `approval_required()`, and Reach has yet to see the call."""
        reply = _last_reply(ctx)
        present = reply.run_id in self._runs or ctx.tool_call_id in self._others
        return present and (reply.timestamp, ctx.tool_call_id) not in self._made


def _user_texts(ctx: RunContext[Any]) -> list[str]:
    """Returns what the user has said. A tool's extra content is in the user's role too, beside that tool's result."""
    own = (each for each in ctx.messages if not any(isinstance(part, ToolReturnPart) for part in each.parts))
    earlier = [part.content for each in own for part in each.parts if isinstance(part, UserPromptPart)]
    return [text_of(content) for content in (*earlier, ctx.prompt) if content is not None]


def _last_reply(ctx: RunContext[Any]) -> ModelResponse:
    return next(message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))


def _is_cut_off(ctx: RunContext[Any]) -> bool:
    """Returns whether the token limit cut this call short. Some clients close such JSON, so it looks complete."""
    reply = _last_reply(ctx)
    return reply.finish_reason == "length" and [each.tool_call_id for each in reply.tool_calls[-1:]] == [
        ctx.tool_call_id
    ]


def _denials(ctx: RunContext[Any]) -> dict[str, str]:
    """Returns the denials in the latest message only, since some models use the same ids in every turn."""
    parts = [part for message in ctx.messages[-1:] for part in message.parts if isinstance(part, ToolReturnPart)]
    return {part.tool_call_id: str(part.content) for part in parts if part.outcome == "denied"}
