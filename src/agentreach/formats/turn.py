"""Runs the tool calls in a model's reply, and builds the messages that answer them.

Calls keep their order as a plan's steps do, also inside `call_tool` or `run_plan`. The calls behind a held write wait
for `decide`. After a write that fails, is rejected, is in doubt or is still running as a task, the later writes are not
sent, and the model is told to send them again. It is told the same of waiting calls if you go on without deciding, and
those then never run by themselves. A call that is refused for its name, arguments or grant stops no other.

`respond` takes a response, a message or a list of calls, as the vendor's objects or as dicts. A turn's `calls` and
`outcomes` are in the model's order, and a call's id is its audit row's `decision_id`. Until a held call is decided, its
message tells the model that it did not run. `decide(id, approved, reason="")` runs or rejects that call, goes on with
the calls behind it, and puts their outcomes in `messages`.

Malformed JSON is refused, recorded and explained to the model, and never repaired. Streaming clients close truncated
JSON by themselves, so the last call of a reply that hit its token limit is refused too. Pass the whole response, which
carries the stop reason.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from agentreach.core.account import Auth
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ReachError
from agentreach.core.outcome import Approval, Outcome
from agentreach.formats.order import Sequence, ending_of, not_run
from agentreach.formats.result import Result
from agentreach.formats.tools import Host, ModelTool, ToolCall, decide, resume, run
from agentreach.formats.vendor import Vendor
from agentreach.formats.vendors import VENDORS, vendor_named

_LATEST: WeakKeyDictionary[Host, list[ToolCall]] = WeakKeyDictionary()
"""The calls of each session's latest reply that had any."""


@dataclass
class Turn:
    """One reply's tool calls and their outcomes, in the model's order."""

    _session: Host = field(repr=False)
    _vendor: Vendor = field(repr=False)
    calls: list[ToolCall]
    outcomes: list[Outcome]
    _tools: dict[str, ModelTool] = field(default_factory=dict, repr=False)
    _paused: set[int] = field(default_factory=set, repr=False)
    """The positions of the calls that wait behind a held call."""
    _images: bool = field(default=True, repr=False)
    _results: list[Result] = field(default_factory=list, repr=False)
    """What the model is shown of each outcome."""
    _deciding: asyncio.Lock = field(default_factory=asyncio.Lock, repr=False)

    @property
    def messages(self) -> list[JsonObject]:
        """The messages to add to the conversation after the model's own reply. Empty if it called no tool."""
        answers = list(zip(self.calls, self._results, strict=True))
        return self._vendor.messages(answers) if answers else []

    @property
    def held(self) -> list[Approval]:
        """The approvals that calls are waiting for. Identical calls share one approval."""
        return list({each.approval.id: each.approval for each in self.outcomes if each.approval}.values())

    @property
    def needs_auth(self) -> list[Auth]:
        """The accounts that calls are waiting for, one for each credential."""
        return list({each.auth.credential: each.auth for each in self.outcomes if each.auth}.values())

    async def resume(self) -> None:
        """Goes on with the calls that needed an account and those behind them, and puts their outcomes in `messages`.

        A call whose account is still missing gets a new link.
        """
        async with self._deciding:
            # A model that has replied since may have sent the calls again, so they might run twice.
            if _LATEST.get(self._session) is self.calls:
                self._paused |= {index for index, outcome in enumerate(self.outcomes) if outcome.auth}
                await self._advance()

    async def decide(self, approval_id: str, approved: bool, *, reason: str = "") -> Outcome:
        """Runs or rejects a held call, goes on with the calls behind it, and puts their outcomes in `messages`.

        Args:
            approval_id: The id of one of the approvals in `held`.
            approved: Whether the call may run. A rejected write leaves the later writes unsent.
            reason: Why, for the audit and the model.
        """
        async with self._deciding:
            outcome = await decide(self._session, approval_id, approved, reason)
            self.outcomes = [
                outcome if each.approval and each.approval.id == approval_id else each for each in self.outcomes
            ]
            # A model that has replied since was told to send the paused calls again, so they might run twice.
            if self._paused and _LATEST.get(self._session) is self.calls:
                await self._advance()
            else:
                await self._present()
        return outcome

    async def _present(self) -> None:
        self._results = [await Result.of(outcome, self._images) for outcome in self.outcomes]

    async def _advance(self) -> None:
        """Runs the paused calls, as far as the calls before them allow."""
        sequence = Sequence(self._session)
        await asyncio.gather(*(self._run(sequence, index) for index in range(len(self.calls))))
        await self._present()

    async def _run(self, sequence: Sequence, index: int) -> None:
        call, auth = self.calls[index], self.outcomes[index].auth
        with sequence.join(call) as place:
            if index in self._paused:
                obstacle = await place.wait()
                if obstacle and obstacle.ending == "held" and not self._shares_approval(call, obstacle.call):
                    self.outcomes[index], place.ending = self.outcomes[index] if auth else not_run(obstacle), "held"
                    return
                self._paused.remove(index)
                if obstacle and obstacle.ending == "failed":
                    self.outcomes[index] = await place.refuse(obstacle)
                else:
                    make = partial(resume, self._session, auth) if auth else partial(run, self._session)
                    self.outcomes[index] = await make(call, self._tools.get(call.name), strict=self._vendor.strict)
            place.ending = ending_of(self.outcomes[index])

    def _shares_approval(self, call: ToolCall, earlier: ToolCall) -> bool:
        """Returns whether `call` repeats a held call. Made now, it joins that approval instead of running after it."""
        held = any(
            each is earlier and outcome.approval for each, outcome in zip(self.calls, self.outcomes, strict=True)
        )
        return held and (call.name, call.arguments) == (earlier.name, earlier.arguments)


