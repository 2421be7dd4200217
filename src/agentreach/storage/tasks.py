"""The table of tasks. A task is `working`, and then `completed`, `failed` or `cancelled`."""

from collections.abc import Mapping
from typing import Literal

import msgspec
from msgspec import Struct

from agentreach.core.call import Call, Statement
from agentreach.core.clock import DAY
from agentreach.core.codec import Json, JsonObject, storable
from agentreach.core.errors import StoreError
from agentreach.core.outcome import Outcome, Progress
from agentreach.core.spec import Effect
from agentreach.storage.database import Row
from agentreach.storage.store import Store
from agentreach.util.threads import run_in_thread

TOPIC = "tasks"
CANCEL = "cancel"
"""The key of the note that asks a task to stop. Every other note answers the question of its key."""
KEPT = DAY
"""How long a task is kept after it ends."""

State = Literal["working", "completed", "failed", "cancelled"]

_WORKING = "state = 'working'"
_WHILE_WORKING = 1e18


class Report(Struct):
    """What a task has to tell its caller: its progress, its open questions, and finally its outcome."""

    progress: Progress | None = None
    questions: dict[str, JsonObject] = {}
    outcome: Outcome | None = None
    broken: bool = False
    """Whether Reach or the protocol failed, as opposed to the tool."""


class TaskRecord(Struct):
    """One stored task."""

    id: str
    scope: str
    trace_id: str
    tool: str
    effect: Effect
    process: str
    state: State
    created: float
    changed: float
    report: Report


_COLUMNS = ", ".join(TaskRecord.__struct_fields__)


class TaskTable:
    """Stores tasks, and the notes by which any process can answer or cancel a task."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        store.expires("tasks")

    async def create(self, id: str, identity: str, call: Call, report: Report, *also: Statement) -> TaskRecord:
        """Stores a working task, with `also` in the same commit. Identical calls have the same `identity`."""
        now, tool = self._store.clock.now(), call.tool
        said = id, call.caller.scope, call.trace_id, tool.name, tool.effect, self._database.process
        insert = (
            f"INSERT INTO tasks ({_COLUMNS}, identity, expires) VALUES (?, ?, ?, ?, ?, ?, 'working', ?, ?, ?, ?, ?)"
        )
        values = (*said, now, now, self._store.vault.seal(report), identity, _WHILE_WORKING)
        await self._database.write((insert, values), *also)
        return TaskRecord(*said, "working", now, now, report)

    async def get(self, id: str) -> TaskRecord | None:
        """Returns a task, or None. A question whose answer is already stored is left out of the report."""
        noted = f"SELECT key, {_COLUMNS} FROM tasks LEFT JOIN task_notes ON task = id WHERE id = ? AND expires > ?"
        if not (rows := await self._database.read(noted, storable(id), self._store.clock.now())):
            return None
        record = await run_in_thread(self._record, rows[0][1:])
        for key, *_ in rows:
            record.report.questions.pop(key, None)
        return record

    async def working(self, identity: str | None = None) -> list[TaskRecord]:
        """Returns the working tasks, or only those with this identity."""
        test, values = (f"{_WORKING} AND identity = ?", [identity]) if identity else (_WORKING, [])
        rows = await self._database.read(f"SELECT {_COLUMNS} FROM tasks WHERE {test}", *values)
        return [self._record(row) for row in rows]

    def report(self, id: str, report: Report) -> Statement:
        """Returns the statement that updates a working task's report."""
        return self._update(id, "working", report, _WHILE_WORKING)

    async def finish(self, id: str, state: State, report: Report, *also: Statement) -> None:
        """Stores how a task ended, unless it has already ended. A failed commit is retried in the background."""
        expires = self._store.clock.now() + KEPT
        update = await run_in_thread(self._update, id, state, report, expires)
        changes = update, ("DELETE FROM task_notes WHERE task = ?", (id,)), *also
        try:
            await self._database.write(*changes)
        except StoreError:
            self._store.commit_eventually(*changes)

    def close_audit_row(self, record: TaskRecord, code: str) -> Statement:
        """Returns the statement that marks a task's audit row as failed, if the row is still `running`."""
        return (
            "UPDATE audit SET status = 'error', code = ? WHERE trace_id = ? AND status = 'running'",
            (code, record.trace_id),
        )

    async def send(self, id: str, notes: Mapping[str, Json]) -> None:
        """Leaves notes for the process that runs the task. Only the first note under each key counts."""
        insert = f"INSERT INTO task_notes SELECT id, ?, ? FROM tasks WHERE id = ? AND {_WORKING} ON CONFLICT DO NOTHING"
        inserts = [(insert, (key, self._store.vault.seal(note), id)) for key, note in notes.items()]
        await self._database.write(*inserts, self._store.signals.signal(TOPIC))

    async def notes(self) -> list[tuple[str, str, Json]]:
        """Returns the task id, key and value of each note that is meant for this process."""
        rows = await self._database.read(
            "SELECT task, key, note FROM task_notes JOIN tasks ON id = task WHERE process = ?", self._database.process
        )
        return [(task, key, self._store.vault.open(note)) for task, key, note in rows]

    def _update(self, id: str, state: State, report: Report, expires: float) -> Statement:
        return (
            f"UPDATE tasks SET state = ?, report = ?, changed = ?, expires = ? WHERE id = ? AND {_WORKING}",
            (state, self._store.vault.seal(report), self._store.clock.now(), expires, id),
        )

    def _record(self, row: Row) -> TaskRecord:
        fields = dict(zip(TaskRecord.__struct_fields__, row, strict=True))
        return msgspec.convert(fields | {"report": self._store.vault.open(fields["report"])}, TaskRecord)
