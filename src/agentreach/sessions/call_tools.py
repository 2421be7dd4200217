"""The built-in tools through which a model calls the tools that it was not shown, and follows those calls."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from agentreach.core.call import Call
from agentreach.core.outcome import Outcome
from agentreach.sessions.builtin import COUNT, TEXT, Builtin, heed, takes

if TYPE_CHECKING:
    from agentreach.sessions.session import Session

_TASK_WAIT = 2
"""Seconds. A short wait here saves the model a turn."""


async def _call(session: "Session", call: Call, *, reads_only: bool) -> Outcome:
    given = call.arguments
    heed(call, given.get("intent"), given.get("budget"))
    call.save_as = given.get("save_as", call.save_as)
    reads_only |= call.reads_only
    return await session.submit(
        replace(call, name=given["tool"], arguments=given.get("arguments", {}), reads_only=reads_only)
    )


async def _get_task(session: "Session", call: Call) -> Outcome:
    id = call.arguments["id"]
    return await (session.cancel(id) if call.arguments.get("cancel") else session.task(id, wait=_TASK_WAIT))


_INPUT = takes("tool", tool=TEXT, arguments={"type": "object"}, intent=TEXT, budget=COUNT, save_as=TEXT)

CALL_TOOL = Builtin(
    "call_tool",
    "Call a tool by name. intent: what you want from a large result. budget: its tokens.",
    _INPUT,
    read_only=False,
    run=partial(_call, reads_only=False),
)
CALL_READ_TOOL = Builtin(
    "call_read_tool", "call_tool for reads only.", _INPUT, read_only=True, run=partial(_call, reads_only=True)
)
GET_TASK = Builtin(
    "get_task",
    "Outcome of a pending or held call.",
    takes("id", id=TEXT, cancel={"type": "boolean"}),
    read_only=False,
    run=_get_task,
)
