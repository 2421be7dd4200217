"""A tool's question to the user, which is a form in the shape of MCP's elicitation params."""

from typing import Literal

from msgspec import Struct

from agentreach.core.call import Call
from agentreach.core.codec import JsonObject


async def ask(call: Call, form: JsonObject) -> JsonObject | None:
    """Puts a form to the user, and stops the call's timer meanwhile. Returns None if the caller has no way to ask."""
    if call.ask_user is None:
        return None
    call.deadline.questions += 1
    call.deadline.pause()
    try:
        return await call.ask_user(form)
    finally:
        call.deadline.questions -= 1
        call.deadline.restart()


class Answer(Struct, omit_defaults=True):
    """The user's answer to a form. It has `content` only if the user accepted."""

    action: Literal["accept", "decline", "cancel"]
    content: JsonObject | None = None
