import asyncio

import pytest

from agentreach.core.errors import Declined, Failed, Interrupted
from tests.support.records import records
from tests.support.tools import Probe


@pytest.fixture
def writer(start):
    async def writer(probe, clock=None, **settings):
        reach = await start(clock=clock, agents={"a": {"grants": [{"tools": "*"}]}})
        await reach.register(probe.named("save", **settings))
        return reach, await reach.session("s")

    return writer


async def leave_while_running(session, probe, **options):
    call = asyncio.create_task(session.call("save", **options))
    await probe.entered.wait()
    call.cancel()
    await asyncio.wait([call])


async def test_one_key_is_one_write_across_duplicates_processes_and_restarts(writer):
    probe = Probe()
    (first, one), (second, other) = await writer(probe), await writer(probe)
    outcomes = await asyncio.gather(
        *(session.call("save", {"n": 1}, idempotency_key="k") for session in [one, other] * 4)
    )
    await first.close()
    await second.close()
    _, later = await writer(probe)
    outcomes.append(await later.call("save", {"n": 1}, idempotency_key="k"))
    assert [outcome.data for outcome in outcomes] == [{"run": 1}] * 9
    assert sum(not outcome.warnings for outcome in outcomes) == 1
    assert (await later.call("save", {"n": 2}, idempotency_key="k")).error.code == "conflict"


async def test_a_key_belongs_to_its_agent_and_session_and_lasts_a_day(writer, clock):
    reach, session = await writer(Probe(), clock)
    callers = [session, await reach.session("t"), await reach.session("s", agent="a"), session]
    assert [(await caller.call("save", idempotency_key="k")).data["run"] for caller in callers] == [1, 2, 3, 1]
    clock.advance(24 * 3600)
    assert (await session.call("save", idempotency_key="k")).data["run"] == 4


@pytest.mark.parametrize(
    ("failure", "second", "runs"),
    [(Declined("no"), None, 2), (Failed("half"), "upstream_error", 1), (Interrupted("lost"), "outcome_unknown", 1)],
)
async def test_only_a_call_that_may_have_run_is_replayed(writer, failure, second, runs):
    _, session = await writer(probe := Probe(failure))
    await session.call("save", idempotency_key="k")
    error = (await session.call("save", idempotency_key="k")).error
    assert (error and error.code, len(probe.calls)) == (second, runs)


async def test_a_request_whose_caller_left_does_not_run_after_its_key_was_told_that_nothing_ran(writer):
    reach, session = await writer(probe := Probe(Declined("no")).blocked())
    answered = asyncio.create_task(session.call("save", idempotency_key="k"))
    await probe.entered.wait()
    straggler = asyncio.create_task(session.call("save", idempotency_key="k"))
    await asyncio.sleep(0)
    straggler.cancel()
    probe.release.set()
    assert (await answered).error.executed == "no"
    await reach.close()
    assert len(probe.calls) == 1


async def test_a_keyed_write_runs_even_if_its_caller_leaves_at_once(writer):
    reach, session = await writer(probe := Probe())
    call = asyncio.create_task(session.call("save", idempotency_key="k"))
    await asyncio.sleep(0)
    call.cancel()
    await reach.close()
    assert len(probe.calls) == 1


async def test_a_repeat_of_a_write_in_doubt_is_held_for_ten_minutes(writer, clock):
    _, session = await writer(Probe(Interrupted("lost")), clock)
    await session.call("save", {"n": 1})
    assert "may already have taken effect" in (await session.call("save", {"n": 1})).approval.reason
    assert (await session.call("save", {"n": 2})).ok
    clock.advance(601)
    assert (await session.call("save", {"n": 1})).ok


async def test_a_deliberate_repeat_of_a_delivered_write_runs(writer):
    reach, session = await writer(probe := Probe())
    assert [(await session.call("save")).data["run"] for _ in range(2)] == [1, 2]
    await reach.close()
    assert (await (await writer(probe))[1].call("save")).data["run"] == 3


async def test_a_write_outlives_its_caller_whose_next_identical_call_gets_the_outcome_once(writer):
    reach, session = await writer(probe := Probe().blocked())
    await leave_while_running(session, probe)
    retry = asyncio.create_task(session.call("save"))
    probe.release.set()
    outcome = await retry
    assert (outcome.data, len(probe.calls)) == ({"run": 1}, 1)
    assert "never reached you" in outcome.warnings[0]
    assert (await session.call("save")).data == {"run": 2}
    first, replay, _ = sorted(await records(reach), key=lambda record: record["trace_id"])
    assert (first["status"], replay["replay_of"]) == ("ok", first["trace_id"])


async def test_closing_waits_for_a_write_and_its_outcome_is_still_owed(writer):
    reach, session = await writer(probe := Probe().blocked())
    await leave_while_running(session, probe)
    closing = asyncio.create_task(reach.close())
    probe.release.set()
    await closing
    assert (await (await writer(probe))[1].call("save")).data == {"run": 1}


async def test_recovery_leaves_a_live_processs_write_alone(writer):
    _, session = await writer(probe := Probe().blocked())
    call = asyncio.create_task(session.call("save"))
    await probe.entered.wait()
    newcomer, _ = await writer(Probe())
    assert [record["status"] for record in await records(newcomer)] == ["running"]
    probe.release.set()
    await call
    assert [record["status"] for record in await records(newcomer)] == ["ok"]


async def test_a_cached_read_never_crosses_callers(writer, clock):
    reach, session = await writer(Probe(), clock, effect="read", cache=60)
    callers = [session, session, await reach.session("t"), await reach.session("s", agent="a")]
    assert [(await caller.call("save")).data["run"] for caller in callers] == [1, 1, 2, 3]
    await session.update({"user": "someone else"})
    assert (await session.call("save")).data["run"] == 4
    clock.advance(61)
    assert (await session.call("save")).data["run"] == 5


async def test_a_repeat_that_runs_once_the_doubt_has_passed_withdraws_its_hold(writer, clock):
    _, session = await writer(probe := Probe(Interrupted("lost")), clock)
    await session.call("save")
    held = await session.call("save")
    clock.advance(601)
    assert (await session.call("save")).ok
    assert (await session.approve(held.approval.id)).error.code == "conflict"
    assert len(probe.calls) == 2
