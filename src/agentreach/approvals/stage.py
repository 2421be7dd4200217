"""The approval stage: which calls need a person's approval, and holding those calls until a decision.

The default `sensitive_words` are delete, wipe, 删除 and 清空. Their other English forms also count, as in
"deleting" and "wiped". The intent does not count where `confirm` is set.

With `confirm: client`, a call that an MCP client makes by the tool's listed name runs, because the client's own prompt
has covered it. This trusts whoever holds the key, and an `approver` overrules it. With `confirm: unrequested`, the
request guard alone decides, even for a destructive tool.

While a call is held, an identical call gets the same hold. `approvals.lifetime` sets how long a hold lasts.
"""

import re
import secrets
from collections.abc import Awaitable, Iterator, Sequence

from msgspec.structs import replace

from agentreach.access.conditions import may_apply
from agentreach.access.spending import Spending
from agentreach.approvals.outcomes import waiting
from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.caveats import merged
from agentreach.core.clock import DAY, MINUTE, as_datetime
from agentreach.core.hold_reasons import HoldReason, reason_from
from agentreach.core.nesting import caveats_behind
from agentreach.core.outcome import Outcome
from agentreach.storage.approvals import ApprovalTable, HeldCall, StoredApproval
from agentreach.text.reading import narrow

HOST_LIFETIME = 15 * MINUTE
APPROVER_LIFETIME = DAY


class ApprovalStage:
    """The stage that stores a call that needs approval, and answers `needs_approval` instead of running the call.

    It needs the call's grant, its final arguments and any `hold_reason` or `untraced` from earlier stages. It records
    the approval for the audit. A call that already has a decision passes through.

    Args:
        table: The table of held calls.
        sensitive_words: Words that make a write need approval when the call's intent contains one of them, unless
            its tool or grant sets `confirm`.
        spending: The grants' limits, which must have room for a call before it is held.
        lifetime: The seconds until a hold expires, or None for the defaults.
    """

    def __init__(
        self, table: ApprovalTable, sensitive_words: Sequence[str], spending: Spending, lifetime: float | None
    ) -> None:
        self._lifetime = lifetime
        self._spending = spending
        self._table = table
        # Chinese has no spaces between words, so only a Latin letter beside a word makes it part of another.
        words = "|".join(map(_inflected, filter(None, sensitive_words))) or "(?!)"
        self._sensitive = re.compile(rf"(?<![a-z])(?:{words})(?![a-z])", re.IGNORECASE)

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        # The approver of a read was told how many pages it would fetch.
        if call.decision or (call.route == "page" and call.parent and call.parent.decision):
            return proceed(call)
        if call.tool.spec.fallback or call.route == "fallback":
            return self._among_fallbacks(call, proceed)
        if reason := self._reason(call):
            return self._hold(call, reason, call.tool.spec.approver)
        return proceed(call) if call.tool.effect == "read" else self._unless_held(call, proceed)

    async def _unless_held(self, call: Call, proceed: Proceed) -> Outcome:
        """Runs a write, unless an identical write is pending.

        The first write may have been held only for how it was asked, as for its intent. Running the second would make
        the write happen twice once the first is approved.
        """
        call.mark("approval")
        hold = await self._table.pending_as(_identity(call, call, call.tool.version))
        if hold is None or (hold.call.lapses and await self._table.withdraw(hold.id, "repeat", "it was made again")):
            return await proceed(call)
        return await self._join(call, hold)

    async def _among_fallbacks(self, call: Call, proceed: Proceed) -> Outcome:
        # Should the first tool recover while its fallback is held, both would write.
        if hold := await self._held_fallback(call):
            return await self._join(call, hold)
        # An offline tool falls back before it gets here, so its fallback answers for the approval that it needed.
        unapproved = [(each, reason) for each in _chain(call) if not each.decision and (reason := self._reason(each))]
        if not unapproved:
            return await (proceed(call) if call.tool.effect == "read" else self._unless_held(call, proceed))
        first, reason = unapproved[0]
        if first is not call:
            reason = HoldReason(reason.code, reason.values | {"stands_in_for": first.tool.name})
        approver = next(filter(None, (each.tool.spec.approver for each, _ in unapproved)), call.tool.spec.approver)
        return await self._hold(call, reason, approver)

    async def _held_fallback(self, call: Call) -> StoredApproval | None:
        *_, origin = _chain(call)
        return None if origin.tool.effect == "read" else await self._table.pending_as(_identity(call, origin, None))

    def _reason(self, call: Call) -> HoldReason | None:
        """Returns why the call needs approval, or None if the call needs none."""
        if call.hold_reason:
            return reason_from(call.hold_reason)
        if call.untraced:
            return call.untraced
        tool = call.tool
        rule = tool.spec.confirm if call.grant.confirm is None else call.grant.confirm
        if rule == "unrequested" and not call.traced:
            return HoldReason("no_user_messages")
        # A tool that only calls others, as a saved plan does, has those calls held instead.
        if rule is None and tool.effect == "destructive" and not tool.adapter.calls:
            return HoldReason("destructive")
        if rule is True or (rule in (None, "client") and tool.spec.approver):
            return HoldReason("confirm")
        if rule == "client" and tool.effect != "read" and call.client_name != tool.wire_name:
            return HoldReason("other_name")
        if isinstance(rule, dict) and may_apply(rule, call):
            return HoldReason("confirm_arguments", {"arguments": " and ".join(rule)}) if rule else HoldReason("confirm")
        if call.options.hold:
            return HoldReason("asked_for")
        if tool.effect == "read":
            return None
        if call.route == "ask":
            return HoldReason("from_sentence")
        if rule is None and call.options.intent and (word := self._sensitive.search(narrow(call.options.intent))):
            return HoldReason("sensitive_word", {"word": word[0]})
        return None

    async def _hold(self, call: Call, reason: HoldReason, approver: str | None) -> Outcome:
        call.mark("approval")
        tool = call.tool
        *_, origin = _chain(call)
        if call.options.pages not in (None, 1):
            reason = HoldReason(reason.code, reason.values | {"pages": str(call.options.pages)})
        replaces_write = origin is not call and origin.tool.effect != "read"
        held = HeldCall.freeze(
            call,
            trace_id=call.trace_id,
            tool=tool.name,
            version=tool.version,
            arguments=call.arguments,
            reason=str(reason),
            cause=reason,
            approver=approver,
            idempotency_key=(origin if replaces_write else call).options.idempotency_key,
            save_as=origin.options.save_as,
            fallback_of=None if origin is call else origin.tool.name,
            stands_for=origin.fingerprint() if replaces_write else None,
            charges=await self._spending.check(call),
            lapses=call.hold_reason is not None or call.untraced is not None or reason.code == "no_user_messages",
        )
        if call.held_together is not None:
            call.held_together.append(held)
            return Outcome(status="needs_approval")
        identity = _identity(call, origin, None) if replaces_write else _identity(call, call, tool.version)
        return await self._store(call, identity, held)

    async def hold_for(self, first: HeldCall, call: Call) -> Outcome:
        """Holds a call that stands for several calls, which one decision then approves or rejects together.

        Args:
            first: The first of those calls, whose approver decides.
            call: The call whose arguments show them all.
        """
        held = HeldCall.freeze(
            call,
            trace_id=call.trace_id,
            tool=call.name,
            version=0,
            arguments=call.arguments,
            reason=f"it calls {first.tool}, and {first.reason}",
            approver=first.approver,
        )
        return await self._store(call, codec.digest(call.trace_id), held)

    async def _store(self, call: Call, identity: str, held: HeldCall) -> Outcome:
        lifetime = self._lifetime or (APPROVER_LIFETIME if held.approver else HOST_LIFETIME)
        return await self._join(call, await self._table.hold(f"ap_{secrets.token_hex(12)}", identity, held, lifetime))

    async def _join(self, call: Call, hold: StoredApproval) -> Outcome:
        """Answers a call with its hold. Identical calls share one hold, which gets the caveats of them all."""
        if (caveats := merged(hold.call.caveats, caveats_behind(call))) != hold.call.caveats:
            hold.call = replace(hold.call, caveats=caveats)
            await self._table.amend(hold)
        return _held(call, hold)


