"""The format of Anthropic's Messages API. Strict mode is not used, since its limits count the host's tools too."""

from agentreach.core.codec import JsonObject
from agentreach.formats.result import Result
from agentreach.formats.tools import ModelTool, ToolCall, last_cut_off
from agentreach.formats.vendor import Answers, Vendor

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "refusal")


def _define(tools: list[ModelTool]) -> list[JsonObject]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": tool.portable.schema} for tool in tools
    ]


def _calls(reply: JsonObject) -> list[ToolCall]:
    if reply.get("type") == "tool_use":
        return [ToolCall(reply.get("id"), reply.get("name") or "", reply.get("input"))]
    blocks = reply.get("content")
    if not (blocks and isinstance(blocks, list)):
        return []
    calls = [call for block in blocks for call in _calls(block)]
    return last_cut_off(calls, reply.get("stop_reason") in _CUT_OFF and blocks[-1].get("type") == "tool_use")


def _content(result: Result) -> str | list[JsonObject]:
    sources = [{"type": "base64", "media_type": image.type, "data": image.base64} for image in result.images]
    images = [{"type": "image", "source": source} for source in sources]
    return [{"type": "text", "text": result.text}, *images] if images else result.text


def _messages(answers: Answers) -> list[JsonObject]:
    blocks = [
        {"type": "tool_result", "tool_use_id": call.id, "content": _content(result), "is_error": result.failed}
        for call, result in answers
    ]
    return [{"role": "user", "content": blocks}]


ANTHROPIC = Vendor(_define, _calls, _messages, most_tools=512)
