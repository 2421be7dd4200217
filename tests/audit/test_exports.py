"""Against what the real engines took and answered, in exchanges.json. The data stream is a stand-in."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.tools import Probe, takes

RECORDED = json.loads(Path(__file__).with_name("exchanges.json").read_text())
TOOLS = {"look": {"effect": "read", "input": takes(n="integer", text="string"), "mock": {"data": {"a": 1}}}}


def shape(body):
    """Without what differs from call to call."""
    body = re.sub(r'"detail":".*"}', '"detail":""}', body)
    return re.sub(r'\b[0-9a-f]{32}\b|(?<="microseconds":)\d+|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(\.\d+)?', "_", body)


class Engine:
    """Answers a request as the real one answered its like, and keeps the rows that it took."""

    def __init__(self, kind, receiver):
        self.kind, self.receiver, self.rows, self.refusal = kind, receiver, [], None
        self.exchanges = RECORDED[kind]["first_export"]
        receiver.answer = self.answer

    def answer(self, _):
        seen = self.receiver.last
        known = {(each["method"], each["target"], each["request"][:6]): each for each in self.exchanges}
        exchange = known[seen.method, seen.target, seen.body.decode()[:6]]
        if rows := [json.loads(line) for line in seen.body.splitlines() if line.startswith(b'{"trace_id"')]:
            exchange = self.refusal or exchange
            self.rows += [] if self.refusal else rows
        return web.Response(status=exchange["status"], text=exchange["answer"])


@pytest.fixture(params=list(RECORDED))
def engine(request, receiver):
    return Engine(request.param, receiver)


@pytest.fixture
def exporting(start, engine):
    return lambda **settings: start(tools=TOOLS, audit={engine.kind: {"url": engine.receiver.url, **settings}})


async def test_the_requests_are_those_that_the_real_engine_took(exporting, engine, receiver):
    reach = await exporting(user="reach", password="pw")
    await (await reach.session("s")).call("look", {"n": 1})
    await reach.close()
    sent = [(seen.method, seen.target, shape(seen.body.decode())) for seen in receiver.seen]
    assert sent == [(each["method"], each["target"], shape(each["request"])) for each in engine.exchanges]
    assert {seen.headers["authorization"] for seen in receiver.seen} == {"Basic cmVhY2g6cHc="}


async def test_an_outage_and_a_restart_lose_nothing_and_two_replicas_send_each_record_once(exporting, engine, caplog):
    engine.refusal = RECORDED[engine.kind]["refusal"]
    reach = await exporting()
    session = await reach.session()
    outcomes = await asyncio.gather(*(session.call("look") for _ in range(600)))
    await reach.engine.observability.flush()
    assert b'"} 600.0' in (await reach.engine.observability.metrics()).partition(b"reach_backlog{")[2]
    await reach.close()
    assert caplog.text.count("is held up") == 1
    engine.refusal = None
    await asyncio.gather(*(each.engine.observability.flush() for each in [await exporting(), await exporting()]))
    assert sorted(row["trace_id"] for row in engine.rows) == sorted(outcome.trace_id for outcome in outcomes)


async def test_a_write_is_sent_when_it_has_ended_and_holds_up_no_later_record(exporting, engine):
    reach, probe = await exporting(), Probe().blocked()
    await reach.register(probe.named("save"))
    session = await reach.session()
    saving = asyncio.create_task(session.call("save"))
    await probe.entered.wait()
    await session.call("look")
    await reach.engine.observability.flush()
    probe.release.set()
    await saving
    await reach.engine.observability.flush()
    assert [(row["tool"], row["status"]) for row in engine.rows] == [("look", "ok"), ("save", "ok")]


async def test_large_records_are_spread_over_requests_that_a_proxy_lets_through(exporting, engine, receiver):
    reach = await exporting()
    session = await reach.session()
    await asyncio.gather(*(session.call("look", {"text": "x" * 400_000}) for _ in range(5)))
    await reach.engine.observability.flush()
    assert len(engine.rows) == 5
    assert max(len(seen.body) for seen in receiver.seen) < 2**20


@pytest.mark.parametrize("exists", [True, False])
async def test_a_data_stream_takes_each_record_once_though_an_answer_is_lost(start, receiver, exists):
    documents, refused = {}, []

    def data_stream(_):
        if receiver.last.method == "HEAD":
            return web.Response(status=200 if exists or documents else 404)
        if receiver.last.method == "PUT":
            return web.Response(status=400, text="it matches with template [logs] that creates data streams only")
        action, document = map(json.loads, receiver.last.body.splitlines())
        if "create" not in action:
            reason = "only write ops with an op_type of create are allowed in data streams"
            refused.append({"type": "illegal_argument_exception", "reason": reason})
        elif action["create"]["_id"] in documents:
            refused.append({"type": "version_conflict_engine_exception"})
        else:
            documents[action["create"]["_id"]] = document
            return web.Response(status=504)
        return {"errors": True, "items": [{next(iter(action)): {"error": refused[-1]}}]}

    receiver.answer = data_stream
    reach = await start(tools=TOOLS, audit={"elasticsearch": {"url": receiver.url, "index": "logs-reach-default"}})
    outcome = await (await reach.session()).call("look")
    for _ in range(3):
        await reach.engine.observability.flush()

    assert documents[outcome.trace_id]["@timestamp"] == documents[outcome.trace_id]["started"]
    assert [error["type"] for error in refused].count("version_conflict_engine_exception") == 1
