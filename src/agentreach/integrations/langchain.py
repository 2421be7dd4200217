"""Tools for LangChain and LangGraph. In a graph, a call that needs approval or an account is an `interrupt`.

The interrupt's value is the approval as a dict. Resume with `True`, `False` or `{"approved": False, "reason": "…"}`;
anything else interrupts again. When a graph has several interrupts, LangGraph needs the answer under its interrupt's
id. The tools also work in your own graph's `ToolNode`, where a resume does not repeat the node's other Reach calls.
They are async only. Each message's `artifact` has the outcome's `status`, `handle`, `approval` and `trace_id`, which is
how you see a held call when you invoke a tool yourself.
"""

from collections.abc import Awaitable
from contextvars import ContextVar
from typing import Any

import msgspec

from agentreach.core.account import Auth
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ReachError, needs_extra
from agentreach.core.outcome import Outcome
from agentreach.formats.order import Place, Sequence, ending_of
from agentreach.formats.result import Result
from agentreach.formats.tools import Host, ModelTool, ToolCall, decide, give_up, model_tools, resume, run
from agentreach.integrations.messages import DEFAULT_GUARD, Guard, UserMessages, text_of

with needs_extra("langchain"):
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langchain_core.tools import StructuredTool
    from langgraph.errors import GraphInterrupt
    from langgraph.func import task
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import interrupt

_CUT_OFF = {"finish_reason": "length", "stop_reason": "max_tokens", "status": "incomplete"}
_REPORTED = ("status", "handle", "error", "approval", "auth", "task", "warnings", "caveats", "tool", "trace_id")


_PLACE: ContextVar[Place | None] = ContextVar("place", default=None)


class _Replies:
    """The model replies whose calls are under way, each known by the ids of its calls."""

    def __init__(self, session: Host) -> None:
        self._session = session
        self._sequences: dict[tuple[str | None, ...], Sequence] = {}

    def of(self, runtime: ToolRuntime) -> Sequence:
        """Returns the sequence of the reply that a graph is answering."""
        self._sequences = {key: each for key, each in self._sequences.items() if not each.idle}
        reply = _last_reply(runtime.state)
        thread = runtime.config.get("configurable", {}).get("thread_id")
        key = (thread, *(call["id"] for call in (reply.tool_calls if reply else ())))
        return self._sequences.setdefault(key, Sequence(self._session))


class _Tool(StructuredTool):
    replies: _Replies

    async def arun(self, tool_input: Any, *arguments: Any, **options: Any) -> Any:
        """Gives the call its place before LangChain's callbacks run, since they may let a later call overtake it."""
        _, given = self._to_args_and_kwargs(tool_input, options.get("tool_call_id"))
        if given["reach_runtime"] is None:
            return await super().arun(tool_input, *arguments, **options)
        with self.replies.of(given["reach_runtime"]).join(given["call"]) as place:
            token = _PLACE.set(place)
            try:
                return await super().arun(tool_input, *arguments, **options)
            except GraphInterrupt:
                place.ending = "held"
                raise
            finally:
                _PLACE.reset(token)

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[str, ...], JsonObject]:
        """Wraps the arguments, or LangChain would take one named `config` or `run_manager` as its own."""
        if not isinstance(tool_input, dict):
            return (), {"call": ToolCall(tool_call_id, self.name, tool_input), "reach_runtime": None}
        arguments = dict(tool_input)
        runtime = arguments.pop("reach_runtime", None)
        runtime = runtime if isinstance(runtime, ToolRuntime) else None
        cut_off = runtime is not None and _is_cut_off(runtime.state, tool_call_id)
        return (), {"call": ToolCall(tool_call_id, self.name, arguments, cut_off), "reach_runtime": runtime}


async def reach_tools(session: Host, *, images: bool = True, guard: Guard = DEFAULT_GUARD) -> list[StructuredTool]:
    """Returns a session's tools for `create_agent`, `ToolNode` or `bind_tools`.

    The tools are async, so run the agent with `ainvoke` or `astream`.

    Args:
        session: The session that makes the calls, embedded or remote.
        images: Whether the model takes images. If it does not, each image is named in the text instead.
        guard: What the request guard checks against the user's messages, which the bridge passes on: `full`,
            `addresses` or `off`. Use `off` for an agent whose prompt another model writes.
    """
    replies, said = _Replies(session), UserMessages(session, guard)
    return [_bridged(session, tool, replies, said, images) for tool in model_tools(await session.tools())]


