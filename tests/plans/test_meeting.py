"""Where plans, tasks, agents and fallbacks meet."""

import asyncio

import pytest

from agentreach import Brief, ConfigError, Session
from agentreach.core.errors import Unreachable
from tests.support.serving import until
from tests.support.tools import Probe

MAIL = {"email": "bo@example.com", "attachment": "a"}
HELP = {"id": "h", "tool": "helper", "arguments": {"goal": "bo"}}
AGENTS = {
    "boss": {"grants": [{"tools": ["helper", "whoami"]}]},
    "helper": {"grants": [{"tools": ["report", "mail", "whoami", "drop_all"]}]},
}


@pytest.fixture
async def reach(office):
    reach = await office(agents=AGENTS)

    @reach.tool
    async def helper(brief: Brief, session: Session) -> None:
        await session.call("report", {"rows": []})
        for name in brief.goal.split():
            await session.call("mail", {**MAIL, "email": name})

    @reach.tool(effect="read")
    async def whoami(session: Session) -> str:
        return session.agent

    return reach


@pytest.fixture
async def boss(reach):
    return await reach.session(agent="boss")


def down(name, fallback):
    return Probe(*[Unreachable("It is down.")] * 2).named(name, retry=0, fallback={"tool": fallback})


async def test_a_plan_goes_on_as_its_own_caller_after_a_delegates_approval(boss):
    held = await boss.run([HELP, {"id": "w", "tool": "whoami", "after": ["h"]}])
    assert (await boss.approve(held.approval.id)).data["w"] == "boss"


@pytest.mark.parametrize("late", [False, True])
async def test_a_stopped_plan_says_that_its_agent_ran_and_leaves_nothing_held(reach, boss, clock, ran, late):
    held = await boss.run([{**HELP, "arguments": {"goal": "al bo"}}])
    clock.advance(late * 16 * 60)
    ended = await boss.reject(held.approval.id)
    assert (ended.error.executed, ended.steps[0].status, ended.steps[0].executed) == ("yes", "error", "yes")
    assert (await reach.engine.approvals.pending(), ran) == ([], ["report"])


async def test_a_call_held_within_a_step_shares_no_approval_with_one_outside(reach):
    @reach.tool
    async def notify(session: Session) -> None:
        await session.call("mail", MAIL)

    owner = await reach.session()
    await owner.call("mail", MAIL)
    held = await owner.run([{"id": "n", "tool": "notify"}])
    assert (await owner.approve(held.approval.id)).data == {"n": "a to bo@example.com"}


async def test_a_plan_that_a_step_runs_through_another_session_is_that_sessions_alone(reach, steps, ran):
    other, held = await reach.session(), []

    @reach.tool
    async def aside() -> None:
        held.append((await other.run(steps)).approval.id)

    await (await reach.session()).run([{"id": "a", "tool": "aside"}, {"tool": "mail", "arguments": MAIL}])
    assert list((await other.approve(held[0])).data) == list((await other.task(held[0])).data) == ["s", "r", "m"]
    assert ran == ["sales", "report", "mail"]


async def test_a_read_only_tools_plan_cannot_write_after_a_pause(reach, ran):
    await reach.register(Probe().named("peek", effect="read", confirm=True))

    @reach.tool(effect="read")
    async def analyse(session: Session) -> None:
        await session.run([{"id": "p", "tool": "peek"}, {"tool": "report", "arguments": {"rows": []}, "after": ["p"]}])

    outcome = await (await reach.session(on_approval=lambda _: True)).call("analyse")
    assert "report" not in ran
    assert outcome.error.code == "forbidden"


@pytest.mark.parametrize(("approved", "status"), [(True, "ok"), (False, "error")])
async def test_a_repeated_key_tells_what_became_of_an_agents_held_call(boss, ran, approved, status):
    held = await boss.call("helper", {"goal": "bo"}, idempotency_key="k")
    decided = await (boss.approve if approved else boss.reject)(held.approval.id)
    again = await boss.call("helper", {"goal": "bo"}, idempotency_key="k")
    assert (again.status, again.executed, again.data, ran.count("report")) == (status, "yes", decided.data, 1)


async def test_an_agents_task_and_first_approval_lead_to_its_end(reach):
    @reach.tool(agent="helper", task={"wait": 0})
    async def slow(brief: Brief, session: Session) -> None:
        for name in "ab":
            await session.call("mail", {**MAIL, "email": name})

    owner = await reach.session()
    task = (await owner.call("slow", {"goal": "Mail"})).task.id
    first = (await owner.task(task, wait=None)).approval.id
    last = await owner.approve((await owner.approve(first)).approval.id)
    assert last.ok
    assert [(await owner.task(id)).data for id in (task, first)] == [last.data] * 2


async def test_a_delegates_approved_task_is_seen_through(reach):
    await reach.register(Probe().named("drop_all", task={"wait": 0}))

    @reach.tool(agent="helper")
    async def cleaner(brief: Brief, session: Session) -> None:
        await session.call("drop_all")

    assert (await (await reach.session(on_approval=lambda _: True)).call("cleaner", {"goal": "Go"})).data == {"run": 1}


async def test_waiting_on_an_approval_lasts_until_its_plan_ends(reach, steps):
    probe = Probe().blocked()
    await reach.register(probe.named("archive"))
    owner = await reach.session()
    id = (await owner.run([*steps, {"id": "a", "tool": "archive", "after": ["m"]}])).approval.id
    approving = asyncio.create_task(owner.approve(id))
    await until(probe.entered.is_set)
    waiting = asyncio.create_task(owner.task(id, wait=None))
    assert (await owner.task(id, wait=0.05)).status == "pending"
    probe.release.set()
    assert (await waiting).data == (await approving).data


@pytest.mark.parametrize("key", [None, "k"])
async def test_a_repeat_does_not_start_a_paused_fallback_plan_again(office, steps, ran, key):
    reach = await office(tools={"by_hand": {"plan": steps}})
    await reach.register(down("publish", "by_hand"))
    owner = await reach.session()
    first, second = [await owner.call("publish", idempotency_key=key) for _ in range(2)]
    assert first.approval.id == second.approval.id
    assert (await owner.approve(first.approval.id)).ok
    assert ran == ["sales", "report", "mail"]


async def test_data_that_looks_like_a_reference_stays_data(office):
    reach = await office(tools={"inbox": {"effect": "read", "mock": {"data": {"$from": "secret"}}}})
    await reach.register(down("show", "echo"))
    owner = await reach.session()
    await owner.set("secret", "hunter2")
    show = {"id": "s", "tool": "show", "arguments": {"value": {"$from": "i"}}}
    assert (await owner.run([{"id": "i", "tool": "inbox", "arguments": None}, show])).data["s"] == {"$from": "secret"}


async def test_a_tool_that_makes_no_calls_cannot_be_given_an_agent(reach):
    for tool in (Probe().named("plain", agent="helper"), {"name": "canned", "agent": "helper", "mock": {}}):
        with pytest.raises(ConfigError, match="takes a Session or a Brief"):
            await reach.register(tool)
