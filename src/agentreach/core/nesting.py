"""Keeps track of the Python tools that are running, so that the calls which they make are placed beneath them."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Self

from agentreach.core.call import Call
from agentreach.core.caveats import Caveat, inherited, merged, unquoted
from agentreach.core.errors import Executed
from agentreach.core.outcome import Approval
from agentreach.core.provenance import Provenance

DEPTH = 5
"""How deep agents, or tools that call tools, may be nested."""

_current: ContextVar["Frame | None"] = ContextVar("frame", default=None)


class Frame:
    """A running Python tool. Calls made inside the frame's `with` block are beneath the tool, through any session."""

    __slots__ = ("_token", "call", "ended", "executed", "held", "outer", "under_way")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.outer = enclosing(call)
        self.ended = False
        # The other fields describe the calls made through the session that the tool was given.
        self.under_way: list[Call] = []
        self.held: dict[str, Approval] = {}
        self.executed: Executed = "no"
        """Whether any of those calls changed something."""

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.ended = True
        _current.reset(self._token)


def enclosing(call: Call) -> Frame | None:
    """Returns the running tool that makes `call`, if there is one.

    An asyncio task that a tool leaves running keeps the tool's context, but is no longer part of the tool's call.
    """
    frame = _current.get()
    return call.caller.frame or (None if frame is None or frame.ended else frame)


def pass_up(call: Call, caveats: list[Caveat], source: str) -> bool:
    """Gives caveats to the tool or agent that made `call`, whose own answer may be built on that data.

    Args:
        call: A call or a read that got data.
        caveats: The caveats of that data.
        source: What to call the data in the messages.

    Returns:
        Whether the call was made by a tool or an agent.
    """
    if frame := enclosing(call):
        outer = frame.call
        shown = caveats if outer.caller.agent == call.caller.agent else unquoted(caveats)
        outer.caveats += [each for each in inherited(shown, source) if each not in outer.caveats]
    return frame is not None


def caveats_behind(call: Call) -> list[Caveat]:
    """Collects the caveats of the data that a call may be based on: its own inputs, and those of calls above it."""
    outer = call.parent or (call.caller.frame and call.caller.frame.call)
    return merged(caveats_behind(outer) if outer else (), call.caveats)


def above(call: Call) -> Call | None:
    """Returns the call that `call` is made for or within, if there is one."""
    if call.parent or not (call.caller.frame or _current.get()):
        return call.parent
    return frame.call if (frame := enclosing(call)) else None


def provenance_of(call: Call) -> Provenance:
    """Returns the call's provenance, which is created on first use."""
    if call.provenance is None:
        call.provenance = Provenance()
    return call.provenance


def provenances(call: Call | None) -> Iterator[Provenance]:
    """Yields the provenance of a call and of each call that encloses it."""
    visited: list[Call] = []
    while call and call not in visited:
        visited.append(call)
        if call.provenance:
            yield call.provenance
        call = above(call)
