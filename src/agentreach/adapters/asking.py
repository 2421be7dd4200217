"""Putting a tool's question to the user, whose time the call's deadline does not count."""

from typing import Any

from agentreach.core.call import Call, Deadline
from agentreach.core.codec import JsonObject


async def ask(call: Call, form: JsonObject) -> JsonObject | None:
    """None where the caller has no way to ask."""
    if call.ask_user is None:
        return None
    deadline = call.deadline = call.deadline if isinstance(call.deadline, _Held) else _Held(call.deadline)
    deadline.questions += 1
    deadline.pause()
    try:
        return await call.ask_user(form)
    finally:
        deadline.questions -= 1
        deadline.restart()


class _Held:
    """A deadline that nothing restarts while a question is open: neither progress, nor the answer to another."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self.questions = 0

    def restart(self) -> None:
        if not self.questions:
            self._deadline.restart()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._deadline, name)
