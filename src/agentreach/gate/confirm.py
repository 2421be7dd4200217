"""The approval stage: which calls need a person's word, and holding them until it comes."""

import re
import secrets
from collections.abc import Awaitable, Sequence

from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.clock import DAY, MINUTE, as_datetime
from agentreach.core.outcome import Outcome
from agentreach.gate.conditions import may_hold
from agentreach.storage.approvals import ApprovalTable, HeldCall, Hold

HOST_LIFETIME = 15 * MINUTE
APPROVER_LIFETIME = DAY


class Confirm:
    def __init__(self, table: ApprovalTable, sensitive_words: Sequence[str]) -> None:
        self._table = table
        # Chinese has no spaces between words, so only a Latin letter beside a word makes it part of another.
        words = "|".join(map(re.escape, filter(None, sensitive_words))) or "(?!)"
        self._sensitive = re.compile(rf"(?<![a-z])(?:{words})(?:s|d|ed|ing)?(?![a-z])", re.IGNORECASE)

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        reason = None if call.decision else self._reason(call)
        return self._hold(call, reason) if reason else proceed(call)

    def _reason(self, call: Call) -> str | None:
        if call.hold_reason:
            return call.hold_reason
        tool = call.tool
        rule = tool.spec.confirm if call.grant.confirm is None else call.grant.confirm
        # A tool that only calls others, as a saved plan does, has those calls held instead.
        if rule is None and tool.effect == "destructive" and not tool.adapter.calls:
            return "the tool is destructive"
        if rule is True or (rule is None and tool.spec.approver):
            return "the operator requires it for this tool"
        if isinstance(rule, dict) and may_hold(rule, call.arguments, call.caller.context):
            return f"the operator requires it for this {' and '.join(rule) or 'tool'}"
        if tool.effect == "read":
            return None
        if call.route == "ask":
            return "the call was made from a sentence, and is not a read"
        if call.intent and (word := self._sensitive.search(call.intent)):
            return f"the request says '{word[0]}'"
        return None

    async def _hold(self, call: Call, reason: str) -> Outcome:
        caller, tool = call.caller, call.tool
        held = HeldCall(
            trace_id=call.trace_id,
            agent=caller.agent,
            session=caller.session,
            hosted=caller.hosted,
            context=dict(caller.context),
            tool=tool.name,
            version=tool.version,
            arguments=call.arguments,
            reason=reason,
            approver=tool.spec.approver,
            intent=call.intent,
            budget=call.budget,
            decision_id=call.decision_id,
            idempotency_key=call.idempotency_key,
            save_as=call.save_as,
            door=call.door,
        )
        # A plan's step resumes its own plan, so it shares its approval with no other call.
        step = call.trace_id if call.route == "plan" or (call.parent and call.parent.route == "plan") else None
        identity = codec.digest([call.fingerprint(), tool.version, call.idempotency_key, step])
        lifetime = APPROVER_LIFETIME if tool.spec.approver else HOST_LIFETIME
        hold = await self._table.hold(f"ap_{secrets.token_hex(12)}", identity, held, lifetime)
        call.facts["approval"] = {
            "id": hold.id,
            "reason": reason,
            "approver": held.approver,
            "expires_at": as_datetime(hold.deadline),
        }
        return waiting(hold)


def waiting(hold: Hold) -> Outcome:
    who = f"an operator with the role '{hold.call.approver}'" if hold.call.approver else "a person"
    return Outcome(
        status="needs_approval",
        approval=hold.approval(),
        text=(
            f"Not run: {hold.call.tool} needs approval from {who}, because {hold.call.reason}. You cannot approve it. "
            f"Tell the user, who can in the host application or with `reach approvals approve {hold.id}`."
        ),
    )
