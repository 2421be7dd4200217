"""Stored plans: continuing a plan after a decision or a new account, and ending a plan that cannot continue.

On approval, through any interface or replica, the step and those after it run, and the answer is the plan's outcome.
`get_task` with the approval's id gives it too. On rejection or expiry, the plan ends and says which steps ran, and
everything else that is held within it is withdrawn.

The same idempotency key gets the plan's outcome so far, and nothing runs twice. So does the same writing plan, while it
is paused or within 10 minutes of an end that its caller missed. A plan that writes runs on when its caller disconnects.

If Reach dies after a pause, the plan ends, and `steps` says what ran and what is in doubt. If it dies before any pause,
a plan that writes is `outcome_unknown`, and the audit has its steps. A repeat without a key then has its writes held.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from math import inf
from typing import Any, Protocol

import msgspec

from agentreach.accounts.table import User
from agentreach.accounts.waits import PAUSE_LIFETIME, AccountWaits
from agentreach.approvals.outcomes import shown_to
from agentreach.core.call import Call, Proceed
from agentreach.core.caller import Caller
from agentreach.core.codec import storable
from agentreach.core.errors import CallError
from agentreach.core.outcome import Error, Outcome, Task
from agentreach.core.position import PlanPosition
from agentreach.plans.plan import TASK_PREFIX, Plan
from agentreach.plans.runner import Runner
from agentreach.plans.table import PlanRow, PlanTable
from agentreach.storage.approvals import ApprovalTable
from agentreach.storage.sessions import SessionTable
from agentreach.storage.store import Store
from agentreach.util import large_json
from agentreach.util.concurrency import Background, Polling
from agentreach.util.threads import run_in_thread

_STORED_WITHIN = 3.0
"""A held step can be approved an instant before its plan is stored."""
_EXPIRED = Error("not_found", "An approval expired, which ended the {kind}.")
_NOT_CONNECTED = Error("not_found", "An account was not connected in time, which ended the {kind}.")
_CANCELLED = Error("cancelled", "The {kind} was cancelled while it was paused.")
_REJECTED = Error("forbidden", "A step was rejected, which ended the {kind}.")
_CUT_SHORT = Error("internal", "Reach stopped while the {kind} ran.")


Resolve = Callable[[Call, Plan], Awaitable[None]]
"""Gives the call that goes on with a stored plan its tool."""


class Around(Protocol):
    """Runs `work` inside the stages that audit and word a call. With `once`, the call is journalled as a write."""

    def __call__(self, call: Call, work: Proceed, *, once: bool = False) -> Awaitable[Outcome]: ...


class PausedPlans:
    """Resumes and ends the plans that are stored because a step needed approval or an account.

    A script is stored as a plan of another kind, with a runner of its own.
    """

    def __init__(
        self,
        store: Store,
        table: PlanTable,
        runner: Runner,
        around: Around,
        resolve: Resolve,
    ) -> None:
        self.table = table
        self._store = store
        self._runners = {"plan": runner}
        self._around = around
        self._resolvers = {"plan": resolve}
        self._attending: list[str] = []
        self._holds = ApprovalTable(store)
        self._sessions = SessionTable(store)
        self._waits = AccountWaits(store, "plan")
        self._background = Background()
        store.sweeps(self._sweep)

    def add_kind(self, kind: str, runner: Runner, resolve: Resolve) -> None:
        """Has the stored plans of another kind continued by that kind's runner."""
        self._runners[kind], self._resolvers[kind] = runner, resolve

    async def run_new(self, call: Call, plan: Plan) -> Outcome:
        """Runs a new plan as far as it can go without a person, and stores the plan if it then waits."""
        with self._attend(plan.id):
            await self._runners[plan.kind].advance(call, plan)
            if plan.is_paused():
                await self.pause(plan)
            elif plan.stored:
                await self._runners[plan.kind].save(plan, "ended")
        outcome = self._final_outcome(call, plan)
        if call.request_budget().held > large_json.SMALL:
            await run_in_thread(outcome.payload, large_json.encode_in_chunks, heavy=True)
        return outcome

    def outcome(self, plan: Plan) -> Outcome:
        """Returns a plan's current state as an outcome."""
        return self._runners[plan.kind].outcome(plan)

    async def resume(self, decided: Call, work: Proceed, depth: int = 0) -> Outcome | None:
        """Finishes a held step, and runs the steps that were waiting for it.

        Args:
            decided: The step's call, with its decision.
            work: Runs or refuses that call.
            depth: Which of the nested plans around the step to resume, counting from the outermost.

        Returns:
            The plan's outcome, or None if no plan waits for the step any more.
        """
        id, index = decided.position.steps[depth]
        polling = Polling()
        while not await self.table.get(id) and polling.waited < _STORED_WITHIN:
            await polling.wait()
        while (row := await self.wait_until_idle(id)) and row.state == "paused":
            plan = await self.load(id)
            if not plan.reports[plan.steps[index].id].approval:
                break
            with self._attend(id):
                if await self.table.take(row):
                    return await self._continue(row, plan, index, decided, work, depth)
        return None

    async def pause(self, plan: Plan) -> None:
        """Stores a plan that waits, so that a decision or a new account can resume it in any process."""
        plan.connect_by = self._store.clock.now() + PAUSE_LIFETIME
        await self._runners[plan.kind].save(plan, "paused")
        origin, credentials = plan.origin, {auth.credential for auth in plan.unconnected()}
        # A plan within a plan is resumed by the outer plan.
        if credentials and (user := User.of(origin.caller())) and not (origin.position and origin.position.steps):
            await self._waits.add(plan.id, user, credentials, plan.connect_by)

    async def after_connect(self, user: User, credential: str) -> None:
        """Resumes the plans that wait for an account which has just been connected."""
        for id in await self._waits.take(user, credential):
            await self.retry(id, undelivered=True)

    async def retry(self, id: str, *, undelivered: bool) -> Outcome | None:
        """Makes the steps that wait for an account again, and goes on from there. It outlasts a caller who leaves.

        Args:
            id: The plan's id.
            undelivered: Whether the outcome has yet to reach the plan's caller.

        Returns:
            The plan's outcome, or None if no step waits for an account.
        """
        return await asyncio.shield(self._background.spawn(self._retry(id, undelivered)))

    async def status(self, task: str, caller: Caller, *, cancel: bool = False) -> Outcome:
        """Returns the outcome of a plan that has waited for an account, after resuming it if that is possible.

        Args:
            task: The `auth.task` of the plan's outcome.
            caller: Who asks, which must be the plan's own caller.
            cancel: Ends the plan, if it is paused.
        """
        id = storable(task.removeprefix(TASK_PREFIX))
        if not await self.table.get(id) or (await self.load(id)).origin.caller().scope != caller.scope:
            return Outcome.refusal(CallError("not_found", f"There is no task '{storable(task[:100])}'."))
        if (row := await self.wait_until_idle(id, patience=0)) and row.state == "running":
            return Outcome(status="pending", task=Task(task, "working"), text="The plan is running.")
        if row and row.state == "paused":
            await (self.end(row, _CANCELLED) if cancel else self.retry(id, undelivered=True))
        await self.table.set_undelivered(id, False)
        return await self._as_stored(id)

    async def close(self) -> None:
        """Waits for the plans that have been resumed."""
        await self._background.drain()

    async def wait_until_idle(self, id: str, *, patience: float = inf) -> PlanRow | None:
        """Returns the plan's row once no process is running the plan, or after `patience` seconds.

        A plan whose approval has expired, or whose process has died, is ended first.
        """
        polling, database = Polling(), self._store.database
        while (row := await self.table.get(id)) and row.state != "ended":
            if row.state == "paused":
                if row.deadline > self._store.clock.now():
                    break
                await self.end(row, _EXPIRED if (await self.load(id)).held() else _NOT_CONNECTED)
            elif not (id in self._attending if row.process == database.process else await database.alive(row.process)):
                await self.end(row, _CUT_SHORT)
            elif polling.waited < patience:
                await polling.wait()
            else:
                break
        return row

    async def end(self, row: PlanRow, why: Error) -> None:
        """Ends a plan with an error, unless another process takes the plan first."""
        with self._attend(row.id):
            if await self.table.take(row):
                plan = await self.load(row.id)
                await self._run_segment(row, plan, lambda _: self.stop(plan, why), None, undelivered=True)

    async def load(self, id: str) -> Plan:
        """Reads a stored plan."""
        stored = await self.table.load(id)
        return msgspec.convert(stored, self._runners[stored.get("kind", "plan")].state, str_keys=True)

    @contextmanager
    def _attend(self, id: str) -> Iterator[None]:
        """Marks a plan as running in this process. Outside this block, a plan stored as running here was cut short."""
        self._attending.append(id)
        try:
            yield
        finally:
            self._attending.remove(id)

    async def _as_stored(self, id: str) -> Outcome:
        outcome = self.outcome(plan := await self.load(id))
        if plan.view:
            outcome.text, outcome.handle = plan.view
        return outcome

    async def _retry(self, id: str, undelivered: bool) -> Outcome | None:
        while (row := await self.wait_until_idle(id)) and row.state == "paused":
            if not (plan := await self.load(id)).unconnected():
                break
            context = await self._sessions.context(plan.origin.caller())
            with self._attend(id):
                if await self.table.take(row):
                    work = partial(self._retry_steps, plan)
                    return await self._run_segment(row, plan, work, context, undelivered=undelivered)
        return None

    async def _retry_steps(self, plan: Plan, call: Call) -> None:
        """A step that needed an account never ran, so it starts over. A step that is itself a plan goes on instead."""
        for step in plan.steps:
            if auth := (report := plan.reports[step.id]).auth:
                report.status, report.auth = "not_run", None
                if auth.task:
                    inner = auth.task.removeprefix(TASK_PREFIX)
                    await self._runners[plan.kind].begin(call, plan, [step])
                    plan.note(step, await self._retry(inner, False) or await self._as_stored(inner))
                else:
                    plan.retries[step.id] = plan.retries.get(step.id, 0) + 1
        await self._runners[plan.kind].advance(call, plan)

    async def _continue(
        self, row: PlanRow, plan: Plan, index: int, decided: Call, work: Proceed, depth: int
    ) -> Outcome:
        step, approved = plan.steps[index], bool(decided.decision and decided.decision.approved)
        # Only the plan's outcome can go undelivered. The step's outcome always reaches the plan.
        undelivered, decided.abandoned = decided.abandoned, False

        async def go_on(call: Call) -> None:
            call.on_progress, call.ask_user, decided.parent = decided.on_progress, decided.ask_user, call
            call.record.facts["approval"], decided.record.facts["step"] = decided.decision, step.id
            await self._runners[plan.kind].begin(call, plan, [step] if approved else [])
            nested = depth + 1 < len(decided.position.steps)
            if nested:
                outcome = await self.resume(decided, work, depth + 1)
            else:
                outcome = await self._runners[plan.kind].run_decided(plan, step, decided, work)
            if len(decided.caller.above) > len(plan.origin.above):
                plan.unsure.append(step.id)
                if outcome and (shown := shown_to(plan.origin.agent, outcome, decided.caller)) is not outcome:
                    # A step with no data has its text for a result.
                    outcome, shown.text = shown, ""
            plan.note(step, outcome or Outcome.failure(CallError("conflict", "Its own plan had already ended.")))
            await (self._runners[plan.kind].advance(call, plan) if approved else self.stop(plan, _REJECTED))

        return await self._run_segment(row, plan, go_on, decided.caller.context, undelivered=undelivered)

    async def _run_segment(
        self,
        row: PlanRow,
        plan: Plan,
        work: Callable[[Call], Awaitable[None]],
        context: Mapping[str, Any] | None,
        *,
        undelivered: bool,
    ) -> Outcome:
        """Runs more of a plan that this process has taken, with an audit row of its own under the plan's trace."""
        origin, finished = plan.origin, False
        # Always as the plan's own caller: the call that resumes it may be a delegate's, with other grants.
        trace_id = f"{plan.id}.resumed{row.turn + 1}"
        call = origin.thaw(origin.name, {}, context, reads_only=origin.reads_only, trace_id=trace_id)
        call.position = origin.position or PlanPosition.from_trace_id(plan.id)
        await self._resolvers[plan.kind](call, plan)

        async def segment(call: Call) -> Outcome:
            nonlocal finished
            await self._runners[plan.kind].recall(call, plan)
            await work(call)
            finished = True
            return self._final_outcome(call, plan)

        outcome = await self._around(call, segment)
        outcome.trace_id, outcome.version = plan.id, outcome.version or None
        if finished:
            plan.view = outcome.text, outcome.handle
            await self.table.set_undelivered(plan.id, undelivered and outcome.executed != "no")
            await (self.pause(plan) if plan.is_paused() else self._runners[plan.kind].save(plan, "ended"))
        return outcome

    async def stop(self, plan: Plan, why: Error) -> None:
        """Ends a plan that this process runs.

        This withdraws all that is held beneath the plan, since one step may have left several calls so.
        """
        why = msgspec.structs.replace(why, message=why.message.replace("{kind}", plan.kind))
        for inner in [auth.task.removeprefix(TASK_PREFIX) for auth in plan.unconnected() if auth.task]:
            if (row := await self.table.get(inner)) and row.state == "paused":
                await self.end(row, why)
        plan.stop(why)
        for hold in await self._holds.pending():
            if any(id == plan.id for id, _ in hold.call.plan_position().steps):
                await self._holds.withdraw(hold.id, "plan", why.message)

    async def _sweep(self, now: float) -> None:
        for row in await self.table.unattended(now):
            await self.wait_until_idle(row.id, patience=0)

    def _final_outcome(self, call: Call, plan: Plan) -> Outcome:
        """Records each step's status for the audit, and returns the plan's outcome."""
        call.record.facts["steps"] = {report.id: report.status for report in plan.reports.values()}
        return self.outcome(plan)
