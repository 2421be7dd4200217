"""The task stages. A task is an ordinary call that runs on, so the stages above these see only the task's end.

A read, or a write that is not yet sent, ends as `timeout` when it is out of time, and as `cancelled` when it is
cancelled or Reach closes. In each case, a write that may have run ends as `outcome_unknown`. When Reach closes, writes
get 3 more seconds, and each stop is logged. When a task's process dies, a read is `cancelled`, and any write is
`outcome_unknown` unless its outcome was already journalled.

No task is resumed or run again. Repeating a write, or an idempotency key, while its task runs gives the same task, even
before the first call has answered `pending`. Repeating a write whose result was never fetched gives that result. After
another write by the same caller, either repeat is held unless it has the key.

Tasks are stored encrypted, and kept for a day after they end. An agent may have 1,000 running in each process.
Cancelling cannot interrupt a blocking Python function, which runs on in its thread.

With `task.wait: 0`, a call always answers `pending`. A task's `timeout` defaults to 60 s, or to its protocol's own if
that is longer. Progress does not extend it, and a wait for the user does not count. The final outcome is journalled,
redacted, cut to its budget and audited as any other, in one audit row that reads `running` until then. A plan's step, a
fallback, a stream and `reach call` wait for the result instead of answering `pending`.
"""

import asyncio
import logging
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count

from agentreach.core import codec
from agentreach.core.call import Call, Proceed, Statement
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, StoreError
from agentreach.core.fingerprints import canonical
from agentreach.core.outcome import Outcome, Progress
from agentreach.core.spec import TaskPolicy
from agentreach.idempotency.rejoin import UnderWay, may_detach, may_rejoin
from agentreach.idempotency.table import JournalTable
from agentreach.results.replays import replayed
from agentreach.storage.store import Store
from agentreach.storage.tasks import CANCEL, TOPIC, Report, State, TaskTable
from agentreach.tasks.outcomes import PREFIX, task_outcome
from agentreach.util.concurrency import BoundedPoll

ANSWER_TIMEOUT = 10 * MINUTE
"""How long a tool is kept waiting for the user's answer."""


class Run:
    """One call of a task tool, while this process runs the call.

    Progress and questions go to the caller's interface at first, and to the store once the call has become a task.
    """

    def __init__(self, call: Call, clock: Clock) -> None:
        self.id = PREFIX + secrets.token_hex(16)
        self.call = call
        self.detached = False
        self.updated = asyncio.Event()
        """Set whenever something here changes."""
        self.news = asyncio.Event()
        """Set, and replaced, once the store has a question or the end."""
        self._clock = clock
        self._progress: Progress | None = None
        self._questions: dict[str, tuple[JsonObject, asyncio.Future[JsonObject]]] = {}
        self._keys = count(1)
        self._interface_questions = 0
        self._overdue = False
        self._interface_progress, self._interface_ask = call.on_progress, call.ask_user

    def take_over(self) -> None:
        """Routes the call's progress and questions through this object."""
        self.call.on_progress, self.call.ask_user = self._note_progress, self._ask

    def hand_back(self) -> None:
        """Restores how the call asks questions, for a fallback that may follow. A caller who has left is not asked."""
        self.call.ask_user = None if self.detached else self._interface_ask

    async def outlasts(self, work: asyncio.Future[Outcome], seconds: float) -> bool:
        """Waits up to `seconds`, and says whether the work is to become a task.

        The wait goes on for as long as the interface is putting a question to the caller.
        """
        if not seconds:
            return True
        timer = self._clock.call_later(seconds, self._come_due)
        try:
            while not (work.done() or self._questions or (self._overdue and not self._interface_questions)):
                await self.changed()
        finally:
            timer.cancel()
        return not work.done()

    async def changed(self) -> None:
        """Waits until the progress, the questions or the state of the work changes."""
        await self.updated.wait()
        self.updated.clear()

    def announce(self) -> None:
        """Wakes those who wait for the task's next question or its end."""
        self.news.set()
        self.news = asyncio.Event()

    def report(self) -> Report:
        """Returns the current progress and open questions."""
        return Report(self._progress, {key: params for key, (params, _) in self._questions.items()})

    def receive(self, key: str, note: Json) -> None:
        """Handles a note from the caller, which either cancels the task or answers a question."""
        if key == CANCEL:
            self.call.cancelled = True
            self.call.deadline.stop(CallError("cancelled", f"{self.call.tool.name} was cancelled."))
        elif key in self._questions and not (answer := self._questions[key][1]).done():
            answer.set_result(note)

    def _come_due(self) -> None:
        self._overdue = True
        self.updated.set()

    def _note_progress(self, progress: Progress) -> None:
        self._progress = progress
        self.updated.set()
        if self._interface_progress and not self.detached:
            self._interface_progress(progress)

    async def _ask(self, params: JsonObject) -> JsonObject:
        if self._interface_ask and not self.detached:
            self._interface_questions += 1
            try:
                return await self._interface_ask(params)
            finally:
                self._interface_questions -= 1
                self.updated.set()
        key, answer = f"q{next(self._keys)}", asyncio.Future[JsonObject]()
        self._questions[key] = {name: value for name, value in params.items() if name != "_meta"}, answer
        timer = self._clock.call_later(ANSWER_TIMEOUT, lambda: self.receive(key, {"action": "cancel"}))
        self.updated.set()
        try:
            return await answer
        finally:
            timer.cancel()
            del self._questions[key]
            self.updated.set()


