"""What became of a call after its record was written, and what an operator has decided.

A record never changes. A held call is later approved, rejected or left to expire, and a write with an unknown outcome
is settled. Those events are recorded beneath the call's trace id, and this module reads them back.

`GET /v1/admin/calls` adds a `fate` to each record: `pending`, `approved`, `rejected`, `withdrawn` or `expired` for a
held call, `resumed` for a plan, and `took_effect` or `no_effect` for a settled write. A day after its deadline, a call
that no person decided is `lapsed`, which means expired or withdrawn.

"What the model saw" is the record's `shown`. The field is absent when the text was the result itself, and null when the
text holds values that are masked from the audit.
"""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from agentreach.core.call import Decision
from agentreach.core.clock import as_datetime
from agentreach.core.codec import Json, JsonObject
from agentreach.storage.approvals import ApprovalTable, StoredApproval
from agentreach.storage.audit import AuditTable
from agentreach.storage.audit_readers import last_seq
from agentreach.storage.store import Store

SETTLEMENT = "write.settle"
"""The audit's name for a verdict on an unknown write, and the `via` of a hold that such a verdict withdrew."""

State = Literal[
    "pending", "approved", "rejected", "withdrawn", "expired", "lapsed", "resumed", "took_effect", "no_effect"
]

_DECIDED = ".approval"
_MOST_BENEATH = 200
# The audit has no index by operator, so each page of a history searches a bounded number of rows.
_SEARCHED_ROWS = 200_000
_PAGE = 100


class Fate(Struct, omit_defaults=True):
    """What became of a held call, or of a write with an unknown outcome."""

    state: State
    """`lapsed` is a call that expired or was withdrawn too long ago to tell which. `resumed` is a plan that went on."""
    by: str | None = None
    at: datetime | None = None
    reason: str = ""
    trace_id: str | None = None
    """The record of what happened next."""
    status: str | None = None
    """The status of the approved call or resumed plan, once it has one."""
    code: str | None = None


class PastDecision(Struct):
    """A call that an operator decided on or settled. Its result is left out, since that is for auditors."""

    tool: str
    agent: str | None
    arguments: Json
    fate: Fate


class DecisionPage(Struct):
    """One page of an operator's decisions, newest first. `next` is the cursor of the following page."""

    decisions: list[PastDecision]
    next: str | None