def _held(call: Call, hold: StoredApproval) -> Outcome:
    call.record.facts["approval"] = {
        "id": hold.id,
        "reason": hold.call.reason,
        # The values are left out, since only `reason` is masked.
        "cause": hold.call.cause and hold.call.cause.code,
        "approver": hold.call.approver,
        "expires_at": as_datetime(hold.deadline),
    }
    if hold.call.trace_id != call.trace_id:
        # Identical calls share a hold, and its decision is recorded beneath the first of them.
        call.record.facts["approval"]["first_call"] = hold.call.trace_id
    return waiting(hold)


def _chain(call: Call) -> Iterator[Call]:
    """Yields the call, and then each call that it is the fallback of."""
    yield call
    if call.route == "fallback" and call.parent:
        yield from _chain(call.parent)


def _identity(call: Call, asked: Call, version: int | None) -> str:
    """Returns a hash for the calls that share an approval. A write's fallback is identified by the first call."""
    # A call within a plan's step resumes that plan, so it shares its approval with no call outside the step.
    step = call.position.steps[-1:]
    return codec.digest([asked.fingerprint(), version, asked.options.idempotency_key, step])


def _inflected(word: str) -> str:
    """Returns a pattern for the word and its English forms, such as deleting, deletion and dropped."""
    stem, last = re.escape(word[:-1]), re.escape(word[-1])
    return f"{stem}(?:e[sd]?|ing|ions?)" if last in "eE" else f"{stem}{last}(?:e?s|{last}?(?:ed|ing))?"
