"""The formats of OpenAI's Responses API and of its Chat Completions, which many other servers also speak."""

from agentreach.core.codec import JsonObject
from agentreach.formats.result import Result
from agentreach.formats.tools import ModelTool, ToolCall, last_cut_off
from agentreach.formats.vendor import Answers, Vendor


def _function(tool: ModelTool) -> JsonObject:
    # Responses tries strict mode unless told not to.
    schema = {"parameters": tool.strict or tool.portable.schema, "strict": bool(tool.strict)}
    return {"name": tool.name, "description": tool.description, **schema}


def _chat_calls(reply: JsonObject) -> list[ToolCall]:
    if choices := reply.get("choices"):
        return _chat_calls(choices[0])
    if "message" in reply:
        return last_cut_off(_chat_calls(reply["message"]), reply.get("finish_reason") in ("length", "content_filter"))
    if function := reply.get("function"):
        return [ToolCall(reply.get("id"), function.get("name") or "", function.get("arguments"))]
    return [call for item in reply.get("tool_calls") or () for call in _chat_calls(item)]


def _chat_messages(answers: Answers) -> list[JsonObject]:
    messages: list[JsonObject] = [
        {"role": "tool", "tool_call_id": call.id, "content": result.text} for call, result in answers
    ]
    # Only a user's message can hold an image, and none may come between the tool messages.
    for call, result in answers:
        if result.images:
            images = [{"type": "image_url", "image_url": {"url": image.url}} for image in result.images]
            messages.append({"role": "user", "content": [{"type": "text", "text": call.caption}, *images]})
    return messages


def _responses_calls(reply: JsonObject) -> list[ToolCall]:
    if reply.get("type") == "function_call":
        cut_off = reply.get("status") in ("incomplete", "in_progress")
        return [ToolCall(reply.get("call_id"), reply.get("name") or "", reply.get("arguments"), cut_off)]
    items = reply.get("output")
    return [call for item in items for call in _responses_calls(item)] if isinstance(items, list) else []


def _output(result: Result) -> str | list[JsonObject]:
    images = [{"type": "input_image", "image_url": image.url} for image in result.images]
    return [{"type": "input_text", "text": result.text}, *images] if images else result.text


CHAT = Vendor(
    lambda tools: [{"type": "function", "function": _function(tool)} for tool in tools],
    _chat_calls,
    _chat_messages,
    strict=True,
)
RESPONSES = Vendor(
    lambda tools: [{"type": "function", **_function(tool)} for tool in tools],
    _responses_calls,
    lambda answers: [
        {"type": "function_call_output", "call_id": call.id, "output": _output(result)} for call, result in answers
    ],
    strict=True,
)
