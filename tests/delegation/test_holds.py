"""A delegate's destructive call needs a person, and reaches one."""

import asyncio

import httpx
import pytest

from agentreach import Brief, Session
from agentreach.approvals.approver import Approver
from tests.support.serving import serving, until

AGENTS = {
    "boss": {
        "key": "boss-key-0123456789",
        "host_key": "boss-host-0123456789",
        "grants": [{"tools": ["middle", "planner"]}],
    },
    "middle": {"grants": [{"tools": ["cleaner"]}]},
    "cleaner": {
        "host_key": "cleaner-host-0123456789",
        "grants": [{"tools": ["delete_file"], "where": {"name": {"context": "files"}}}],
    },
}


@pytest.fixture
def deleted():
    return []


@pytest.fixture
def open_reach(start, deleted, clock):
    async def open_reach():
        reach = await start(agents=AGENTS, operator_key="operator-0123456789", clock=clock)

        @reach.tool
        async def delete_file(name: str) -> str:
            deleted.append(name)
            return f"deleted {name}"

        @reach.tool
        async def middle(brief: Brief, session: Session) -> str:
            await session.call("cleaner", {"goal": brief.goal, "constraints": brief.constraints})
            return "All done!"

        @reach.tool
        async def cleaner(brief: Brief, session: Session) -> None:
            for name in brief.goal.split():
                held = (await session.call("delete_file", {"name": name})).approval
                as_itself = await reach.session(session.id, agent=session.agent)
                own_word = await as_itself.approve(held.id)
                assert own_word.error.code == "forbidden"
            if brief.constraints:
                await asyncio.Event().wait()

        @reach.tool(agent="cleaner")
        async def planner(brief: Brief, session: Session) -> list:
            first, second = ({"id": name, "tool": "delete_file", "arguments": {"name": name}} for name in "ab")
            await session.run([first, {**second, "after": ["a"]}])
            return list(range(100_000))

        return reach

    return open_reach


def boss_of(reach, id="s1", **options):
    return reach.session(id, agent="boss", context={"files": ["a", "b"]}, **options)


async def test_the_hold_reaches_the_top_host_whatever_the_agents_say_and_survives_a_restart(open_reach, deleted):
    reach = await open_reach()
    outcome = await (await boss_of(reach)).call("middle", {"goal": "a"})
    held = outcome.approval

    assert (outcome.status, outcome.executed, deleted) == ("needs_approval", "yes", [])
    assert (held.tool, held.agent, held.within) == ("delete_file", "cleaner", ["middle", "cleaner"])
    assert held.id in outcome.text
    await reach.close()
    reach = await open_reach()
    assert (await (await boss_of(reach, "other")).approve(held.id)).error.code == "not_found"
    boss = await boss_of(reach)
    approved = await boss.approve(held.id)
    assert (approved.ok, deleted) == (True, ["a"])
    assert "not of middle, which approval does not resume" in approved.text
    assert approved.trace_id.startswith(f"{outcome.trace_id}.")
    assert (await boss.use("get_task", {"id": held.id})).ok


@pytest.mark.parametrize("tool", ["middle", "planner"])
@pytest.mark.parametrize("planned", [False, True])
async def test_what_a_delegates_approved_call_gave_is_kept_from_the_agents_above(open_reach, deleted, tool, planned):
    boss = await boss_of(await open_reach())

    def ask():
        step = {"tool": tool, "arguments": {"goal": "a b"}}
        return boss.run([step], idempotency_key="k") if planned else boss.call(**step, idempotency_key="k")

    first = (await ask()).approval.id
    seen = [await boss.approve(first), await boss.task(first), await ask()]
    second = seen[0].approval.id
    seen += [await boss.approve(second), await boss.task(first), await boss.task(second), await ask()]

    assert deleted == ["a", "b"]
    assert [outcome.status for outcome in seen] == ["needs_approval"] * 3 + ["ok"] * 4
    assert [outcome for outcome in seen if "deleted" in repr(outcome)] == []
    assert all("An operator can read it" in outcome.text for outcome in seen[3:])


async def test_an_operator_gets_what_a_delegates_approved_call_gave(open_reach):
    reach = await open_reach()
    boss = await boss_of(reach)
    held = (await boss.call("middle", {"goal": "a"})).approval
    await boss.approve(held.id)

    assert (
        await reach.engine.approvals.status(held.id, Approver("ada", "cli", roles=["approver"]))
    ).data == "deleted a"


async def test_an_approved_call_is_checked_against_the_top_sessions_context_as_it_is_now(open_reach, deleted):
    boss = await boss_of(await open_reach())
    held = (await boss.call("middle", {"goal": "a"})).approval
    await boss.update({"files": ["b"]})

    assert ((await boss.approve(held.id)).error.code, deleted) == ("forbidden", [])


