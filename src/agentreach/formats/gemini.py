"""The format of Gemini's generateContent.

Replies are read in both the client's snake_case and the REST API's camelCase. Both accept what is written here.
"""

from agentreach.core.codec import JsonObject
from agentreach.formats.tools import ModelTool, ToolCall
from agentreach.formats.vendor import Answers, Vendor


def _define(tools: list[ModelTool]) -> list[JsonObject]:
    declarations = [
        {"name": tool.name, "description": tool.description, "parameters_json_schema": tool.portable.schema}
        for tool in tools
    ]
    return [{"function_declarations": declarations}]


def _calls(reply: JsonObject) -> list[ToolCall]:
    if candidates := reply.get("candidates"):
        return _calls(candidates[0])
    if inner := reply.get("content") or reply.get("function_call") or reply.get("functionCall"):
        return _calls(inner) if isinstance(inner, dict) else []
    if "name" in reply:
        unfinished = bool(reply.get("will_continue") or reply.get("willContinue"))
        return [ToolCall(reply.get("id"), reply["name"] or "", reply.get("args"), unfinished)]
    return [call for part in reply.get("parts") or () for call in _calls(part)]


def _messages(answers: Answers) -> list[JsonObject]:
    parts, pictures = [], []
    for call, result in answers:
        response = {"name": call.name, "response": {"error" if result.failed else "output": result.text}}
        parts.append({"function_response": response | ({"id": call.id} if call.id else {})})
        # Only the newest models take an image inside a function response.
        if images := [{"inline_data": {"mime_type": image.type, "data": image.base64}} for image in result.images]:
            pictures.append({"role": "user", "parts": [{"text": call.caption}, *images]})
    return [{"role": "user", "parts": parts}, *pictures]


GEMINI = Vendor(_define, _calls, _messages, most_tools=512)
