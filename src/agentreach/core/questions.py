"""A tool's question to the user, which is a form in the shape of MCP's elicitation params."""

from typing import Literal

from msgspec import Struct

from agentreach.core.codec import JsonObject


class Answer(Struct, omit_defaults=True):
    action: Literal["accept", "decline", "cancel"]
    content: JsonObject | None = None