async def respond(session: Host, format: str, reply: Any, images: bool) -> Turn:
    """Runs the tool calls in a model's reply. Writes keep their order, and neighbouring reads run together.

    Args:
        session: The session that makes the calls.
        format: The vendor's format, such as `openai` or `anthropic`.
        reply: A response, a message or a list of calls, as the vendor's objects or as dicts.
        images: Whether the model takes images.
    """
    vendor = vendor_named(format)
    items = [_plain(item) for item in (reply if isinstance(reply, list | tuple) else [reply]) if item is not None]
    calls = _calls_in(items, vendor)
    if not calls:
        # Or a mistaken format would look like a model that has finished.
        for name, other in VENDORS.items():
            if any(call.id and call.arguments is not None for call in _calls_in(items, other) or ()):
                raise ReachError(f"This reply has tool calls in the format '{name}', not '{format}'.")
        if calls is None:
            raise ReachError(f"This is not a reply in the format '{format}'. Give it as the vendor sent it.")
        return Turn(session, vendor, [], [])
    tools = {tool.name: ModelTool(tool.name, tool.description, tool.input) for tool in await session.tools()}
    _LATEST[session] = calls
    turn = Turn(session, vendor, calls, [Outcome() for _ in calls], tools, set(range(len(calls))), images)
    await turn._advance()
    return turn


def _calls_in(items: list[JsonObject], vendor: Vendor) -> list[ToolCall] | None:
    """Returns the calls in a reply, or None if a part of the reply is not in this vendor's format."""
    try:
        return [replace(call, name=str(call.name)) for item in items for call in vendor.calls(item)]
    except (AttributeError, TypeError, LookupError, RecursionError):
        return None


def _plain(item: Any) -> JsonObject:
    if hasattr(item, "model_dump"):
        return dict(item.model_dump(warnings=False))
    if not isinstance(item, Mapping):
        raise ReachError(f"Give the model's response, its message or its tool calls, not a {type(item).__name__}.")
    # A message that the host put together may hold the vendor's objects.
    return {
        key: [_plain(each) if hasattr(each, "model_dump") else each for each in value] if type(value) is list else value
        for key, value in item.items()
    }
