"""What only a session on a server meets: keys, and a network that fails."""

import asyncio

import aiohttp
import pytest
from aiohttp import web

from agentreach import BlockingReach, ConfigError, Reach, ReachError, ToolSpec
from agentreach.storage.audit import AuditQuery
from tests.support.docs import examples, run_example
from tests.support.relay import Relay
from tests.support.serving import upstream


@pytest.fixture
async def relay(url):
    relay = await Relay(int(url.rpartition(":")[2])).start()
    yield relay
    await relay.stop()


@pytest.fixture
async def relayed(relay, connect):
    return await (await connect("host-key", f"http://127.0.0.1:{relay.port}")).session()


async def test_an_agent_key_gets_a_session_of_its_own_and_no_say_over_it(shop, connect):
    await shop.reach.session("s", agent="support", context={"orders": ["A1"]})
    reach = await connect("agent-key")
    session = await reach.session("s")
    assert (await session.call("query_order", {"order_id": "A1"})).error.code == "forbidden"
    await session.call("echo", {"value": 3}, save_as="three")
    assert await session.get("three") == 3
    held = await session.call("refund", {"amount": 1})
    assert "host key" in (await session.approve(held.approval.id)).text
    for attempt in (reach.session(context={}), reach.session(on_approval=bool), session.update({}), session.token()):
        with pytest.raises(ReachError, match="host key"):
            await attempt


async def test_only_the_admin_acts_as_another_agent_and_the_audit_says_so(shop, connect):
    with pytest.raises(ReachError, match="This key is for 'other'"):
        await (await connect("other-key")).session(agent="support")
    outcome = await (await (await connect("admin-key")).session(agent="support")).call("echo", {"value": 1})
    (record,) = (await shop.reach.audit.query(AuditQuery(trace_id=outcome.trace_id))).records
    assert (record["agent"], record["operator"]) == ("support", "admin")


async def test_a_token_opens_no_other_session(shop, connect):
    reach = await connect(await (await shop.reach.session("s", agent="support")).token())
    with pytest.raises(ReachError, match="for the session 's'"):
        await reach.session("t")


async def test_the_admin_registers_specs(connect):
    reach, spec = await connect("admin-key"), {"name": "ping", "effect": "read", "mock": {"data": "pong"}}
    await reach.register(spec, ToolSpec(**spec | {"name": "ping2"}))
    assert (await (await reach.session()).call("ping2")).data == "pong"
    with pytest.raises(ConfigError, match="1 before it"):
        await reach.register(spec, {"name": "bad"})
    with pytest.raises(ReachError, match="functions"):
        await reach.register(print)
    with pytest.raises(ReachError, match="admin"):
        await (await connect("host-key")).register(spec)


@pytest.mark.parametrize("options", [{}, {"on_progress": print}])
async def test_a_write_whose_connection_breaks_is_unknown_and_is_not_sent_again(shop, relay, relayed, options):
    calling = asyncio.create_task(relayed.call("note", {"text": "a"}, **options))
    await shop.started.wait()
    await relay.cut()
    outcome = await calling
    assert (outcome.error.code, outcome.executed, shop.notes) == ("outcome_unknown", "unknown", ["a"])


async def test_a_write_whose_answer_a_proxy_lost_is_held_when_it_is_made_again(shop, url, connect):
    losing = [True]

    async def proxy(request):
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        async with aiohttp.request(
            request.method, url + request.path, data=await request.read(), headers=headers
        ) as sent:
            answer = web.json_response(await sent.json(), status=sent.status)
        return web.Response(status=502) if request.path == "/v1/call" and losing and losing.pop() else answer

    shop.release.set()
    async with upstream(proxy) as front:
        session = await (await connect("host-key", front)).session()
        assert (await session.call("note", {"text": "a"})).error.code == "outcome_unknown"
        held = await session.call("note", {"text": "a"})
        assert "may already have taken effect" in held.approval.reason
        assert (await session.call("note", {"text": "b"})).ok
        assert shop.notes == ["a", "b"]
        assert (await session.approve(held.approval.id)).ok


async def test_under_an_idempotency_key_it_is_sent_again_and_runs_once(shop, relay, relayed):
    calling = asyncio.create_task(relayed.call("note", {"text": "a"}, idempotency_key="k"))
    await shop.started.wait()
    await relay.cut()
    shop.release.set()
    assert ((await calling).data, shop.notes) == ("noted", ["a"])


async def test_a_resend_that_cannot_connect_does_not_say_that_nothing_ran(shop, relay, relayed):
    calling = asyncio.create_task(relayed.call("note", {"text": "a"}, idempotency_key="k"))
    await shop.started.wait()
    await relay.stop()
    assert (await calling).error.code == "outcome_unknown"
    unsent = await relayed.call("note", {"text": "b"})
    assert (unsent.error.code, unsent.executed) == ("tool_offline", "no")
    with pytest.raises(ReachError, match="Could not connect"):
        await relayed.find("anything")


async def test_a_read_whose_connection_breaks_is_sent_again(shop, relay, connect):
    @shop.reach.tool(effect="read")
    async def look():
        if not shop.started.is_set():
            shop.started.set()
            await relay.cut()
        return "seen"

    session = await (await connect("admin-key", f"http://127.0.0.1:{relay.port}")).session()
    assert (await session.call("look")).data == "seen"


@pytest.mark.parametrize(("status", "executed"), [(200, "unknown"), (502, "unknown"), (404, "no"), (308, "no")])
async def test_a_proxys_own_answer_is_never_taken_for_an_outcome(status, executed):
    async def proxy(request):
        if request.path == "/v1/session":
            return web.json_response({"id": "s", "agent": None, "context": None})
        return web.json_response({"message": "from the proxy"}, status=status)

    async with upstream(proxy) as url, Reach.connect(url, key="k") as reach:
        outcome = await (await reach.session()).call("note")
    assert (outcome.status, outcome.executed) == ("error", executed)


@pytest.mark.parametrize(("url", "key"), [("localhost:1", "k"), ("http://", "k"), ("http://127.0.0.1:1", "密")])
def test_a_bad_url_or_key_is_refused_at_once(url, key):
    with pytest.raises(ReachError):
        Reach.connect(url, key=key)


async def test_a_script_connects_without_await(url):
    def script():
        with BlockingReach.connect(url, key="host-key") as reach:
            session = reach.session()
            return session.approve(session.call("refund", {"amount": 1}).approval.id).data

    assert await asyncio.to_thread(script) == "refunded"


async def test_the_manuals_example_runs(url):
    code = examples("docs/python.md", "python", "Against a server")[0].replace("http://127.0.0.1:8787", url)
    assert (await run_example(code, Reach=Reach, host_key="host-key"))["outcome"].ok
