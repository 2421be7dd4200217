import asyncio

import pytest

from agentreach.core.errors import Busy, Declined, Failed, Interrupted, Unreachable
from agentreach.testing import flaky_tool, slow_tool
from tests.support.records import records
from tests.support.tools import Probe, takes

LOST, DOWN, BUSY, NO = Interrupted("lost"), Unreachable("down"), Busy("busy"), Declined("no such order")


@pytest.mark.parametrize(
    ("settings", "failures", "attempts", "code", "executed"),
    [
        ({"effect": "read"}, [LOST, BUSY, DOWN], 4, None, "yes"),
        ({"effect": "read"}, [LOST] * 9, 4, "upstream_error", "unknown"),
        ({"effect": "read", "retry": 0}, [DOWN], 1, "tool_offline", "no"),
        ({"effect": "read"}, [NO], 1, "upstream_error", "no"),
        ({}, [DOWN, DOWN], 3, None, "yes"),
        ({}, [DOWN] * 9, 4, "tool_offline", "no"),
        ({}, [BUSY], 1, "upstream_error", "no"),
        ({}, [LOST], 1, "outcome_unknown", "unknown"),
        ({}, [Failed("half done")], 1, "upstream_error", "yes"),
        ({}, [asyncio.CancelledError()], 1, "outcome_unknown", "unknown"),
        ({"effect": "read"}, [asyncio.CancelledError()], 1, "upstream_error", "unknown"),
        ({"idempotency": "key"}, [LOST, LOST], 3, None, "yes"),
        ({"idempotency": "key"}, [LOST, DOWN, DOWN, DOWN], 4, "outcome_unknown", "unknown"),
        ({"idempotency": "key"}, [LOST, NO], 2, "outcome_unknown", "unknown"),
    ],
)
async def test_retries_follow_the_idempotency_class(start, clock, settings, failures, attempts, code, executed):
    reach, probe = await start(clock=clock), Probe(*failures)
    await reach.register(probe.named("work", **{"timeout": 1000, **settings}))
    outcome = await clock.run((await reach.session()).call("work"), step=1)
    assert (len(probe.calls), outcome.error and outcome.error.code, outcome.executed) == (attempts, code, executed)
    assert len((await records(reach))[0]["attempts"]) == attempts


async def test_every_attempt_sends_the_one_key_that_is_on_record(start, clock):
    reach, probe = await start(clock=clock), Probe(LOST)
    schema = {**takes(request_id="string"), "required": ["request_id"]}
    await reach.register(
        probe.named("work", input=schema, timeout=1000, idempotency="key", idempotency_key={"argument": "request_id"})
    )
    session = await reach.session()
    assert (await session.describe("work")).input["properties"] == {}
    for _ in range(2):
        await clock.run(session.call("work"))
    first, second = (record["upstream_key"] for record in await records(reach, tool="work"))
    assert [call["request_id"] for call in probe.calls] == [first, first, second]
    assert first != second


async def test_retry_after_is_honoured_and_passed_on_when_there_is_no_time_for_it(start, clock):
    reach, probe = await start(clock=clock), Probe(Busy("busy", retry_after=30), None, Busy("busy", retry_after=3000))
    await reach.register(probe.named("work", effect="read", timeout=1000))
    session, before = await reach.session(), clock.now()
    assert (await clock.run(session.call("work"), step=2)).ok
    assert clock.now() - before >= 30
    assert (await session.call("work")).error.retry_after == 3000


@pytest.mark.parametrize(("effect", "seconds", "code"), [("read", 5, "timeout"), ("write", 15, "outcome_unknown")])
async def test_a_timeout_says_how_to_raise_it(start, clock, effect, seconds, code):
    reach, probe = await start(clock=clock), Probe().blocked()
    await reach.register(probe.named("work", effect=effect))
    call = asyncio.create_task((await reach.session()).call("work"))
    await probe.entered.wait()
    clock.advance(seconds)
    error = (await call).error
    assert (error.code, error.executed, len(probe.calls)) == (code, "unknown", 1)
    assert f"within {seconds} s" in error.message
    assert "`timeout`" in error.message


async def test_the_testing_tools_are_flaky_and_slow(start, clock):
    reach = await start(clock=clock)
    await reach.register(flaky_tool(failures=2, timeout=1000), slow_tool(seconds=1000))
    session = await reach.session()
    assert (await clock.run(session.call("flaky"))).data == 3
    assert (await clock.run(session.call("slow"), step=1)).error.code == "timeout"
