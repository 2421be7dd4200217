"""The built-in tools through which a model calls unlisted tools, runs plans and follows tasks."""

from collections.abc import Awaitable
from functools import partial

from agentreach.base_session import BaseSession, apply_model_options
from agentreach.builtin_tools.base import COUNT, TEXT, Builtin, takes
from agentreach.core.builtin_names import CALL, CALL_READ, CALL_WRITE, RUN_PLAN, TASK
from agentreach.core.call import Call
from agentreach.core.options import PAGES_ARGUMENT
from agentreach.core.outcome import Outcome
from agentreach.core.spec import Effect

_TASK_WAIT = 2
"""Seconds. A short wait here saves the model a turn."""


def target_of(name: str, arguments: object) -> str:
    """Returns the tool that a model's call is meant for, looking inside the three tools that call others."""
    wrapped = name in (CALL, CALL_READ, CALL_WRITE) and isinstance(arguments, dict) and arguments.get("tool")
    return wrapped if isinstance(wrapped, str) else name


def _call(session: BaseSession, call: Call, *, most: Effect) -> Awaitable[Outcome]:
    given = call.arguments
    apply_model_options(call, given.get("intent"), given.get("budget"))
    call.name, call.arguments = given["tool"], given.get("arguments", {})
    if "pages" in given:
        call.arguments = {**call.arguments, PAGES_ARGUMENT: given["pages"]}
    if "save_as" in given:
        call.options = call.options.replace(save_as=given["save_as"])
    call.reads_only |= most == "read"
    call.harmless_only |= most == "write"
    return session.submit(call)


async def _get_task(session: BaseSession, call: Call) -> Outcome:
    id = call.arguments["id"]
    return await (session.cancel(id) if call.arguments.get("cancel") else session.task(id, wait=_TASK_WAIT))


_INPUT = takes("tool", tool=TEXT, arguments={"type": "object"}, intent=TEXT, budget=COUNT, save_as=TEXT)
# A page's caveat tells the model of `_pages`, so the schema spends no tokens on it.
_ACCEPTED = _INPUT | {"properties": _INPUT["properties"] | {"pages": {}}}

CALL_TOOL = Builtin(
    CALL,
    "Call a tool by name. intent: what you want from a large result. budget: its tokens.",
    _INPUT,
    effect="destructive",
    run=partial(_call, most="destructive"),
    accepts=_ACCEPTED,
)
# These two take every argument of `call_tool`, and show only the usual ones to save tokens.
_READ_INPUT = takes("tool", tool=TEXT, arguments={"type": "object"}, intent=TEXT)
_WRITE_INPUT = takes("tool", tool=TEXT, arguments={"type": "object"})
CALL_READ_TOOL = Builtin(
    CALL_READ, "call_tool for reads only.", _READ_INPUT, "read", partial(_call, most="read"), _ACCEPTED
)
CALL_WRITE_TOOL = Builtin(
    CALL_WRITE, "call_tool, if not destructive.", _WRITE_INPUT, "write", partial(_call, most="write"), _ACCEPTED
)
GET_TASK = Builtin(
    TASK,
    "Outcome of a pending or held call.",
    takes("id", id=TEXT, cancel={"type": "boolean"}),
    effect="write",
    run=_get_task,
)


async def _run(session: BaseSession, call: Call) -> Outcome:
    return await session.submit(call, session.engine.plans.run)


_FLAG = {"type": "boolean"}
_STEP = takes("tool", id=TEXT, tool=TEXT, arguments={"type": "object"}, after={"type": "array", "items": TEXT})

RUN_PLAN_TOOL = Builtin(
    RUN_PLAN,
    'Several calls. An argument may be {"$from":"<id>.path"}. '
    "Writes run in order and stop at a failed one, unless parallel.",
    takes("steps", steps={"type": "array", "items": _STEP}, preview=_FLAG, parallel=_FLAG),
    effect="destructive",
    run=_run,
    # The plan's own parser checks each step. It reads null as absent, and its errors show an example.
    accepts=takes("steps", steps={"type": "array"}, preview=_FLAG, parallel=_FLAG),
)
