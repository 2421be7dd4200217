import asyncio
import itertools
import random

import pytest

from agentreach import Reach
from agentreach.core.errors import Interrupted
from tests.support.serving import serving

KEY = "h" * 32


def step(tool, id, **more):
    return {"id": id, "tool": tool, "arguments": {"id": id}, **more}


def statuses(outcome):
    return [report.status for report in outcome.steps]


@pytest.fixture
def events():
    return []


@pytest.fixture
def bench(start, events):
    """Opens a Reach whose tools note their start and end. `meet` ends only when a second `meet` has started."""

    async def bench(**sections):
        reach = await start(agents={"a": {"host_key": KEY, "grants": [{"tools": ["*"]}]}}, **sections)
        barrier = asyncio.Barrier(2)

        async def work(id: str) -> str:
            events.append(f"+{id}")
            await asyncio.sleep(0.002)
            events.append(f"-{id}")
            if id == "fails":
                raise ValueError("It broke.")
            if id == "doubt":
                raise Interrupted("The connection was lost.")
            return id

        async def meet(id: str) -> str:
            await barrier.wait()
            return id

        for name, effect in {"look": "read", "edit": "write", "wipe": "destructive"}.items():
            reach.tool(name=name, effect=effect)(work)
        reach.tool(name="meet", effect="write", timeout=5)(meet)
        reach.tool(name="glance", effect="read", timeout=5)(meet)
        return reach

    return bench


@pytest.fixture(params=["embedded", "remote"])
async def session(request, bench):
    reach = await bench()
    if request.param == "embedded":
        yield await reach.session("s", agent="a")
        return
    async with serving(reach) as url, Reach.connect(url, key=KEY) as remote:
        yield await remote.session("s", agent="a")


def in_turn(*ids):
    return [f"{sign}{id}" for id in ids for sign in "+-"]


async def test_writes_run_alone_and_neighbouring_reads_run_together(session, events):
    steps = [step("look", "a"), step("edit", "b"), step("edit", "c"), step("glance", "d"), step("glance", "e")]
    assert (await session.run([*steps, step("look", "f"), step("edit", "g")])).ok
    assert events == in_turn(*"abcfg")


async def test_parallel_lets_writes_overlap(session):
    assert (await session.run([step("meet", "a"), step("meet", "b")], parallel=True)).ok
    assert (await session.use("run_plan", {"steps": [step("meet", "c"), step("meet", "d")], "parallel": True})).ok


async def test_a_saved_plan_keeps_its_order_unless_it_is_parallel(bench, events):
    together = {"plan": {"parallel": True, "steps": [step("meet", "a"), step("meet", "b")]}}
    reach = await bench(tools={"together": together, "ordered": {"plan": [step("edit", "a"), step("edit", "b")]}})
    session = await reach.session()
    assert (await session.call("together")).ok
    assert (await session.call("ordered")).ok
    assert events == in_turn("a", "b")


@pytest.mark.parametrize(("id", "executed"), [("fails", "yes"), ("doubt", "unknown")])
async def test_a_write_that_fails_or_is_in_doubt_stops_later_writes_but_not_reads(bench, id, executed):
    session = await (await bench()).session()
    outcome = await session.run([step("edit", id), step("edit", "b"), step("look", "c"), step("edit", "d")])
    assert (statuses(outcome), outcome.executed) == (["error", "not_run", "ok", "not_run"], executed)


async def test_a_failed_read_stops_writes_only_from_the_one_that_needs_it(bench):
    session = await (await bench()).session()
    steps = [step("look", "fails"), step("edit", "b"), step("edit", "c", after=["fails"]), step("edit", "d")]
    assert statuses(await session.run(steps)) == ["error", "ok", "not_run", "not_run"]


async def test_a_held_write_pauses_later_steps_and_the_order_outlives_a_restart(bench, events):
    reach = await bench()
    steps = [step("wipe", "a"), step("look", "b"), step("edit", "c"), step("edit", "d")]
    held = await (await reach.session("s")).run(steps)
    assert (statuses(held), events) == (["needs_approval", "not_run", "not_run", "not_run"], [])
    await reach.close()
    assert (await (await (await bench()).session("s")).approve(held.approval.id)).ok
    assert events == in_turn(*"abcd")


