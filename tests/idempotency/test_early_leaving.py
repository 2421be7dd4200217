"""A caller leaves at an awkward moment, and repeats its write at once."""

import asyncio

import pytest

from agentreach.approvals.approver import Approver
from tests.support.tools import Probe

WAYS = {
    "call": lambda session, arguments: session.call("save", arguments),
    "task": lambda session, arguments: session.call("job", arguments),
    "plan": lambda session, arguments: session.run([{"id": "a", "tool": "save", "arguments": arguments}]),
}


async def leave(work, turns=0, *, once=None):
    """Cancels `work` after an event and some turns of the loop. False if it had ended by then."""
    task = asyncio.create_task(work)
    if once:
        await once.wait()
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    return task.cancelled()


async def two_servers(start, *tools):
    sessions = []
    for _ in range(2):
        reach = await start()
        await reach.register(*tools)
        await reach.engine.store.peers.join(serving=True, workers=2)
        sessions.append(await reach.session("user"))
    return sessions


@pytest.mark.parametrize("way", WAYS)
async def test_a_write_left_before_it_was_journalled_and_then_repeated_runs_once(start, way):
    reach, probe = await start(), Probe()
    await reach.register(probe.named("save"), probe.named("job", task=True))
    session = await reach.session()
    for turns in (1, 2, 3):
        await leave(WAYS[way](session, {"turns": turns}), turns)
        assert (await WAYS[way](session, {"turns": turns})).ok
    await reach.close()
    assert probe.calls == [{"turns": turns} for turns in (1, 2, 3)]


async def test_identical_writes_whose_callers_stay_all_run(start):
    reach, probe = await start(), Probe()
    await reach.register(probe.named("save"))
    session = await reach.session()
    await asyncio.gather(*(session.call("save") for _ in range(3)))
    assert len(probe.calls) == 3


@pytest.mark.parametrize("way", WAYS)
async def test_a_write_left_on_one_server_and_repeated_on_another_runs_once(start, way):
    probe = Probe()
    first, second = await two_servers(start, probe.named("save"), probe.named("job", task=True))
    for turns in (1, 2, 3):
        await leave(WAYS[way](first, {"turns": turns}), turns)
        assert (await WAYS[way](second, {"turns": turns})).ok
    await first.engine.store.database.write()
    await asyncio.sleep(0.05)
    assert probe.calls == [{"turns": turns} for turns in (1, 2, 3)]


async def test_a_write_left_in_one_program_and_repeated_in_another_runs_once(start):
    probe, programs = Probe(), [await start(), await start()]
    for reach in programs:
        await reach.register(probe.named("save"))
    first, second = [await reach.session("user") for reach in programs]
    table, go_on = programs[0].engine.pipeline.journal.table, asyncio.Event()
    send, reached = table.send, asyncio.Event()

    async def slow_commit(*arguments):
        reached.set()
        await go_on.wait()
        await send(*arguments)

    table.send = slow_commit
    await leave(first.call("save"), once=reached)
    assert (await second.call("save")).ok
    go_on.set()
    await programs[0].close()
    assert len(probe.calls) == 1


async def test_an_outcome_is_owed_again_when_its_repeat_leaves_at_the_last_moment(start):
    reach, probe = await start(), Probe().blocked()
    await reach.register(probe.named("save"))
    session, recorded = await reach.session(), asyncio.Event()
    await leave(session.call("save"), once=probe.entered)
    probe.release.set()
    reach.audit.watch(lambda call, _: call.replay_of and recorded.set())
    assert await leave(session.call("save"), once=recorded)
    assert (await session.call("save")).data == {"run": 1}


async def test_a_write_approved_by_callback_is_not_run_again_when_its_caller_leaves(start):
    reach, probe, asked = await start(), Probe().blocked(), []
    await reach.register(probe.named("wipe", effect="destructive"))
    session = await reach.session(on_approval=lambda approval: asked.append(approval) or True)
    await leave(session.call("wipe"), once=probe.entered)
    repeat = asyncio.create_task(session.call("wipe"))
    await asyncio.wait([repeat], timeout=0.1)
    probe.release.set()
    assert (await repeat).data == {"run": 1}
    assert len(asked) == 1
    assert (await session.call("wipe")).data == {"run": 2}


async def test_a_repeat_that_races_its_approval_is_not_held_a_second_time(start):
    reach, probe = await start(), Probe()
    await reach.register(probe.named("wipe", effect="destructive"))
    session, confirm = await reach.session(), reach.engine.pipeline.approval
    held, hold = await session.call("wipe"), confirm._hold

    async def just_too_late(*arguments):
        confirm._hold = hold
        await reach.engine.approvals.decide(held.approval.id, True, Approver("Ada", "console", roles=["approver"]))
        return await hold(*arguments)

    confirm._hold = just_too_late
    assert (await session.call("wipe")).data == {"run": 1}
    assert await reach.engine.approvals.pending() == []


@pytest.mark.parametrize("key", [None, "k"])
async def test_a_repeat_gets_the_task_that_the_first_call_is_about_to_become(start, key):
    reach, probe = await start(), Probe().blocked()
    await reach.register(probe.named("job", task={"wait": 0.2}))
    session = await reach.session()
    await leave(session.call("job", idempotency_key=key), once=probe.entered)
    repeat = await asyncio.wait_for(session.call("job", idempotency_key=key), 10)
    probe.release.set()
    assert (await session.task(repeat.task.id, wait=None)).data == {"run": 1}


@pytest.mark.parametrize("name", ["read_result", "run_plan", "ask"])
async def test_a_request_left_before_it_reached_the_pipeline_is_on_record(start, name):
    reach, recorded = await start(), []
    await reach.register({"name": "rows", "effect": "read", "mock": {"data": [1, 2, 3]}}, Probe().named("save"))
    session = await reach.session()
    await session.call("rows", save_as="rows")
    reach.audit.watch(lambda call, _: recorded.append(call.name))
    ways = {
        "read_result": lambda: session.read("rows"),
        "run_plan": lambda: WAYS["plan"](session, {}),
        "ask": lambda: session.ask("show the rows"),
    }
    assert await leave(ways[name](), 1)
    assert recorded == [name]


async def test_a_write_that_comes_once_reach_has_stopped_waiting_is_not_sent(start):
    reach, probe = await start(), Probe()
    await reach.register(probe.named("save"))
    session = await reach.session()
    await reach.engine.pipeline.close()
    error = (await session.call("save")).error
    assert (error.code, error.executed, probe.calls) == ("tool_offline", "no", [])
