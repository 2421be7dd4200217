"""Tools for LangChain and LangGraph. In a graph, a held call is an `interrupt`."""

from collections.abc import Awaitable
from typing import Any

import msgspec

from agentreach.core.codec import JsonObject
from agentreach.core.errors import ReachError
from agentreach.core.extras import needs_extra
from agentreach.core.outcome import Outcome
from agentreach.formats.host import Host, decide
from agentreach.formats.result import Result
from agentreach.formats.tools import ModelTool, ToolCall, model_tools, run

with needs_extra("langchain"):
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.tools import StructuredTool
    from langgraph.func import task
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import interrupt

_CUT_OFF = {"finish_reason": "length", "stop_reason": "max_tokens", "status": "incomplete"}
_REPORTED = ("status", "handle", "error", "approval", "task", "warnings", "caveats", "tool", "trace_id")


class _Tool(StructuredTool):
    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[str, ...], JsonObject]:
        """In one piece, since LangChain would take an argument named `config` or `run_manager` for its own."""
        if not isinstance(tool_input, dict):
            return (), {"call": ToolCall(tool_call_id, self.name, tool_input), "reach_runtime": None}
        arguments = dict(tool_input)
        runtime = arguments.pop("reach_runtime", None)
        runtime = runtime if isinstance(runtime, ToolRuntime) else None
        cut_off = runtime is not None and _is_cut_off(runtime.state, tool_call_id)
        return (), {"call": ToolCall(tool_call_id, self.name, arguments, cut_off), "reach_runtime": runtime}


async def reach_tools(session: Host) -> list[StructuredTool]:
    """For `create_agent`, `ToolNode` or `bind_tools`. They are async, so use `ainvoke` or `astream`."""
    return [_bridged(session, tool) for tool in model_tools(await session.tools())]


def _bridged(session: Host, tool: ModelTool) -> StructuredTool:
    async def invoke(call: ToolCall, reach_runtime: ToolRuntime) -> Any:
        fields = await (_in_graph(session, tool, call) if reach_runtime else _fields(run(session, call, tool), call))
        return ToolMessage(**fields, name=tool.name) if call.id else fields["content"]

    return _Tool(name=tool.name, description=tool.description, args_schema=tool.portable.schema, coroutine=invoke)


async def _in_graph(session: Host, tool: ModelTool, call: ToolCall) -> JsonObject:
    """A resume reruns the whole node, but not a task that has ended: its result is in the checkpoint."""

    @task
    async def reach_call() -> JsonObject:
        return await _fields(run(session, call, tool), call)

    @task
    async def reach_decision(approval: JsonObject) -> JsonObject:
        # In a task of its own, so that the answer cannot go to another call of the same node.
        while (verdict := _verdict(interrupt(approval))) is None:
            approval = approval | {"problem": 'Resume with True, False, or {"approved": False, "reason": "…"}.'}
        return await _fields(decide(session, approval["id"], *verdict), call)

    @task
    async def reach_tool() -> JsonObject:
        fields = await reach_call()
        while approval := fields["artifact"]["approval"]:
            fields = await reach_decision(approval)
        return fields

    fields = await reach_tool()
    if fields["tool_call_id"] != call.id:
        raise ReachError("The node made its tool calls in another order when it resumed. LangGraph needs the same.")
    return fields


async def _fields(ending: Awaitable[Outcome], call: ToolCall) -> JsonObject:
    """Those of a ToolMessage, as plain values that any checkpointer can store."""
    outcome = await ending
    result = Result.of(outcome)
    images = [{"type": "image", "base64": image.base64, "mime_type": image.type} for image in result.images]
    return {
        "tool_call_id": call.id,
        "content": [{"type": "text", "text": result.text}, *images] if images else result.text,
        "status": "error" if result.failed else "success",
        "artifact": msgspec.to_builtins({name: getattr(outcome, name) for name in _REPORTED}),
    }


def _verdict(answer: object) -> tuple[bool, str] | None:
    """Nothing else counts, since "no" is true in Python."""
    given = answer if isinstance(answer, dict) else {"approved": answer}
    approved = given.get("approved")
    return (approved, str(given.get("reason") or "")) if isinstance(approved, bool) else None


def _is_cut_off(state: Any, call_id: str | None) -> bool:
    """LangChain closes the JSON of a streamed call that the token limit cut short."""
    messages = state.get("messages", ()) if isinstance(state, dict) else getattr(state, "messages", state)
    replies = [each for each in messages if isinstance(each, AIMessage)] if isinstance(messages, list) else []
    if not (replies and replies[-1].tool_calls and replies[-1].tool_calls[-1]["id"] == call_id):
        return False
    return any(replies[-1].response_metadata.get(key) == value for key, value in _CUT_OFF.items())
