"""A toolset for the OpenAI Agents SDK. A held call is one of the run's `interruptions`.

The SDK can pause only before it invokes a tool, which has these effects:

- A call that is not held runs while the SDK asks whether it needs approval, before `on_tool_start`. So Reach asks a
  tool's input guardrails first, and each runs twice for a call.
- A call pauses once. If it is held again, or waits for an `approver`, the model is told so, with the approval's id.
- The SDK also pauses a call whose JSON is malformed. That call is not in `toolset.held`, and cannot run.
- `always_approve` covers a tool called by its own name, and not what `call_tool` calls.
"""

import json
from functools import partial
from typing import Any

import msgspec

from agentreach.core import codec
from agentreach.core.account import Auth
from agentreach.core.builtin_names import RUN_CODE
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ReachError, needs_extra
from agentreach.core.outcome import Approval, Outcome
from agentreach.formats.order import Place, Sequence
from agentreach.formats.result import Result
from agentreach.formats.tools import Host, ModelTool, ToolCall, model_tools
from agentreach.integrations.messages import DEFAULT_GUARD, Guard, UserMessages, text_of
from agentreach.integrations.paused import Pause, Paused

with needs_extra("openai-agents"):
    from agents import Agent, FunctionTool, RunContextWrapper, RunState, Tool, ToolOutputImage, ToolOutputText
    from agents.tool_context import ToolContext
    from agents.tool_guardrails import ToolInputGuardrailData