log = logging.getLogger("agentreach")

MOST_RUNNING = 1000
"""For each agent in each process, since a caller who need not wait could start tasks without end."""

_REPORT_SECONDS = 0.1
"""Between two writes of one task's progress."""
_GRACE_SECONDS = 3.0
"""What a write is given to finish when Reach closes."""


class Runner:
    """Runs the calls of task tools in this process.

    Args:
        store: The store that holds tasks.
        opening_row: Gives the statement that inserts a call's audit row with the status `running`.
    """

    def __init__(self, store: Store, opening_row: Callable[[Call], Statement]) -> None:
        self._store = store
        self._table = TaskTable(store)
        self._journal = JournalTable(store)
        self._opening_row = opening_row
        self._working: dict[Run, asyncio.Future[Outcome]] = {}
        self._stored: dict[str, Run] = {}
        self._by_agent = Counter[str | None]()
        self._closed = False
        store.signals.listen(TOPIC, self.read_notes)

    def rejoin(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        """The stage that answers the repeat of a write, or of a key, with the task that is already running.

        It needs the final arguments, and adds a caveat to a repeat.
        """
        return self._rejoined(call, proceed) if may_rejoin(call) else proceed(call)

    async def finished(self, call: Call, outcome: Outcome) -> None:
        """Stores the final outcome of a call that had become a task."""
        if call.task_id and (run := self._stored.get(call.task_id)):
            error = outcome.error
            state: State = "completed" if not error else "cancelled" if call.cancelled else "failed"
            broken = bool(error and (error.code == "internal" or call.mcp_error is not None))
            await self._table.finish(run.id, state, Report(run.report().progress, {}, outcome, broken))
            self._stored.pop(run.id).announce()

    def news(self, id: str) -> asyncio.Event | None:
        """Returns an event that is set at a task's next question or end, or None if the task does not run here."""
        return self._stored[id].news if id in self._stored else None

    async def read_notes(self) -> None:
        """Passes the stored answers and cancellations to the tasks that run here."""
        for id, key, note in await self._table.notes() if self._stored else ():
            if run := self._stored.get(id):
                run.receive(key, note)

    async def close(self) -> None:
        """Stops every task. Each then ends as any call does, and its outcome is stored."""
        self._closed = True
        if writes := [work for run, work in self._working.items() if run.call.tool.effect != "read"]:
            await asyncio.wait(writes, timeout=_GRACE_SECONDS)
        # Work that was spawned a moment ago has no deadline to stop yet.
        await asyncio.sleep(0)
        for run in self._working:
            log.warning("Reach is closing, so %s was stopped (trace %s)", run.call.tool.name, run.call.trace_id)
            run.call.deadline.stop(CallError("cancelled", f"Reach shut down before {run.call.tool.name} finished."))

    async def _rejoined(self, call: Call, proceed: Proceed) -> Outcome:
        patience = BoundedPoll(call)
        while not (task := await self._task_for(call)):
            with suppress(UnderWay):
                return await proceed(call)
            await patience.wait()
        return task

    async def _task_for(self, call: Call) -> Outcome | None:
        database = self._store.database
        for record in await self._table.working(_identity(call)):
            if record.process == database.process or await database.alive(record.process):
                if not call.options.idempotency_key and await self._is_overtaken(call, record.trace_id):
                    continue
                outcome, why = task_outcome(record), "It is still running, and this is its task."
                call.replay_of = record.trace_id
                call.caveats.insert(0, replayed(outcome, self._store.clock.now() - record.created, why))
                return outcome
        return None

    async def _is_overtaken(self, call: Call, trace_id: str) -> bool:
        """Says whether the caller has made another write since the task began. The replay stage then decides."""
        entry = next((each for each in await self._journal.find_identical(call) if each.trace_id == trace_id), None)
        return entry is not None and await self._journal.is_overtaken(call, trace_id, entry.sent_ns)

    async def supervise(self, policy: TaskPolicy, call: Call, proceed: Proceed) -> Outcome:
        """The stage that runs a call, and answers with a task id if the call outlasts `policy.wait`.

        It needs `call.answer_early` from the shield stage. It takes over the call's progress and questions, and records
        the task's id on the call.
        """
        self._admit(call)
        run = Run(call, self._store.clock)
        if detachable := may_detach(call):
            run.take_over()
        work = self._working[run] = asyncio.ensure_future(proceed(call))
        work.add_done_callback(lambda _: run.updated.set())
        try:
            if detachable and await run.outlasts(work, policy.wait):
                await self._detach(run)
                await self._keep_reporting(run, work)
            return await work
        finally:
            del self._working[run]
            self._by_agent[call.caller.agent] -= 1
            run.hand_back()
            if run.id in self._stored:
                # A call with something to commit completes its audit row, where a plain read would add another.
                call.writes.append(self._table.report(run.id, run.report()))
            if work.cancel():
                await asyncio.wait([work])

    def _admit(self, call: Call) -> None:
        if self._closed:
            raise CallError("tool_offline", "Reach is shutting down, so the task was not started. Call again.")
        if self._by_agent[call.caller.agent] >= MOST_RUNNING:
            raise CallError("rate_limited", f"{MOST_RUNNING:,} tasks are running. Wait for one to end, or cancel one.")
        self._by_agent[call.caller.agent] += 1

    async def _detach(self, run: Run) -> None:
        call = run.call
        assert call.answer_early
        run.detached, call.task_id = True, run.id
        self._stored[run.id] = run
        try:
            record = await self._table.create(run.id, _identity(call), call, run.report(), self._opening_row(call))
        except StoreError:
            # There is no id to give, so the caller waits as for any other call.
            run.detached = False
            return
        pending = task_outcome(record)
        pending.version = call.tool.version
        call.answer_early(pending)

    async def _keep_reporting(self, run: Run, work: asyncio.Future[Outcome]) -> None:
        while not work.done():
            await run.changed()
            report = run.report()
            try:
                await self._store.database.write(self._table.report(run.id, report))
            except StoreError:
                run.updated.set()
            if report.questions:
                run.announce()
            await asyncio.wait([work], timeout=_REPORT_SECONDS)


def _identity(call: Call) -> str:
    """Returns a hash for identical calls, which is the same before and after the journal adds its key argument."""
    carrier = call.tool.spec.idempotency_key.argument
    arguments = {name: value for name, value in call.arguments.items() if name != carrier}
    return codec.digest(
        [call.caller.scope, call.tool.name, canonical(call.tool, arguments), call.options.idempotency_key]
    )
