import pytest
from aiohttp import web

from agentreach import ReachError
from agentreach.provider import provide
from agentreach.testing import FakeClock
from tests.registry.support import answer, call, says, spec
from tests.support.serving import until

PROVIDERS = {"pay": {"key": "pay-key", "prefix": "pay_"}}


async def found(reach, text):
    return [each.name for each in (await (await reach.session()).find(text)).candidates]


async def test_a_silent_providers_tool_fails_at_once_leaves_routing_and_returns(api, start, clock):
    request = await api(providers=PROVIDERS, clock=clock)
    tool = spec("invoices", "pay_list", fallback={"message": "Ask at the desk."}, confirm=True)
    await request("POST", "tools", tool, "pay-key")
    other = await start(providers=PROVIDERS, clock=clock)
    clock.advance(90)
    assert await found(other, "invoices") == ["pay_list"]
    clock.advance(1)
    error = (await call(other, "pay_list")).error
    assert (error.code, error.message, error.executed) == ("tool_offline", "Ask at the desk.", "no")
    assert await found(other, "invoices") == []
    await request("POST", "heartbeat", key="pay-key")
    assert await until(lambda: found(other, "invoices")) == ["pay_list"]


async def test_the_sdk_sends_a_providers_heartbeats(api, clock):
    request, own_clock = await api(providers=PROVIDERS, clock=clock), FakeClock()
    registry = request.reach.engine.registry
    async with provide(request.url, spec(1, "pay_a"), key="pay-key", clock=own_clock):
        clock.advance(100)
        assert await answer(request.reach, "pay_a") == "tool_offline"
        await until(lambda: own_clock.advance(30) or registry.online(registry.named("pay_a")))
    with pytest.raises(ReachError, match="start with 'pay_'"):
        async with provide(request.url, spec(1), key="pay-key"):
            pass


async def test_a_failing_probe_sends_calls_to_the_fallback_until_it_passes(start, backend, clock):
    status, alerts = 503, []

    async def health(_):
        return web.Response(status=status)

    tools = {"t": says("own", health=await backend(health), fallback={"tool": "spare"}), "spare": says("spare")}
    reach = await start(clock=clock, tools=tools)
    reach.engine.registry.watch(lambda *alert: alerts.append(alert))
    await until(lambda: clock.advance(30) or alerts)
    assert alerts == [("tool.offline", "t", {"reason": "its health probe gets HTTP 503"})]
    assert await answer(reach) == "spare"
    status = 200
    await until(lambda: clock.advance(30) or reach.engine.registry.online(reach.engine.registry.named("t")))
    assert await answer(reach) == "own"