class ReachToolset:
    """Gives a session's tools to an agent, and keeps track of the calls that wait for approval.

    Args:
        session: The session that makes the calls, embedded or remote.
        images: Whether the model takes images. If it does not, each image is named in the text instead.
        guard: What the request guard checks against the user's messages, which the bridge passes on: `full`,
            `addresses` or `off`. Use `off` for an agent whose prompt another model writes.
    """

    def __init__(self, session: Host, *, images: bool = True, guard: Guard = DEFAULT_GUARD) -> None:
        self._session = session
        self._images = images
        self._said = UserMessages(session, guard)
        self._paused = Paused()
        self._answered: dict[str, tuple[ToolCall, Outcome]] = {}
        self._sequence = Sequence(session)
        self._agent: Any = None

    @property
    def held(self) -> dict[str, Approval]:
        """What each interrupted call will run, by its `call_id`."""
        return self._paused.approvals()

    @property
    def needs_auth(self) -> dict[str, Auth]:
        """The account that each paused call waits for, by its `call_id`. Approve the call once that is connected."""
        return self._paused.accounts()

    async def tools(self) -> list[Tool]:
        """Returns the tools to pass to `Agent(tools=...)`."""
        return [
            FunctionTool(
                tool.name,
                tool.description,
                tool.portable.schema,
                partial(self._invoke, tool),
                strict_json_schema=False,
                needs_approval=partial(self._is_held, tool),
                is_enabled=self._before_turn,
            )
            for tool in model_tools(await self._session.tools())
        ]

    def save(self, state: RunState[Any], **options: Any) -> str:
        """Returns a paused run and the approvals that it waits for as text, so that it can resume elsewhere.

        Args:
            state: The state of the paused run.
            **options: Passed on to `RunState.to_json`.
        """
        return codec.as_json({"run": state.to_json(**options), "paused": msgspec.to_builtins(self._paused)})

    async def load(self, agent: Agent[Any], saved: str, **options: Any) -> RunState[Any]:
        """Restores a run that `save` stored, so that this toolset can resume it.

        Args:
            agent: The agent that the run started with.
            saved: The text that `save` returned.
            **options: Passed on to `RunState.from_json`.
        """
        parts = json.loads(saved)
        self._paused.restore(parts["paused"])
        return await RunState.from_json(agent, parts["run"], **options)

    async def _is_held(self, tool: ModelTool, context: RunContextWrapper[Any], arguments: JsonObject, id: str) -> bool:
        """Makes the call and returns whether Reach held it, because this is the only place where the SDK can pause."""
        self._answered.pop(id, None)
        if (pause := self._paused.get(id)) and (pause.tool, pause.arguments) == (tool.name, arguments):
            return True
        with self._sequence.join(ToolCall(id, tool.name, arguments)) as place:
            if await self._is_blocked(tool.name, context, arguments, id):
                place.ending = "done"
                return False
            outcome = await place.run(tool)
        if outcome.approval or outcome.auth:
            self._paused[id] = Pause(tool.name, arguments, outcome.approval, auth=outcome.auth)
        else:
            self._answered[id] = place.call, outcome
        return bool(outcome.approval or outcome.auth)

    async def _is_blocked(self, name: str, context: RunContextWrapper[Any], arguments: JsonObject, id: str) -> bool:
        """Runs the tool's input guardrails, which the SDK would run only after `_is_held` had made the call."""
        tools = [tool for tool in self._agent.tools if isinstance(tool, FunctionTool) and tool.name == name]
        for guardrail in (guardrail for tool in tools for guardrail in tool.tool_input_guardrails or ()):
            about = ToolContext(context.context, context.usage, name, id, json.dumps(arguments), agent=self._agent)
            if (await guardrail.run(ToolInputGuardrailData(about, self._agent))).behavior["type"] != "allow":
                return True
        return False

    async def _invoke(self, tool: ModelTool, context: ToolContext[Any], arguments: str) -> Any:
        made, outcome = self._answered.pop(context.tool_call_id, (None, None))
        # Some models use the same id in every turn, so the answer may be left from a run that was cut short.
        if outcome is None or made != ToolCall(context.tool_call_id, tool.name, _object(arguments or "{}")):
            # A call that comes a second time is being resumed, and so are the paused calls after it.
            if self._sequence.has(context.tool_call_id):
                self._sequence = Sequence(self._session)
            with self._sequence.join(ToolCall(context.tool_call_id, tool.name, arguments)) as place:
                outcome = await self._approved(place, tool, context, arguments)
        result = await Result.of(outcome, self._images)
        images = [ToolOutputImage(image_url=image.url) for image in result.images]
        return [ToolOutputText(text=result.text), *images] if images else result.text

    async def _approved(self, place: Place, tool: ModelTool, context: ToolContext[Any], arguments: str) -> Outcome:
        pause, parsed = self._paused.pop(context.tool_call_id, None), _object(arguments)
        # Some models use the same id in every turn, so the pause may be left from a run that was given up.
        if pause and (pause.tool, pause.arguments) == (tool.name, parsed):
            return await pause.resume(place, tool)
        # The SDK asks nothing of a tool that is always approved, and by itself pauses a call that it cannot parse.
        always = context.is_tool_approved(tool.name, "any other call")
        if not always and parsed is not None and context.is_tool_approved(tool.name, context.tool_call_id):
            raise ReachError(
                f"This toolset did not pause the call '{place.call.id}', or has resumed it already. To resume "
                "another's run, store it with that toolset's `save` and read it with this one's `load`."
            )
        outcome = await place.run(tool)
        # Always approving `call_tool` is no word on the tools that it can call, and the same goes for a script.
        if always and outcome.approval and outcome.approval.tool == tool.name != RUN_CODE:
            return await place.approve(outcome.approval.id)
        return outcome

    async def _before_turn(self, context: RunContextWrapper[Any], agent: object) -> bool:
        def reason_for(id: str, pause: Pause) -> str | None:
            rejected = context.is_tool_approved(pause.tool, id) is False
            return context.get_rejection_message(pause.tool, id) or "" if rejected else None

        await self._said.pass_on(_user_texts(context))
        self._agent = agent
        if self._sequence.idle:
            self._sequence = Sequence(self._session)
        await self._paused.reject(self._session, reason_for)
        return True


def _user_texts(context: RunContextWrapper[Any]) -> list[str]:
    """Returns what the user has said. In the run of an agent that is another's tool, a model wrote the input."""
    if isinstance(context, ToolContext) or context.tool_input is not None:
        return []
    return [text_of(item.get("content")) for item in context.turn_input if item.get("role") == "user"]


def _object(text: str) -> JsonObject | None:
    try:
        parsed = json.loads(text)
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None
