"""An SDK is set up once for a whole process, so each test that needs one runs another."""

import json
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.command import reach_serve
from tests.support.recorder import recording
from tests.support.serving import serving

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{SPAN}-01"
TOKEN = "tok-9f8e7d6c5b4a"


def sections(url):
    tool = {"http": {"method": "GET", "url": url, "credential": "c"}, "retry": 0}
    return {"operator_key": "admin", "credentials": {"c": {"bearer": TOKEN}}, "tools": {"look": tool}}


def mcp_call(traceparent):
    params = {"name": "look", "_meta": {"traceparent": traceparent}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


@pytest.mark.parametrize(
    ("given", "sent"), [(PARENT, PARENT), (f"00-{'0' * 32}-{SPAN}-01", None), ("a\r\nb: c", None), (7, None)]
)
async def test_with_no_sdk_a_valid_trace_still_reaches_the_upstream(start, receiver, http, given, sent):
    async with serving(await start(**sections(receiver.url))) as url:
        await http(f"{url}/mcp", "admin", mcp_call(given), accept="application/json, text/event-stream")
    assert receiver.last.headers.get("traceparent") == sent


async def test_a_server_sends_spans_that_join_the_callers_trace_to_the_upstreams(tmp_path, receiver, http, monkeypatch):
    config = tmp_path / "reach.yaml"
    config.write_text(json.dumps({**sections(receiver.url), "routing": {"model": "none"}}))
    async with recording() as collector:
        collector.reply()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("REACH_LOG_LEVEL", "debug")
        async with reach_serve(config) as server:
            await http(f"{server.url}/v1/call", "admin", {"tool": "look", "decision_id": "c7"}, traceparent=PARENT)
            receiver.reply(f"no such key: {TOKEN}".encode(), status=400)
            await http(f"{server.url}/v1/call", "admin", {"tool": "look"})
            await http(f"{server.url}/v1/call", "admin", {"tool": TOKEN})
    requests = [ExportTraceServiceRequest.FromString(seen.body) for seen in collector.seen]
    good, failed, invented = (span for each in requests for span in each.resource_spans[0].scope_spans[0].spans)
    assert (good.name, good.trace_id.hex(), good.parent_span_id.hex()) == ("execute_tool look", TRACE, SPAN)
    assert receiver.seen[0].headers["traceparent"] == f"00-{TRACE}-{good.span_id.hex()}-01"
    expected = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look", "gen_ai.tool.call.id": "c7"}
    assert {each.key: each.value.string_value for each in good.attributes}.items() >= expected.items()
    assert (failed.trace_id != good.trace_id, "no such key" in failed.status.message) == (True, True)
    assert invented.name == "execute_tool"
    log = config.with_suffix(".log").read_text()
    assert TOKEN not in f"{requests}{log}"
    lines = [json.loads(line) for line in log.splitlines() if "agentreach.calls" in line]
    assert [line["code"] for line in lines] == [None, "upstream_error", "tool_not_found"]


PROGRAM = """
import asyncio, sys
from agentreach import Reach

async def main():
    async with Reach(store="memory", routing={"model": "none"}) as reach:
        @reach.tool(effect="read")
        async def look() -> None:
            if "opentelemetry" in sys.modules:
                trace.get_tracer("app").start_span("inside").end()

        session = await reach.session()
        await session.call("look")
        assert "opentelemetry" not in sys.modules

        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export

        line = lambda span: f"{span.name},{span.context.span_id},{span.parent and span.parent.span_id}\\n"
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(formatter=line)))
        with trace.get_tracer("app").start_as_current_span("turn"):
            await session.call("look")

asyncio.run(main())
"""


def test_a_program_pays_nothing_until_it_sets_up_an_sdk_and_then_its_spans_nest():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    inside, call, turn = (line.split(",") for line in output.splitlines())
    assert (inside[0], call[0], turn[0]) == ("inside", "execute_tool look", "turn")
    assert (inside[2], call[2]) == (call[1], turn[1])
