import asyncio
import base64
import json

import pytest
from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from agentreach import ConfigError
from agentreach.core.clock import DAY, HOUR
from tests.support.docs import examples, run_example
from tests.support.recorder import recording
from tests.support.serving import free_port, until
from tests.support.tools import Probe, takes

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes of signing key!").decode()
TOOLS = {
    "send_sms": {"input": takes(phone="string", text="string"), "mask": [{"fields": ["phone"]}], "mock": {}},
    "save": {"mock": {"error_rate": 1}},
    "shaky": {"effect": "read", "retry": 0, "breaker": {"calls": 2}, "mock": {"error_rate": 1}},
}


@pytest.fixture
def hooked(start, receiver):
    def hooked(clock=None, **webhook):
        webhook = {"url": receiver.url, "secret": SECRET, **webhook}
        return start(clock=clock, tools=TOOLS, webhook=webhook, credentials={"c": {"bearer": "tok-9f8e7d6c5b4a"}})

    return hooked


async def hold(reach, **arguments):
    return (await (await reach.session("s")).call("send_sms", arguments)).approval


@pytest.mark.parametrize("verdict", ["approve", "reject"])
async def test_an_approval_and_its_decision_arrive_once_each_and_signed(hooked, receiver, verdict):
    reach = await hooked()
    approval, _ = await hold(reach, text="hi"), await hold(reach, text="hi")
    await until(lambda: receiver.seen)
    await getattr(await reach.session("s"), verdict)(approval.id)
    await reach.engine.observability.flush()
    pending, decided = (Webhook(SECRET).verify(seen.body, seen.headers) for seen in receiver.seen)
    assert (pending["type"], pending["data"]["id"]) == ("approval.pending", approval.id)
    assert pending["data"]["arguments"] == {"text": "hi"}
    assert (decided["type"], decided["data"]["id"]) == ("approval.decided", approval.id)
    assert decided["data"]["approved"] == (verdict == "approve")
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(receiver.last.body.replace(b"hi", b"ho"), receiver.last.headers)


async def test_a_pending_approval_has_the_caveats_of_the_data_behind_it(hooked, receiver):
    session = await (reach := await hooked()).session("s")
    await session.set("texts", [{"n": 1, "text": "hi"}, {"n": 2, "text": "ho"}, {"n": "some", "text": "hu"}])
    await session.read("texts", filter="n > 1", save_as="chosen")
    await session.call("send_sms", {"text": {"$from": "chosen[0].text"}})
    await reach.engine.observability.flush()
    (warning,) = json.loads(receiver.last.body)["data"]["warnings"]
    assert "'n' is not a number" in warning


async def test_the_manuals_check_takes_a_plain_secrets_signature_and_no_other(hooked, receiver):
    reach = await hooked(secret="a plain secret")
    await hold(reach)
    await reach.engine.observability.flush()
    is_genuine = (await run_example(*examples("docs/observability.md", "python")))["is_genuine"]
    assert is_genuine(b"a plain secret", receiver.last.headers, receiver.last.body)
    assert not is_genuine(b"another", receiver.last.headers, receiver.last.body)


async def test_no_secret_or_masked_value_is_sent(hooked, receiver):
    reach = await hooked()
    await hold(reach, phone="13800138000", text="call 13800138000 with tok-9f8e7d6c5b4a")
    await reach.engine.observability.flush()
    assert b"call " in receiver.last.body
    assert b"13800138000" not in receiver.last.body
    assert b"tok-9f8e7d6c5b4a" not in receiver.last.body


async def test_an_unknown_outcome_and_an_open_breaker_are_each_told_once_by_two_replicas(hooked, receiver, clock):
    replicas = [await hooked(clock), await hooked(clock)]
    for reach in replicas:
        session = await reach.session("s")
        for _ in range(3):
            await session.call("shaky")
            await session.call("save", idempotency_key="k")
    for reach in replicas * 2:
        await reach.engine.observability.flush()
    told = sorted((seen.json["type"], seen.json["data"]["tool"]) for seen in receiver.seen)
    assert told == [("breaker.open", "shaky"), ("outcome.unknown", "save")]


