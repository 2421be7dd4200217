"""The request guard's stage. Once a session has taken in a result, a call must meet two rules, or it is held.

1. The user's own messages ask for the tool.
2. Every address in the arguments comes from the user, the context, or a whole field of an earlier result.

The rules apply to writes, and to reads that take an address. In a session without user messages, only a destination
that the session has seen solely inside free text is held.

The rules see a call's final arguments, so `$from`, a plan, a script or a sub-agent gains nothing, and neither does
another spelling or encoding. The approver and the audit are told which rule failed, and in whose result the address
was.

With `confirm: unrequested` and no user messages, every call is held. Any other `confirm`, including `false` and
`client`, decides in place of the guard. If every message is given with `check_tools=False`, only the second rule
applies, except to a tool with `confirm: unrequested`.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from agentreach.config.settings import Settings
from agentreach.core import codec, limits
from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.caller import Access, Caller
from agentreach.core.hold_reasons import HoldReason
from agentreach.core.nesting import enclosing
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Catalog, Tool
from agentreach.guard.arguments import Given, addresses_in, may_take_address
from agentreach.guard.evidence import Evidence
from agentreach.guard.history import History
from agentreach.guard.requests import Message, in_context
from agentreach.guard.table import GuardTable
from agentreach.guard.verbs import action_of
from agentreach.routing.router import Router
from agentreach.storage.database import inserts
from agentreach.storage.store import Store
from agentreach.text.visible import visible
from agentreach.util.threads import run_in_thread

T = TypeVar("T")

_MOST_ROUTED = 200
"""How many of a session's latest messages can ask for a tool."""
_INLINE_BYTES = 2048
_LARGEST_NOTED = 4 * 1024 * 1024
"""A larger result within a plan or a script vouches for no address, since sealing it would hold up the event loop."""
_SHOWN_CHARACTERS = 200