class Fates:
    """Reads the fates of calls from the approvals table and the audit."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._audit = AuditTable(store)
        self._holds = ApprovalTable(store)

    async def of_record(self, record: JsonObject) -> Fate | None:
        """Returns the fate of an audit record's call, or None if the record is the last word on it."""
        trace_id, approval = record["trace_id"], record.get("approval") or {}
        if record["code"] == "outcome_unknown":
            verdicts = await self._beneath(trace_id, "status = 'change'")
            return next((_recorded(each) for each in verdicts if each.get("target") == trace_id), None)
        if record["status"] != "needs_approval":
            return None
        if "id" not in approval:
            return await self._of_plan(trace_id)
        if hold := await self._holds.get(approval["id"]):
            return await self.of_hold(hold)
        decided = await self.record(f"{approval.get('first_call', trace_id)}{_DECIDED}")
        return _recorded(decided) if decided else Fate("lapsed")

    async def of_hold(self, hold: StoredApproval) -> Fate:
        """Returns the fate of a held call. For a step of a plan, that is the step's own fate and not the plan's."""
        if hold.decision is None:
            return Fate("pending" if hold.state == "pending" else "expired")
        # The record is preferred, because the audit's masks have been applied to its reason.
        record = await self.record(hold.call.trace_id + _DECIDED)
        return (_recorded(record) if record else None) or _decided(hold.decision, record)

    async def record(self, trace_id: str) -> JsonObject | None:
        """Returns the audit record with exactly this trace id, or None."""
        return next(iter(await self._audit.where("trace_id = ?", trace_id)), None)

    async def decided_by(self, operator: str, tenant: str | None, cursor: int | None) -> DecisionPage:
        """Returns one page of the calls that an operator has approved, rejected or settled.

        Args:
            operator: The operator's name.
            tenant: The only tenant to look at, if any.
            cursor: The `next` of the page before, or None for the first page.
        """
        end = await last_seq(self._database) + 1 if cursor is None else cursor
        start, decisions = max(end - _SEARCHED_ROWS, 0), list[PastDecision]()
        kinds = "(status = 'change' OR trace_id LIKE ?)"
        rows = await self._database.read(
            f"SELECT seq FROM audit WHERE seq >= ? AND seq < ? AND {kinds} ORDER BY seq DESC",
            start,
            end,
            f"%{_DECIDED}",
        )
        for at in range(0, len(rows), _PAGE):
            newest, oldest = rows[at][0], rows[at : at + _PAGE][-1][0]
            between = f"seq >= ? AND seq <= ? AND {kinds} ORDER BY seq DESC"
            for record in await self._audit.where(between, oldest, newest, f"%{_DECIDED}"):
                fate = _recorded(record)
                if fate and fate.by == operator and tenant in (None, record["tenant"]):
                    call = await self.record(record["target"]) if record["status"] == "change" else record
                    call = call or record.get("detail", {})
                    decisions.append(PastDecision(call.get("tool", ""), call.get("agent"), call.get("arguments"), fate))
            if len(decisions) >= _PAGE // 2:
                return DecisionPage(decisions, str(oldest))
        return DecisionPage(decisions, str(start) if start else None)

    async def _of_plan(self, trace_id: str) -> Fate | None:
        """Returns how a paused plan last went on, or else the fate of the step at which it waits."""
        plan = trace_id.rpartition(".")[0] if trace_id.rpartition(".")[2].startswith("resumed") else trace_id
        resumed = await self._beneath(plan, "trace_id LIKE ?", f"{plan}.resumed%")
        last = next((each for each in resumed if each["trace_id"].rpartition(".")[0] == plan), None)
        if last and last["status"] != "needs_approval":
            at = datetime.fromisoformat(last["started"])
            return Fate("resumed", at=at, trace_id=last["trace_id"], status=last["status"], code=last["code"])
        held = await self._beneath(plan, "status = 'needs_approval'")
        step = next((each for each in held if "id" in (each.get("approval") or {})), None)
        return await self.of_record(step) if step else None

    async def _beneath(self, trace_id: str, test: str, *values: str) -> list[JsonObject]:
        """Returns the latest records beneath a call that pass a SQL condition, newest first."""
        beneath = f"trace_id > ? AND trace_id < ? AND {test} ORDER BY seq DESC LIMIT {_MOST_BENEATH}"
        return await self._audit.where(beneath, trace_id, trace_id + "/", *values)


def _recorded(record: JsonObject) -> Fate | None:
    """Returns the decision or verdict that a record holds. The record of an erased user holds none."""
    if record.get("action") == SETTLEMENT and (verdict := record.get("detail")):
        state: State = "took_effect" if verdict["took_effect"] else "no_effect"
        at = datetime.fromisoformat(record["started"])
        return Fate(state, record["operator"], at, verdict["reason"], record["trace_id"])
    if "by" in (decision := record.get("approval") or {}):
        return _decided(msgspec.convert(decision, Decision), record)
    return None


def _decided(decision: Decision, record: JsonObject | None) -> Fate:
    """Returns the fate for a decision. `record` is that of the call that followed the decision, if it has one yet."""
    is_withdrawn = decision.via == SETTLEMENT or decision.by == "Reach"
    state: State = "approved" if decision.approved else "withdrawn" if is_withdrawn else "rejected"
    fate = Fate(state, decision.by, as_datetime(decision.at), decision.reason, record["trace_id"] if record else None)
    if decision.approved:
        fate.status, fate.code = (record["status"], record["code"]) if record else ("running", None)
    return fate
