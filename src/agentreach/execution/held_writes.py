"""Keeps a held write in sight of its repeats, from when it stops being pending until it is in the journal."""

from agentreach.core.call import Call
from agentreach.core.outcome import Outcome
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.journal import Entry, JournalTable
from agentreach.storage.store import Store

SEEN = "identical_hold"
"""The fact, in a call's record, that an identical call was held when it came."""


class HeldWrites:
    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._holds = ApprovalTable(store)
        self._journal = JournalTable(store)

    def note(self, call: Call, outcome: Outcome) -> None:
        """A key settles the race by itself, and so does a plan for its steps. A fallback's first call speaks for it."""
        answered_for = call.idempotency_key or call.parent or outcome.steps
        if outcome.approval and outcome.executed == "no" and call.tool.effect != "read" and not answered_for:
            call.writes.append(self._journal.hold(call, outcome.approval))

    async def came_too_late(self, call: Call, outcome: Outcome) -> bool:
        """Whether the call got a second hold because the first was decided under it. That one is then withdrawn."""
        seen, own = call.facts.get(SEEN), outcome.approval
        if not (seen and own and own.id != seen and outcome.executed == "no"):
            return False
        first = await self._holds.get(seen)
        if not (first and first.state in ("approved", "running", "finished")):
            return False
        del call.facts[SEEN]
        call.facts.pop("approval", None)
        await self._holds.withdraw(own.id, "repeat", "the same call had just been approved")
        return True

    async def is_moving(self, call: Call, entry: Entry) -> bool:
        """Whether the journal must be read again, since the held call is about to be there, or may be by now."""
        hold = await self._holds.get(entry.approval)
        if hold and hold.state == "pending":
            call.facts[SEEN] = hold.id
            return False
        if not (hold and hold.state in ("approved", "running")):
            await self._database.write(self._journal.forget(entry.trace_id))
        elif not await self._database.alive(hold.process):
            call.hold_reason = "an identical call was approved, and may still run"
            return False
        return True
