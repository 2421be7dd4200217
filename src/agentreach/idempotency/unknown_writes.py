"""Writes with unknown outcomes, which are listed until an operator says whether they took effect.

If the write took effect, a repeat with the same idempotency key gets `ok` with no data, and nothing runs. If it did
not, that repeat runs. After either verdict, any other identical call is no longer held for approval on this account. If
the write took effect, its held repeats are withdrawn. The verdict is audited as the change `write.settle`, beneath the
call.
"""

from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Outcome
from agentreach.core.tool import Tool
from agentreach.storage.approvals import StoredApproval
from agentreach.storage.audit import AuditTable
from agentreach.storage.store import Store

_NEW = "FROM journal WHERE state = 'unknown' AND NOT EXISTS (SELECT 1 FROM doubts WHERE trace_id = journal.trace_id)"
_UNRESOLVED = "trace_id IN (SELECT trace_id FROM doubts WHERE settled = 0)"
_UNKNOWN = "trace_id = ? AND state = 'unknown'"
_MAX_LISTED = 200


class UnknownWriteTable:
    """Lists and resolves unknown writes.

    The journal forgets an entry after a day, so unknown writes are copied to the table `doubts`, which keeps them.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        self._audit = AuditTable(store)
        store.sweeps(lambda _: self._copy_from_journal())

    async def unresolved(self, trace_id: str | None = None, tenant: str | None = None) -> list[JsonObject]:
        """Returns the audit records of the unresolved writes, latest first, or those with `trace_id` or `tenant`."""
        await self._copy_from_journal()
        given = {"trace_id = ?": trace_id, "tenant = ?": tenant}
        tests = {test: value for test, value in given.items() if value is not None}
        matching = " AND ".join([*tests, _UNRESOLVED])
        return await self._audit.where(f"{matching} ORDER BY trace_id DESC LIMIT {_MAX_LISTED}", *tests.values())

    async def resolve(self, trace_id: str, outcome: Outcome | None) -> bool:
        """Records an operator's verdict on an unknown write.

        Args:
            trace_id: The write's trace id.
            outcome: What a repeat with the same key gets. None means that the write did not run and may be made again.

        Returns:
            Whether this was the first verdict. Later verdicts change nothing.
        """
        unresolved = f"{_UNKNOWN} AND EXISTS (SELECT 1 FROM doubts WHERE trace_id = journal.trace_id AND settled = 0)"
        conclude = f"UPDATE journal SET state = 'done', owed = 0, outcome = ? WHERE {unresolved}"
        _, rows = await self._database.write(
            (conclude, (self._store.vault.seal(outcome), trace_id))
            if outcome
            else (f"DELETE FROM journal WHERE {unresolved}", (trace_id,)),
            ("UPDATE doubts SET settled = 1 WHERE trace_id = ? AND settled = 0 RETURNING trace_id", (trace_id,)),
            synced=True,
        )
        return bool(rows)

    async def repeats_among(
        self, holds: list[StoredApproval], record: JsonObject, tool: Tool | None
    ) -> list[StoredApproval]:
        """Returns the held calls that repeat an unknown write.

        Args:
            holds: The held calls to look through.
            record: The write's audit record. Its arguments are compared once the journal has forgotten the write.
            tool: The write's tool, if it still exists.
        """
        rows = await self._database.read("SELECT fingerprint FROM journal WHERE trace_id = ?", record["trace_id"])

        def repeats(hold: StoredApproval) -> bool:
            held = hold.call
            if not (
                held.lapses and all(getattr(held, key) == record[key] for key in ("tool", "agent", "user", "tenant"))
            ):
                return False
            if not (rows and tool):
                return (held.session, held.arguments) == (record["session"], record.get("arguments"))
            call = held.thaw(held.tool, held.arguments, None)
            call.tool = tool
            return call.has_fingerprint(rows[0][0])

        return list(filter(repeats, holds))

    async def _copy_from_journal(self) -> None:
        if await self._database.read(f"SELECT 1 {_NEW} LIMIT 1"):
            await self._database.change(f"INSERT INTO doubts SELECT trace_id, 0 {_NEW} ON CONFLICT DO NOTHING")