def _bridged(session: Host, tool: ModelTool, replies: _Replies, said: UserMessages, images: bool) -> StructuredTool:
    async def invoke(call: ToolCall, reach_runtime: ToolRuntime) -> Any:
        place = _PLACE.get() if reach_runtime else None
        if reach_runtime:
            await said.pass_on(_user_texts(reach_runtime.state))
        fields = await (
            _in_graph(session, tool, place, images) if place else _fields(run(session, call, tool), call, images)
        )
        return ToolMessage(**fields, name=tool.name) if call.id else fields["content"]

    return _Tool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.portable.schema,
        coroutine=invoke,
        replies=replies,
    )


async def _in_graph(session: Host, tool: ModelTool, place: Place, images: bool) -> JsonObject:
    """Makes a call in graph tasks. Resuming reruns the whole node, but not a task whose result is checkpointed."""
    call = place.call

    @task
    async def reach_call() -> JsonObject:
        obstacle = await place.wait()
        if obstacle and obstacle.ending == "held":
            # This pauses the call without a question of its own. It starts again when the held call is resumed.
            raise GraphInterrupt
        return await _fields(place.refuse(obstacle) if obstacle else run(session, call, tool), call, images)

    @task
    async def reach_decision(approval: JsonObject) -> JsonObject:
        # In a task of its own, so that the answer cannot go to another call of the same node.
        return await _fields(decide(session, approval["id"], *_ask(approval)), call, images)

    @task
    async def reach_account(needed: JsonObject) -> JsonObject:
        auth, (is_connected, _) = msgspec.convert(needed, Auth), _ask({"tool": tool.name, "auth": needed})
        ending = resume(session, auth, call, tool) if is_connected else give_up(session, auth)
        return await _fields(ending, call, images)

    @task
    async def reach_tool() -> JsonObject:
        fields = await reach_call()
        while (approval := fields["artifact"]["approval"]) or (auth := fields["artifact"].get("auth")):
            fields = await (reach_decision(approval) if approval else reach_account(auth))
        return fields

    fields = await reach_tool()
    if fields["tool_call_id"] != call.id:
        raise ReachError("The node made its tool calls in another order when it resumed. LangGraph needs the same.")
    outcome = Outcome.from_json(fields["artifact"])
    # As in the other frameworks, a person's rejection is about one call, and the calls after it go on.
    place.ending = "done" if outcome.error and outcome.error.code == "forbidden" else ending_of(outcome)
    return fields


async def _fields(ending: Awaitable[Outcome], call: ToolCall, images: bool) -> JsonObject:
    """Returns the fields of a ToolMessage, as plain values that any checkpointer can store."""
    outcome = await ending
    result = await Result.of(outcome, images)
    blocks = [{"type": "image", "base64": image.base64, "mime_type": image.type} for image in result.images]
    return {
        "tool_call_id": call.id,
        "content": [{"type": "text", "text": result.text}, *blocks] if blocks else result.text,
        "status": "error" if result.failed else "success",
        "artifact": msgspec.to_builtins({name: getattr(outcome, name) for name in _REPORTED}),
    }


def _ask(question: JsonObject) -> tuple[bool, str]:
    """Interrupts the graph until it is resumed with a decision, and returns the decision and its reason."""
    while (verdict := _verdict(interrupt(question))) is None:
        question = question | {"problem": 'Resume with True, False, or {"approved": False, "reason": "…"}.'}
    return verdict


def _verdict(answer: object) -> tuple[bool, str] | None:
    """Reads the decision and reason that a run resumed with. Only a boolean counts, since "no" is true in Python."""
    given = answer if isinstance(answer, dict) else {"approved": answer}
    approved = given.get("approved")
    return (approved, str(given.get("reason") or "")) if isinstance(approved, bool) else None


def _is_cut_off(state: Any, call_id: str | None) -> bool:
    """Returns whether the token limit cut a call short. LangChain closes such JSON, so that it looks complete."""
    reply = _last_reply(state)
    if not (reply and reply.tool_calls and reply.tool_calls[-1]["id"] == call_id):
        return False
    return any(reply.response_metadata.get(key) == value for key, value in _CUT_OFF.items())


def _user_texts(state: Any) -> list[str]:
    """Returns what the user has said. LangChain's own summary of a long conversation is in the user's role too."""
    humans = (each for each in _messages(state) if isinstance(each, HumanMessage))
    return [text_of(each.content) for each in humans if "lc_source" not in each.additional_kwargs]


def _messages(state: Any) -> list[Any]:
    messages = state.get("messages", ()) if isinstance(state, dict) else getattr(state, "messages", state)
    return messages if isinstance(messages, list) else []


def _last_reply(state: Any) -> AIMessage | None:
    replies = [each for each in _messages(state) if isinstance(each, AIMessage)]
    return replies[-1] if replies else None
