"""The built-in tool through which a model runs a script."""

from collections.abc import Awaitable

from agentreach.base_session import BaseSession
from agentreach.builtin_tools.base import TEXT, Builtin, takes
from agentreach.core.builtin_names import RUN_CODE
from agentreach.core.call import Call
from agentreach.core.outcome import Outcome


def _run(session: BaseSession, call: Call) -> Awaitable[Outcome]:
    return session.submit(call, session.engine.scripts.run)


RUN_CODE_TOOL = Builtin(
    RUN_CODE,
    "Python for loops and joins over tools. `await call(name, {args})` returns the whole data or raises ToolError "
    "(.code, .message); "
    "read_result works too. asyncio.gather runs reads together, and asks one approval for its writes. "
    "The last expression is the result. No files, network or packages.",
    takes("code", code=TEXT),
    effect="destructive",
    run=_run,
)