async def test_the_hosts_callback_is_asked_about_each_hold(open_reach, deleted):
    boss = await boss_of(await open_reach(), on_approval=lambda held: True)

    outcome = await boss.call("middle", {"goal": "a b"})

    assert (outcome.status, deleted) == ("ok", ["a", "b"])


async def test_a_repeated_key_does_not_run_the_agent_again(open_reach):
    reach = await open_reach()
    boss = await boss_of(reach)

    first, second = [await boss.call("middle", {"goal": "a"}, idempotency_key="k") for _ in range(2)]

    assert first.approval == second.approval
    assert len(await reach.engine.approvals.pending()) == 1


async def test_a_plan_pauses_for_every_hold_within_one_of_its_steps(open_reach, deleted):
    boss = await boss_of(await open_reach())

    paused = await boss.run([{"id": "m", "tool": "middle", "arguments": {"goal": "a b"}}])

    assert paused.steps[0].executed == "yes"
    paused = await boss.approve(paused.approval.id)
    assert (paused.status, deleted) == ("needs_approval", ["a"])
    ended = await boss.approve(paused.approval.id)
    assert (ended.data, deleted) == ({"m": None}, ["a", "b"])
    assert "approval does not resume" in ended.text


async def test_a_write_is_held_if_it_takes_a_held_calls_result_in_place_of_the_agents(open_reach):
    reach, noted = await open_reach(), []

    @reach.tool(effect="read")
    async def upper(text: str) -> str:
        return text.upper()

    @reach.tool
    async def note(text: str) -> None:
        noted.append(text)

    owner = await reach.session(context={"files": ["a"]})
    steps = [
        {"id": "m", "tool": "middle", "arguments": {"goal": "a"}},
        {"id": "u", "tool": "upper", "arguments": {"text": {"$from": "m"}}},
        {"tool": "note", "arguments": {"text": {"$from": "u"}}},
        {"tool": "note", "arguments": {"text": "its own"}, "after": ["m"]},
    ]
    paused = await owner.approve((await owner.run(steps, parallel=True)).approval.id)

    assert (paused.approval.arguments, noted) == ({"text": "DELETED A"}, ["its own"])
    assert (await owner.approve(paused.approval.id)).ok


async def test_cancelling_an_agent_withdraws_its_holds(open_reach):
    reach = await open_reach()
    boss = await boss_of(reach)
    calling = asyncio.create_task(boss.call("middle", {"goal": "a", "constraints": ["hang"]}))
    await until(reach.engine.approvals.pending)
    reach.engine.clock.advance(10)

    await boss.cancel((await calling).task.id)

    async def withdrawn():
        return not await reach.engine.approvals.pending()

    await until(withdrawn)


async def test_the_holds_of_an_agent_whose_process_died_are_withdrawn(open_reach):
    reach = await open_reach()
    boss = await boss_of(reach)
    calling = asyncio.create_task(boss.call("middle", {"goal": "a", "constraints": ["hang"]}))
    await until(reach.engine.approvals.pending)
    reach.engine.clock.advance(10)
    id = (await calling).task.id
    await reach.engine.store.database.change("UPDATE tasks SET process = ?", "0" * 16)

    assert (await boss.task(id)).error.code == "outcome_unknown"
    assert not await reach.engine.approvals.pending()


async def test_over_http_only_the_top_host_and_operators_decide(open_reach, deleted):
    reach = await open_reach()
    outcome = await (await boss_of(reach)).call("middle", {"goal": "a b"})
    first, second = (step.approval.id for step in outcome.steps)
    async with serving(reach) as url, httpx.AsyncClient(base_url=url, trust_env=False) as client:

        async def approve(id, key):
            headers = {"authorization": f"Bearer {key}-0123456789"}
            return (await client.post(f"/v1/approvals/{id}", json={"approve": True}, headers=headers)).status_code

        assert [await approve(first, key) for key in ("boss-key", "cleaner-host")] == [403, 403]
        assert [await approve(first, "boss-host"), await approve(second, "operator")] == [202, 200]
    assert deleted == ["a", "b"]


async def test_a_delegates_own_plan_goes_on_after_the_top_hosts_approval(open_reach, deleted):
    owner = await (await open_reach()).session(context={"files": ["a", "b"]})
    outcome = await owner.call("planner", {"goal": "Tidy"})

    assert outcome.approval.id in outcome.text
    assert len(outcome.text) < 50_000
    outcome = await owner.approve(outcome.approval.id)
    assert (outcome.approval.within, deleted) == (["planner"], ["a"])
    assert (await owner.approve(outcome.approval.id)).ok
    assert deleted == ["a", "b"]
