"""One caller's load and failures leave the others served."""

import asyncio
import threading
from unittest.mock import patch

import pytest

from agentreach.core import limits
from agentreach.core.errors import Busy, Interrupted, Unreachable
from agentreach.execution.concurrency import LoadShedder
from agentreach.util.threads import Workers, run_in_thread
from tests.support.serving import until
from tests.support.tools import Probe

AGENTS = {name: {"grants": [{"tools": ["*"]}]} for name in "abc"}
with_and_without_redis = pytest.mark.parametrize("backing", ["sqlite", "sqlite+redis"])


@pytest.fixture
async def reach(start, clock):
    return await start(clock=clock, agents=AGENTS)


@pytest.fixture
async def code(reach):
    """`await code("a1")` calls as session 1 of agent a, and gives the error's code."""

    async def code(who):
        session = await reach.session(who, agent=who[0], interface="rest")
        return (error := (await session.call("work", {"by": who})).error) and error.code

    return code


async def arriving(code, probe, callers):
    """Starts a call for each caller, once the call before has reached the back end or its queue."""
    calls, earlier = [], len(probe.calls)
    with patch.object(LoadShedder, "join", autospec=True, side_effect=LoadShedder.join) as join:
        for who in callers:
            calls.append(asyncio.create_task(code(who)))
            await until(lambda: len(probe.calls) + join.call_count == earlier + len(calls))
    return calls


async def test_a_queue_serves_agents_in_turn_and_then_their_sessions(reach, code):
    await reach.register((probe := Probe().blocked()).named("work", effect="read", concurrency=1))
    calls = await arriving(code, probe, ["a1", "a1", "a1", "a2", "a3", "b1", "b1"])
    probe.release.set()
    await asyncio.gather(*calls)
    assert [call["by"] for call in probe.calls] == ["a1", "a1", "b1", "a2", "b1", "a3", "a1"]


async def test_an_agents_slow_calls_leave_slots_for_another_agent_that_uses_the_back_end(reach, code):
    await reach.register((probe := Probe()).named("work", effect="read"))
    assert await code("b1") is None
    probe.blocked()
    calls = await arriving(code, probe, [f"a{n}" for n in range(30)] + ["b1", "b2", "b3"])
    assert [call["by"][0] for call in probe.calls[1:]] == ["a"] * 18 + ["b"] * 2
    probe.release.set()
    assert await asyncio.gather(*calls) == [None] * 33


DELEGATING = """
import asyncio
from agentreach import Session, tool

all_running = asyncio.Barrier(20)

@tool(effect="read")
async def inner() -> int:
    return 1

@tool(effect="read")
async def outer(session: Session) -> int:
    await all_running.wait()
    return (await session.call("inner")).data
"""


async def test_functions_that_call_another_of_their_source_do_not_take_its_slots(start, tmp_path):
    (file := tmp_path / "tools.py").write_text(DELEGATING)
    source = {"python": str(file), "prefix": "", "overrides": {"outer": {"agent": "a"}}}
    session = await (await start(agents=AGENTS, sources={"own": source})).session()
    assert [outcome.data for outcome in await asyncio.gather(*(session.call("outer") for _ in range(20)))] == [1] * 20


async def test_a_full_queue_refuses_the_agent_that_filled_it(reach, code, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_CALLS", 3)
    await reach.register((probe := Probe().blocked()).named("work", effect="read", concurrency=1))
    calls = await arriving(code, probe, ["a1", "a2", "a3", "a4", "b1"])
    probe.release.set()
    assert await asyncio.gather(*calls) == [None, None, None, "rate_limited", None]


@with_and_without_redis
@pytest.mark.parametrize("failure", [Interrupted("500"), Busy("429")])
async def test_a_sessions_failures_open_the_breaker_for_that_session_alone(reach, code, clock, failure):
    await reach.register(Probe(*[failure] * 11).named("work", effect="read", retry=0))
    assert [await code("a1") for _ in range(11)] == ["upstream_error"] * 10 + ["circuit_open"]
    assert [await code(who) for who in ("b1", "b1", "a2", "a1")] == ["upstream_error", None, None, "circuit_open"]
    clock.advance(30)
    assert await code("a1") is None
    assert await reach.engine.observability.open_breakers() == []


@with_and_without_redis
async def test_new_sessions_do_not_escape_the_breaker_or_open_it_for_another_agent(reach, code):
    await reach.register(Probe(*[Interrupted("500")] * 10).named("work", effect="read", retry=0))
    assert [await code(f"a{n}") for n in range(11)] == ["upstream_error"] * 10 + ["circuit_open"]
    assert await code("b1") is None


@with_and_without_redis
@pytest.mark.parametrize(
    ("failure", "callers"), [(Interrupted("500"), ["a1", "b1"] * 5), (Unreachable(""), ["a1"] * 10)]
)
async def test_a_back_end_that_is_down_opens_the_breaker_for_all(reach, code, clock, failure, callers):
    await reach.register(Probe(*[failure] * 10).named("work", effect="read", retry=0))
    assert "circuit_open" not in [await code(who) for who in callers]
    assert await code("c1") == "circuit_open"
    clock.advance(30)
    assert await code("c1") is None


@pytest.mark.parametrize("run", [run_in_thread, Workers().run], ids=["calls", "queries"])
async def test_a_session_that_fills_its_threads_holds_up_nobody_else(reach, run):
    release, submitted = threading.Event(), []

    @reach.tool(effect="read")
    async def work(blocks: int = 0) -> bool:
        blocked = asyncio.gather(*(run(release.wait, 30) for _ in range(blocks)))
        submitted.append(await asyncio.sleep(0))
        await blocked
        return await run(release.is_set)

    busy, *others = [await reach.session(who, agent=who[0]) for who in ("a1", "a2", "b1")]
    filling = asyncio.create_task(busy.call("work", {"blocks": 100}))
    try:
        await until(lambda: submitted)
        assert [(await session.call("work")).data for session in others] == [False, False]
        assert not await run_in_thread(release.is_set), "Reach's own work waited"
    finally:
        release.set()
    assert (await filling).data is True
