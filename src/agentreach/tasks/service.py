"""Following a task, from any process that shares the store.

`task`, `cancel` and `answer` each give the Outcome so far. `wait` is the seconds to wait for the end or a question:
`None` is no limit, and REST counts at most 30. Any replica can answer, and only to the caller who made the call. An
approval's id works too; over REST, an approver's key may read by it. Any id leads on to the call's latest state: from
an approval to the task that it became, and from an agent's task to what became of the call that it left held.

A task that is `working` or `input_required` has the status `pending`. After ten minutes without an answer, the tool is
told `cancel`. A `completed` task has the tool's status, and a `failed` or `cancelled` one has `error`.

`questions` maps keys to forms in the shape of MCP elicitation. `answers` maps the same keys to `{"action": "accept",
"content": {…}}`, or to the action `decline` or `cancel`.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from agentreach.core.call import Call, Statement
from agentreach.core.codec import Json, storable
from agentreach.core.errors import CallError
from agentreach.idempotency.table import JournalTable
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.store import Store
from agentreach.storage.tasks import Report, TaskRecord, TaskTable
from agentreach.tasks.outcomes import orphaned_outcome
from agentreach.tasks.runner import Runner
from agentreach.util.concurrency import Background, Polling

_RECOVERY_SECONDS = 30.0


class Tasks:
    """Reads, awaits, answers and cancels tasks, and ends the tasks of processes that have died."""

    def __init__(self, store: Store, opening_row: Callable[[Call], Statement]) -> None:
        self.runner = Runner(store, opening_row)
        self._store = store
        self._table = TaskTable(store)
        self._journal = JournalTable(store)
        self._holds = ApprovalTable(store)
        self._upkeep = Background()

    async def get(self, id: str, scope: str | None) -> TaskRecord:
        """Returns a task.

        Args:
            id: The task's id.
            scope: The caller's scope, which must be the task's own. None skips the check, for whoever approved the
                call.

        Raises:
            CallError: The task does not exist, or belongs to another caller.
        """
        record = await self._table.get(id)
        if record is None or scope not in (None, record.scope):
            shown = storable(id[:100])
            raise CallError("not_found", f"There is no task '{shown}'. One is kept for a day after it ends.")
        if await self._recover(record):
            record = await self._table.get(id) or record
        if scope and record.state != "working" and record.effect != "read":
            # Its caller has the outcome now, so their next identical write is a new one.
            await self._journal.collect(record.trace_id, only_if_undelivered=True)
        return record

    async def wait(self, id: str, scope: str | None, seconds: float | None, *, asking: bool = True) -> TaskRecord:
        """Returns a task once it has ended or the time has passed.

        Args:
            id: The task's id.
            scope: As for `get`.
            seconds: The longest wait, or None for no limit.
            asking: Whether to return as soon as the task has a question, too.
        """
        polling, now = Polling(), asyncio.get_running_loop().time
        until = None if seconds is None else now() + seconds
        while True:
            news = self.runner.news(id)
            record = await self.get(id, scope)
            if record.state != "working" or (asking and record.report.questions) or (until and now() >= until):
                return record
            with suppress(TimeoutError):
                async with asyncio.timeout_at(until):
                    await (news.wait() if news else polling.wait())

    async def send(self, id: str, notes: Mapping[str, Json]) -> None:
        """Sends answers or a cancellation to a task, in whichever process the task runs."""
        await self._table.send(id, notes)
        await self.runner.read_notes()

    async def open(self) -> None:
        """Ends the tasks of dead processes, now and at intervals."""
        await self._recover_all()
        self._upkeep.every(_RECOVERY_SECONDS, self._store.clock, self._recover_all)

    async def close(self) -> None:
        """Stops the tasks that run in this process."""
        await self._upkeep.close()
        await self.runner.close()

    async def _recover_all(self) -> None:
        if not self._store.database.outage:
            await asyncio.gather(*map(self._recover, await self._table.working()))

    async def _recover(self, record: TaskRecord) -> bool:
        """Ends the task if its process has died, and says whether it did."""
        database = self._store.database
        if record.state != "working" or record.process == database.process or await database.alive(record.process):
            return False
        # A write's outcome is in the journal an instant before it is with its task.
        if not (journalled := await self._journal.outcome_of(record.trace_id)):
            await self._withdraw_holds(record)
        outcome = orphaned_outcome(record, journalled)
        error = outcome.error
        report = Report(record.report.progress, {}, outcome, broken=bool(error))
        closing = [self._table.close_audit_row(record, error.code)] if error else []
        await self._table.finish(record.id, "failed" if error else "completed", report, *closing)
        return True

    async def _withdraw_holds(self, record: TaskRecord) -> None:
        """Withdraws the approvals that a dead task left pending.

        The caller was never told of them and may ask again, so approving one could do the same thing twice.
        """
        for hold in await self._holds.pending():
            if any(link.trace_id == record.trace_id for link in hold.call.above):
                await self._holds.withdraw(hold.id, "task", f"Reach stopped while {record.tool} was running")