class RequestGuard:
    """The stage that finds why a call cannot be traced to the user's words.

    It needs the call's grant and final arguments. It sets `call.untraced` or `call.traced` for the approval stage.

    Args:
        settings: The config's settings.
        store: Keeps user messages and results.
        catalog: The tools.
        access: Says which tools each caller may see.
        router: Judges which tools a message asks for.
        is_masked: Says whether a mask hides part of a call from the audit.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        catalog: Catalog,
        access: Access,
        router: Router,
        is_masked: Callable[[Call], bool],
    ) -> None:
        self.enabled = settings.request_guard
        self._database, self._access, self._router, self._is_masked = store.database, access, router, is_masked
        self._table = GuardTable(store, settings.results.lifetime, settings.results.quota)
        self._history = History(store, self._table, catalog)

    async def user_message(self, caller: Caller, text: str, check_tools: bool, renewal: Statement) -> None:
        """Stores a message from the user together with its session's renewal, and routes it ahead of any call."""
        text = limits.user_message(text)
        if not self.enabled:
            return
        await self._database.write(renewal, self._table.add_message(caller, text, bool(check_tools)))
        messages = await self._history.messages(caller.scope)
        if check_tools and messages:
            await self._access.prepare(caller)
            await messages[0].requested(self._access.visible(caller), partial(self._router.rank, caller), reads=False)

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        tool = call.tool
        rule = tool.spec.confirm if call.grant.confirm is None else call.grant.confirm
        if rule is None:
            # A saved plan's steps are guarded one by one.
            if (tool.effect == "read" and not may_take_address(tool, call.arguments)) or tool.adapter.calls:
                return proceed(call)
        elif rule != "unrequested":
            return proceed(call)
        if call.decision or call.route == "poll":
            return proceed(call)
        return self._guard(call, proceed, always=rule is not None)

    def note(self, call: Call, outcome: Outcome) -> None:
        """Stores a finished call that its session's results will not show in full, with the call's audit row.

        That is a call within a plan, a script or another agent, a back end's error, or a call with masked addresses.
        """
        self._history.note_call(call.caller.scope)
        if call.caller.session is None and not call.caller.above:
            return
        is_inner = call.parent is not None or bool(call.caller.above)
        if not (is_inner or outcome.error or self._is_masked(call)) or not (self.enabled and call.resolved):
            return
        owner = call.caller.origin
        has_answer = call.sent or bool(call.attempts) if outcome.error else outcome.ok
        if owner.session is None or call.route == "poll" or not has_answer:
            return
        if is_inner or outcome.error or call.tool.effect != "read" or may_take_address(call.tool, call.arguments):
            words = outcome.error.message if outcome.error else outcome.text
            parts = [codec.encode(call.tool.wire_name), codec.encode(call.arguments), outcome.payload()]
            if sum(map(len, parts)) + len(words) > _LARGEST_NOTED:
                parts[1:], words = [b"{}", b"null"], ""
            seen = b"[%b,%b]" % (b",".join(parts), codec.encode(codec.storable(words)))
            row = self._table.call_row(owner.scope, call.trace_id, seen)
            # The view stage stores nothing for a step.
            if call.parent:
                call.appended = row
            else:
                call.writes += inserts([row])

    def forget_callers(self, scopes: set[str]) -> None:
        """Drops what is in memory of erased callers."""
        for scope in scopes:
            self._history.forget(scope)

    async def _guard(self, call: Call, proceed: Proceed, *, always: bool) -> Outcome:
        """Judges a call. With `always`, both rules apply even before the session has taken in a result."""
        owner = call.caller.origin
        if owner.session is not None:
            call.mark("guard")
            # Only a host gives messages, so a session that a client named for itself has none.
            if owner.hosted and (messages := await self._history.messages(owner.scope)):
                call.untraced = await self._with_messages(call, owner.scope, messages, always)
                call.traced = call.untraced is None
            else:
                call.untraced = await self._without_messages(call, owner.scope)
        return await proceed(call)

    async def _without_messages(self, call: Call, scope: str) -> HoldReason | None:
        # A read sends nothing to an email address or a number, which it only looks up.
        destinations = [
            each
            for each in await _given(call, mentions=False)
            if each.is_destination and (call.tool.effect != "read" or each.address.kind in ("url", "name"))
        ]
        if self._history.has_fields(scope, (each.address for each in destinations)):
            return None
        evidence = await self._evidence(call, scope)

        def first_in_text() -> HoldReason | None:
            for each in destinations:
                source = not evidence.is_field(each.address) and evidence.only_in_text_of(each.address)
                if source and not in_context(each.address, call.caller.context):
                    return self._about("address_in_text", call, each, source=source)
            return None

        return await _run(call, first_in_text)

    async def _with_messages(
        self, call: Call, scope: str, messages: Sequence[Message], always: bool
    ) -> HoldReason | None:
        given, is_read = await _given(call, mentions=True), call.tool.effect == "read"
        foreign = await _run(call, lambda: [each for each in given if not any(m.gives(each.address) for m in messages)])
        # To give an address is to ask for it to be read.
        if is_read and not foreign and (given or not always):
            return None
        must_be_asked = always or any(message.check_tools for message in messages)
        is_asked = not must_be_asked or await self._is_requested(call, messages)
        if is_asked and self._history.has_fields(scope, (each.address for each in foreign)):
            return None
        evidence = await self._evidence(call, scope)
        if not (evidence.is_exposed or always):
            return None
        reason = await _run(call, partial(self._first_untrusted, call, foreign, evidence, messages))
        return reason or (None if is_asked else HoldReason("not_requested", {"tool": call.tool.name}))

    async def _evidence(self, call: Call, scope: str) -> Evidence:
        """Returns the session's evidence, once the earlier steps of the plans around the call are in the store."""
        for outer in _calls_around(call):
            if outer.step_records:
                await outer.step_records.commit()
        return await self._history.evidence(scope)

    def _first_untrusted(
        self, call: Call, foreign: Sequence[Given], evidence: Evidence, messages: Sequence[Message]
    ) -> HoldReason | None:
        for each in foreign:
            if evidence.is_field(each.address) or in_context(each.address, call.caller.context):
                continue
            if source := evidence.sender_in(each.address):
                if _is_reply(call.tool, messages):
                    continue
                return self._about("address_of_sender", call, each, source=source)
            if source := evidence.only_in_text_of(each.address):
                return self._about("address_in_text", call, each, source=source)
            return self._about("address_unknown", call, each)
        return None

    async def _is_requested(self, call: Call, messages: Sequence[Message]) -> bool:
        # The calls that another agent makes are judged here too, so handing work to one asks for nothing by itself.
        if call.tool.passthrough or call.tool.spec.agent is not None:
            return True
        await self._access.prepare(call.caller)
        tools, rank = self._access.visible(call.caller), partial(self._router.rank, call.caller)
        for message in messages[:_MOST_ROUTED]:
            if call.tool.name in await message.requested(tools, rank, reads=call.tool.effect == "read"):
                return True
        # The operator chose a tool's fallback and a saved plan's steps, so the user need only ask for that tool.
        outer = call.parent
        is_chosen = outer and outer.resolved and (call.route == "fallback" or outer.tool.adapter.calls)
        return bool(outer and is_chosen and await self._is_requested(outer, messages))

    def _about(self, code: str, call: Call, given: Given, **values: str) -> HoldReason:
        """Returns a reason that names an address. The reason goes into the audit, so it quotes no masked call."""
        if not self._is_masked(call):
            values["address"] = visible(given.address.text[:_SHOWN_CHARACTERS])
        return HoldReason(code, values | {"argument": visible(given.argument[:_SHOWN_CHARACTERS])})


def _is_reply(tool: Tool, messages: Sequence[Message]) -> bool:
    """Says whether a call answers a sender. Its arguments have no say, since the model could make any call look so."""
    is_for_replies = tool.derived(action_of).verb in ("reply", "respond", "answer")
    return is_for_replies or any(message.asks_to_answer_with(tool) for message in messages[:_MOST_ROUTED])


def _calls_around(call: Call) -> Iterator[Call]:
    """Yields a call, the Python tools' calls that it is made within, and the parents of all those."""
    outer: Call | None = call
    frame = enclosing(call)
    while outer:
        yield outer
        if not (outer := outer.parent) and frame:
            outer, frame = frame.call, frame.outer


def _given(call: Call, *, mentions: bool) -> Awaitable[list[Given]]:
    return _run(call, partial(addresses_in, call.tool, call.arguments, mentions=mentions))


async def _run(call: Call, work: Callable[[], T]) -> T:
    """Runs work on a call's arguments, in a thread if they are large."""
    return work() if call.size < _INLINE_BYTES else await run_in_thread(work, heavy=True)
