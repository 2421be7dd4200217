"""The built-in tools, and the one entry for a model's tool calls. None of them sets context or approves."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING

from agentreach.core.call import Call
from agentreach.core.outcome import Outcome
from agentreach.sessions.builtin import Builtin

if TYPE_CHECKING:
    from agentreach.sessions.session import Session

BUILTINS: dict[str, Builtin] = {}


def use(session: "Session", call: Call) -> Awaitable[Outcome]:
    builtin = BUILTINS.get(call.name)
    return builtin.run(session, call) if builtin else session.submit(call)
