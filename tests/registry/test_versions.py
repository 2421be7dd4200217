import asyncio
from decimal import Decimal

import pytest

from agentreach import CallError
from agentreach.core.clock import DAY
from agentreach.storage.audit import AuditQuery
from tests.registry.support import answer, call, says, spec
from tests.support.serving import until
from tests.support.tools import Probe, takes


async def test_a_session_keeps_the_version_it_first_saw_in_every_process(start):
    first = await start()
    await first.admin.register(spec(Decimal("0.10000000000000000001"), rate="9/minute", retry=1))
    await call(first, session="old")
    await first.session("idle")
    await first.admin.register(spec("two"))
    for reach in (first, await start()):
        assert await answer(reach, session="old") == Decimal("0.10000000000000000001")
        assert [await answer(reach, session=name) for name in ("idle", "new")] == ["two", "two"]


async def test_a_session_is_shown_the_version_that_it_runs(start):
    reach = await start()
    await reach.register(spec("apples"))
    session = await reach.session()
    await session.catalog()
    await reach.register(spec("apples and pears"))
    assert (await session.describe("t")).description == (await session.catalog())[0].description == "Says apples"
    assert (await session.tools())[0].description == "Says apples"
    assert (await session.find("apples")).candidates[0].summary == "Says apples"
    assert (await session.call("t")).data == "apples"


async def test_a_replaced_function_still_serves_its_sessions(start):
    reach, old, new = await start(), Probe(), Probe()
    await reach.register(old.named("get_it"))
    await call(reach, "get_it", "s")
    await reach.register(new.named("get_it", description="Better"))
    await call(reach, "get_it", "s")
    assert (len(old.calls), len(new.calls)) == (2, 0)


async def test_an_idle_session_loses_its_version(start, clock):
    reach = await start(clock=clock)
    await reach.admin.register(spec(1))
    await call(reach, session="s")
    await reach.admin.register(spec(2))
    for idle, expected in ((DAY, 1), (DAY, 1), (2 * DAY, 2)):
        clock.advance(idle)
        assert await answer(await start(clock=clock), session="s") == expected


async def test_an_old_version_evades_no_new_safeguard(start):
    reach = await start(agents={"a": {"grants": [{"tools": ["t"], "bind": {"user": {"context": "user"}}}]}})
    await reach.register(spec(1, input=takes(user="string")))
    session = await reach.session(agent="a", context={"user": "ann"})
    await session.call("t")
    await reach.register(spec(2, confirm=True))
    held = await session.call("t", {"user": "bob"})
    assert held.approval.arguments == {"user": "ann"}
    assert (await session.approve(held.approval.id)).data == 1


async def test_an_approval_of_a_withdrawn_version_is_refused(start):
    reach = await start()
    for data in (1, 2):
        await reach.admin.register(spec(data, confirm=True))
    held = await (session := await reach.session()).call("t")
    await reach.admin.rollback("t")
    assert (await session.approve(held.approval.id)).error.code == "conflict"


async def test_disabling_reaches_every_session_and_process(start):
    here, there = [await start(tools={"t": says(1)}) for _ in range(2)]
    await call(there, session="s")
    await here.admin.disable("t", by="ada")
    assert await answer(here, session="s") == "tool_not_found"
    await until(lambda: not there.engine.registry.tools)
    await there.admin.enable("t")
    assert await answer(there, session="s") == 1
    records = (await here.audit.query(AuditQuery(status="change"))).records
    assert [(each["operator"], each["action"]) for each in records] == [
        ("owner", "tool.enable"),
        ("ada", "tool.disable"),
    ]


async def test_rollback_moves_sessions_off_the_withdrawn_version_only(start):
    reach = await start()
    for data in (1, 2, 3):
        await reach.admin.register(spec(data))
        await call(reach, session=f"on {data}")
    assert await reach.admin.rollback("t") == 2
    for each in (reach, await start()):
        assert [await answer(each, session=name) for name in ("on 1", "on 2", "on 3", None)] == [1, 2, 2, 2]
    assert await reach.admin.rollback("t") == 1
    with pytest.raises(CallError, match="no earlier version"):
        await reach.admin.rollback("t")
    await reach.admin.register(spec(3))
    assert ((await call(reach)).version, await answer(reach, session="on 3")) == (4, 3)


async def test_rollback_cannot_bring_back_what_the_file_once_defined(start):
    await call(await start(tools={"t": {"effect": "read", "command": {"argv": ["true"]}}}))
    reach = await start()
    await reach.admin.register(spec(2))
    with pytest.raises(CallError, match="no earlier version"):
        await reach.admin.rollback("t")


async def test_raced_registrations_get_a_version_each_and_agree(start):
    both = [await start(), await start()]
    await asyncio.gather(*(reach.admin.register(spec(index)) for index, reach in enumerate(both)))
    assert [each.version for each in (await both[0].admin.reports.tool("t")).versions] == [2, 1]
    await until(lambda: both[0].engine.registry.named("t").version == both[1].engine.registry.named("t").version)


async def test_a_deprecated_tool_warns_once_its_time_has_come(start, clock):
    reach = await start(clock=clock, tools={"t": says(1, deprecate_after="2027-01-15")})
    assert (await call(reach)).warnings == []
    clock.advance(DAY)
    assert "deprecated since 2027-01-15" in (await call(reach)).text