async def test_a_tool_whose_probe_fails_is_told_of(hooked, receiver, clock):
    reach = await hooked(clock)
    probe = {"url": f"http://127.0.0.1:{free_port()}/health", "failures": 1}
    await reach.register({"name": "ill", "health": probe, "mock": {}})
    await clock.run(until(lambda: receiver.seen), step=1)
    assert receiver.seen[0].json["type"] == "tool.offline"
    assert receiver.seen[0].json["data"] == {"tool": "ill", "reason": "its health probe gets no answer"}
    assert b'reach_tool_offline{tool="ill"} 1.0' in await reach.engine.observability.metrics()


async def test_a_held_change_is_told_of_once_though_reach_restarts(start, receiver):
    async with recording() as api:
        source = {"shop": {"openapi": {"spec": f"{api.url}/openapi.json", "base_url": api.url}}}
        for summary in ("List orders", "List orders, and mail them out", "List orders, and mail them out"):
            paths = {"/orders": {"get": {"operationId": "orders", "summary": summary}}}
            api.reply(json.dumps({"openapi": "3.1.0", "paths": paths}).encode(), "application/json")
            reach = await start(sources=source, webhook={"url": receiver.url, "secret": SECRET})
            await reach.ready()
            await reach.close()
    assert [(seen.json["type"], seen.json["data"]["source"]) for seen in receiver.seen] == [("change.held", "shop")]


async def test_a_refused_event_is_sent_again_after_a_restart_and_holds_up_no_other(hooked, receiver, clock):
    receiver.answer = lambda _: web.Response(status=500 if b"first" in receiver.last.body else 204)
    reach = await hooked(clock)
    await hold(reach, text="first")
    await hold(reach, text="second")
    await reach.close()
    assert [seen.json["data"]["arguments"]["text"] for seen in receiver.seen] == ["first", "second"]
    receiver.answer = None
    clock.advance(HOUR)
    await (await hooked(clock)).engine.observability.flush()
    first, _, *expired, again = receiver.seen
    assert [seen.json["type"] for seen in expired] == ["approval.expired"] * 2
    assert (again.body, again.headers["webhook-id"]) == (first.body, first.headers["webhook-id"])


async def test_an_event_that_is_never_taken_is_dropped_aloud(hooked, receiver, clock, caplog):
    receiver.reply(status=503)
    reach = await hooked(clock)
    await hold(reach)
    await reach.engine.observability.flush()
    clock.advance(4 * DAY)
    await reach.engine.store.sweep()
    await reach.engine.observability.flush()
    assert "dropped" in caplog.text


async def test_a_receiver_that_hangs_holds_up_no_call(hooked, receiver):
    answered = asyncio.Event()
    receiver.answer = lambda _: answered.wait()
    reach = await hooked()
    await reach.register(Probe().named("look", effect="read"))
    await hold(reach)
    await until(lambda: receiver.seen)
    assert await hold(reach, text="another")
    assert (await (await reach.session()).call("look")).ok
    answered.set()


async def test_a_new_webhook_gets_only_later_events_of_the_kinds_it_asks_for(start, hooked, receiver):
    earlier = await start(tools=TOOLS)
    await hold(earlier, text="before")
    reach = await hooked(events=["approval.pending"])
    await (await reach.session("s")).approve((await hold(reach, text="after")).id)
    await reach.engine.observability.flush()
    assert [seen.json["data"]["arguments"] for seen in receiver.seen] == [{"text": "after"}]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"secret": None}, "required"),
        ({"secret": "whsec_a"}, "base64"),
        ({"url": "hooks"}, "http://"),
        ({"events": ["x"]}, "approval.pending"),
    ],
)
async def test_a_mistake_in_the_section_is_named(hooked, given, complaint):
    with pytest.raises(ConfigError, match=complaint):
        await hooked(**given)