@pytest.mark.parametrize(
    ("steps", "order"),
    [
        ([step("edit", "a", after=["c"]), step("edit", "b"), step("look", "c")], "cab"),
        ([step("look", "a", after=["c"]), step("edit", "b"), step("edit", "c")], "bca"),
        ([{"id": "a", "tool": "edit", "arguments": {"id": {"$from": "b"}}}, step("edit", "b")], "bb"),
    ],
)
async def test_a_reference_to_a_later_step_changes_no_more_of_the_order_than_it_must(bench, events, steps, order):
    assert (await (await (await bench()).session()).run(steps)).ok
    assert events == in_turn(*order)


async def test_any_plan_without_a_cycle_ends_and_no_write_overlaps_anything(bench, events):
    session, rng = await (await bench()).session(), random.Random(1)
    for _ in range(20):
        ids, tools = rng.sample("abcdef", 6), {id: rng.choice(["look", "edit"]) for id in "abcdef"}
        after = {id: [other for other in ids[:at] if rng.random() < 0.2] for at, id in enumerate(ids)}
        events.clear()
        assert statuses(await session.run([step(tools[id], id, after=after[id]) for id in "abcdef"])) == ["ok"] * 6
        for first, second in itertools.permutations(ids, 2):
            ended, started = events.index(f"-{first}"), events.index(f"+{second}")
            assert ended < started or first not in after[second]
            assert ended < started or tools[first] == "look" or events.index(f"-{second}") < events.index(f"+{first}")


async def test_parallel_must_be_a_boolean_and_a_step_may_hold_nulls(bench):
    session = await (await bench()).session()
    assert (await session.run([step("edit", "a")], parallel="no")).error.code == "invalid_params"
    assert (await session.use("run_plan", {"steps": [step("edit", "a", after=None)]})).ok


def reply(*calls):
    return [
        {"type": "tool_use", "id": f"c{at}", "name": name, "input": given} for at, (name, given) in enumerate(calls)
    ]


def direct(tool, id):
    return tool, {"id": id}


def wrapped(tool, id):
    return "call_tool", {"tool": tool, "arguments": {"id": id}}


def planned(tool, id):
    return "run_plan", {"steps": [step(tool, id)]}


@pytest.mark.parametrize("form", [direct, wrapped, planned])
async def test_the_writes_in_a_reply_keep_their_order_and_its_reads_run_together(session, events, form):
    calls = [form("look", "a"), form("edit", "b"), form("edit", "c"), form("glance", "d"), form("glance", "e")]
    turn = await session.respond("anthropic", reply(*calls, direct("edit", "f")))
    assert all(outcome.ok for outcome in turn.outcomes)
    assert events == in_turn(*"abcf")


async def test_the_calls_behind_a_held_write_run_once_it_is_decided(session, events):
    calls = [direct("wipe", "a"), wrapped("edit", "b"), direct("wipe", "c"), direct("look", "d"), direct("edit", "e")]
    turn = await session.respond("anthropic", reply(*calls))
    assert (events, [outcome.executed for outcome in turn.outcomes]) == ([], ["no"] * 5)
    for approved in (True, False):
        [approval] = turn.held
        await turn.decide(approval.id, approved)
    assert events == in_turn(*"abd")
    assert [outcome.ok for outcome in turn.outcomes] == [True, True, False, True, False]


@pytest.mark.parametrize("id", ["fails", "doubt"])
async def test_a_write_behind_a_failed_one_in_a_reply_is_not_sent_and_is_on_record(session, events, id):
    turn = await session.respond("anthropic", reply(direct("edit", id), direct("edit", "b"), direct("look", "c")))
    assert events == in_turn(id, "c")
    assert turn.outcomes[1].text.startswith("Not run")
    assert turn.outcomes[1].trace_id


async def test_a_paused_call_that_the_model_has_sent_again_does_not_run_twice(session, events):
    turn = await session.respond("anthropic", reply(direct("wipe", "a"), direct("edit", "b")))
    await session.respond("anthropic", reply(direct("edit", "b")))
    await turn.decide(turn.held[0].id, True)
    assert events == in_turn("b", "a")


@pytest.mark.parametrize("form", [direct, wrapped, planned])
async def test_hold_keeps_a_write_that_needs_no_approval_waiting_for_one(session, events, form):
    held = await session.use(*form("edit", "a"), hold=True)
    assert events == []
    assert (await session.approve(held.approval.id)).ok
    assert events == in_turn("a")
