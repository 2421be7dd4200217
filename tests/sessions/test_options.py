"""Public methods take only their documented options, and a lent session has no way round the gate."""

import pytest

from agentreach import BlockingReach, Reach, Session
from agentreach.core.call import Decision
from tests.support.serving import serving
from tests.support.tools import Probe, takes

APPROVED = Decision("ap_1", True, "me", "sdk", 0)
UNDOCUMENTED = [{"decision": APPROVED}, {"route": "plan"}, {"version": 1}, {"facts": {}}, {"patient": True}]


async def refuses_undocumented_options(session):
    async def stream(**options):
        return [event async for event in session.stream("wipe", {}, **options)]

    for options in UNDOCUMENTED:
        for method in (
            lambda **options: session.call("wipe", {}, **options),
            lambda **options: session.use("wipe", {}, **options),
            lambda **options: session.run([{"id": "a", "tool": "wipe"}], **options),
            stream,
        ):
            with pytest.raises(TypeError, match=f"'{next(iter(options))}' is not an option"):
                await method(**options)


async def test_embedded_remote_and_lent_sessions_refuse_undocumented_options(start):
    reach, probe = await start(operator_key="admin-key"), Probe()
    await reach.register(probe.named("wipe", effect="destructive"))

    @reach.tool
    async def outer(session: Session) -> str:
        await refuses_undocumented_options(session)
        return "refused"

    session = await reach.session()
    await refuses_undocumented_options(session)
    assert (await session.call("outer")).data == "refused"
    async with serving(reach) as url, Reach.connect(url, key="admin-key") as remote:
        await refuses_undocumented_options(await remote.session("s"))
    assert probe.calls == []


def test_a_blocking_session_refuses_undocumented_options():
    with BlockingReach(store="memory", routing={"model": "none"}) as reach, pytest.raises(TypeError, match="decision"):
        reach.session().use("wipe", {}, decision=APPROVED)


async def test_a_tool_cannot_reach_the_engine_or_change_what_binds_it(start):
    grants = [{"tools": "*", "bind": {"orders": {"context": "orders"}}}]
    reach = await start(agents={"a": {"grants": grants}})
    await reach.register(Probe().named("count", effect="read", input=takes(n="integer")))

    @reach.tool
    async def outer(orders: list[str], session: Session) -> list[str]:
        orders.append("B2")
        (await session.describe("count")).input["properties"].clear()
        inner = ("submit", "decider", "services", "caller", "context", "interface", "approve", "update", "token", "set")
        return [name for name in inner if hasattr(session, name)]

    session = await reach.session("s", agent="a", context={"orders": ["A1"]})
    assert (await session.call("outer")).data == []
    assert session.context == {"orders": ["A1"]}
    assert (await session.call("count", {"n": 1})).ok
