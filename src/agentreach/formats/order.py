"""Keeps the writes in one model reply in their order, while neighbouring reads run together."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from agentreach.core.account import Auth
from agentreach.core.builtin_names import CALL, CALL_WRITE, READS, RUN_PLAN
from agentreach.core.codec import Json
from agentreach.core.errors import REJECTED, CallError, ReachError
from agentreach.core.outcome import Outcome
from agentreach.formats.tools import Host, ModelTool, ToolCall, decide, give_up, parsed, resume, run

Ending = Literal["done", "held", "failed"]
"""How a call left things for the calls after it. A write that is in doubt or still running counts as failed."""
_Kind = Literal["read", "write", "invalid"]

_GATE_REFUSALS = ("invalid_params", "forbidden", "tool_not_found")
_WRAPPERS = (CALL, CALL_WRITE)


def ending_of(outcome: Outcome) -> Ending:
    """Returns what an outcome means for the later calls of the same reply.

    A call that is refused for its name, its arguments or its grant was never a write, so the model's other calls stand.
    """
    if outcome.approval or outcome.auth:
        return "held"
    if (error := outcome.error) and error.code in _GATE_REFUSALS and outcome.executed == "no":
        was_rejected = error.code == "forbidden" and (REJECTED in error.message or outcome.steps)
        return "failed" if was_rejected else "done"
    return "done" if outcome.ok else "failed"


@dataclass(eq=False)
class Place:
    """One call's position in a reply."""

    call: ToolCall
    _session: Host
    _earlier: list["Place"]
    ending: Ending = "failed"
    """`run` and `approve` set this. A caller that uses neither sets it before it leaves `Sequence.join`."""
    _ended: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait(self) -> "Place | None":
        """Waits for the calls that this call must follow, and returns the nearest that keeps it from running."""
        if not self._earlier or (kind := await asyncio.shield(self._kind)) == "invalid":
            return None
        obstacle = None
        for earlier in self._earlier:
            kinds = {kind, await asyncio.shield(earlier._kind)}
            if kinds in ({"write"}, {"read", "write"}):
                await earlier._ended.wait()
                if earlier.ending == "held" or (earlier.ending == "failed" and kinds == {"write"}):
                    obstacle = earlier
        return obstacle

    async def run(self, tool: ModelTool | None) -> Outcome:
        """Makes the call in its turn, for a framework that can pause only the calls that need approval.

        A write behind a held call is held too, so that it runs after that call when the framework resumes.
        """
        obstacle = await self.wait()
        if obstacle is None:
            outcome = await run(self._session, self.call, tool)
        elif obstacle.ending == "held" and await self._kind == "write":
            outcome = await run(self._session, self.call, tool, hold=True)
        else:
            outcome = await self.refuse(obstacle)
        self.ending = ending_of(outcome)
        return outcome

    async def approve(self, approval_id: str) -> Outcome:
        """Approves the held call in its turn, or rejects it if an earlier call keeps it from running."""
        obstacle = await self.wait()
        outcome = await decide(self._session, approval_id, not obstacle, not_run(obstacle).text if obstacle else "")
        self.ending = ending_of(outcome)
        return outcome

    async def resume(self, auth: Auth, tool: ModelTool | None) -> Outcome:
        """Goes on in its turn with a call that needed an account, unless an earlier call keeps it from running."""
        if obstacle := await self.wait():
            outcome = await (give_up(self._session, auth) if auth.task else self.refuse(obstacle))
        else:
            outcome = await resume(self._session, auth, self.call, tool)
        self.ending = ending_of(outcome)
        return outcome

    async def refuse(self, obstacle: "Place") -> Outcome:
        """Answers the call without running it, and puts the attempt on record."""
        # Reach refuses these stand-in arguments, which gives the call its audit row.
        recorded = await self._session.use(self.call.name, "(not run)", decision_id=self.call.id)
        outcome = not_run(obstacle)
        outcome.tool, outcome.trace_id = recorded.tool, recorded.trace_id
        return outcome

    @cached_property
    def _kind(self) -> "asyncio.Task[_Kind]":
        """Whether the call reads or writes. This is looked up only when needed, since it may take a request."""
        return asyncio.create_task(_kind_of(self._session, self.call))


class Sequence:
    """The calls of one reply, which must join in the order that the model wrote them."""

    def __init__(self, session: Host) -> None:
        self._session = session
        self._places: list[Place] = []

    @property
    def idle(self) -> bool:
        """Whether every call that joined has ended."""
        return all(place._ended.is_set() for place in self._places)

    def has(self, call_id: str) -> bool:
        """Returns whether a call with this id has joined."""
        return any(place.call.id == call_id for place in self._places)

    @contextmanager
    def join(self, call: ToolCall) -> Iterator[Place]:
        """Gives the call the next place. The calls that must follow it wait until the block is left."""
        place = Place(call, self._session, list(self._places))
        self._places.append(place)
        try:
            yield place
        finally:
            place._ended.set()


def not_run(obstacle: Place) -> Outcome:
    """Returns the answer to a call that an earlier call of its reply keeps from running."""
    why = "is waiting for approval or an account" if obstacle.ending == "held" else "has not succeeded"
    message = (
        f"Not run: calls keep their order, and an earlier one ({obstacle.call.name[:100]}) {why}. "
        "Once that is settled, send this call again if it is still needed."
    )
    return Outcome.refusal(CallError("conflict", message))


async def _kind_of(session: Host, call: ToolCall) -> _Kind:
    """Classifies a call. A call that cannot be read is invalid: Reach refuses it at once, so it blocks no other."""
    try:
        arguments = None if call.cut_off else parsed(call.arguments)
    except (ValueError, ArithmeticError, RecursionError):
        return "invalid"
    if not isinstance(arguments, Mapping):
        return "invalid"
    if call.name in READS or (call.name == RUN_PLAN and arguments.get("preview") is True):
        return "read"
    names: list[Json] = [call.name]
    if call.name in _WRAPPERS:
        names = [arguments.get("tool") or arguments.get("name")]
    elif call.name == RUN_PLAN and isinstance(steps := arguments.get("steps"), list):
        names = [step.get("tool") if isinstance(step, Mapping) else None for step in steps]
    # Whatever is not known to be a read counts as a write, which costs only time.
    for name in names:
        if not isinstance(name, str):
            return "write"
        try:
            if not await session.is_read(name):
                return "write"
        except ReachError:
            return "write"
    return "read"
