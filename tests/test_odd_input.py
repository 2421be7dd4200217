"""Whatever a user, a model or a back end sends, Reach answers or refuses: no exception, and no `internal`."""

import asyncio
import json

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from agentreach import ConfigError, Reach, ReachError
from agentreach.config import load
from tests.support.serving import upstream

VAST = "1e99999999999999999999"
PIECES = [
    *"ab019.,:;-+*/=<>()[]{}'\"`$%\\ \n\0²中十万点月元",
    *("9" * 4400, VAST, "1e999", "[0]", "[*]", "${", "$from", "sum(", " and ", " in ", "null", "2027-02-29", "12:30"),
    *("tomorrow", " pm", "&a ", "*a", "<<: ", "!!int ", "- ", "? ", ": ", "\n  ", "---\n", "data:", "\n\n"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("$from") | texts, inner, max_size=2),
    max_leaves=4,
)
INPUT = {
    "count": {"type": "integer"},
    "tags": {"type": "array", "items": {"enum": ["a", 1]}},
    "amount": {"type": "number", "format": "amount"},
    **{name: {"type": "string", "format": name} for name in ("date", "date-time", "phone")},
}
ROWS = [{"a": 1, "b": {"a": [1, "x"]}}, {"a": "1.5", "b": None}]
TOOLS = {"rows": {"effect": "read", "input": {"properties": INPUT}, "mock": {"data": ROWS}}}
OPTIONS = st.sampled_from(["path", "search", "filter", "group", "aggregate", "sort", "fields", "limit"])
REQUESTS = {
    "call": st.tuples(st.just("rows"), st.dictionaries(st.sampled_from(list(INPUT)), values, max_size=2)),
    "use": st.tuples(st.just("read_result"), st.tuples(OPTIONS, values).map(lambda one: dict([("handle", "x"), one]))),
    "run": st.tuples(st.tuples(values, texts).map(lambda it: [{"tool": "rows", "id": it[1], "arguments": it[0]}])),
    "ask": st.tuples(texts.map("rows count: {}".format)),
}


@pytest.mark.parametrize("method", REQUESTS)
async def test_no_request_fails_inside_reach(start, method):
    session, loop = await (await start(tools=TOOLS)).session("s"), asyncio.get_running_loop()
    await session.call("rows", save_as="x")

    @settings(max_examples=60)
    @given(REQUESTS[method])
    def check(request):
        outcome = asyncio.run_coroutine_threadsafe(getattr(session, method)(*request), loop).result(60)
        assert outcome.text
        assert not outcome.error or outcome.error.code != "internal"

    await asyncio.to_thread(check)


def test_any_config_is_read_or_refused_by_its_name(tmp_path):
    @given(st.sampled_from(["", "store: ", "tools:\n  t:\n    priority: ", "mask:\n- patterns:\n  - "]), texts)
    def check(start, text):
        (file := tmp_path / "reach.yaml").write_text(start + text, "utf-8")
        try:
            said = str(load.from_file(file).origin.file)
        except ConfigError as error:
            said = str(error)
        assert said.startswith(str(file))

    check()


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("openai", {"choices": [{"message": {"tool_calls": [{"id": "1", "function": "rows"}]}}]}),
        ("openai-responses", {"output": [[]]}),
        ("anthropic", {"content": ["text"]}),
        ("gemini", {"candidates": {"content": {}}}),
    ],
)
async def test_a_reply_that_no_vendor_would_send_is_refused(start, format, reply):
    with pytest.raises(ReachError, match=f"not a reply in the format '{format}'"):
        await (await (await start()).session()).respond(format, reply)


async def test_nan_is_not_stored_as_null(start):
    session = await (await start()).session("s")
    for storing in (session.set("x", [float("nan")]), session.update({"limit": float("inf")})):
        with pytest.raises(ReachError, match="NaN or infinity"):
            await storing


async def test_a_number_past_all_arithmetic_is_refused(start):
    session = await (await start(tools=TOOLS)).session("s")
    await session.call("rows", save_as="x")
    assert (await session.read("x", filter=f'{{"a": {VAST}}}')).error.code == "invalid_params"
    assert (await session.call("rows", {"count": {"$from": "x." + "9" * 4400}})).error.code == "invalid_params"


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("application/json", VAST, VAST),
        ("text/event-stream", f"data: {VAST}\n\n", [VAST]),
        ("text/plain; charset=undefined", "a", {"media_type": "text/plain", "bytes": 1, "base64": "YQ=="}),
        ("application/jsonl; charset=idna", "a", {"media_type": "application/jsonl", "bytes": 1, "base64": "YQ=="}),
        ("application/json", "[" * 700 + "]" * 700, "too_large"),
    ],
    ids=["number", "frame", "charset", "stream charset", "deep"],
)
async def test_an_odd_answer_is_passed_on_as_it_is_or_refused(start, kind, body, expected):
    async def answer(request):
        return web.Response(body=body.encode(), headers={"Content-Type": kind})

    async with upstream(answer) as url:
        reach = await start(tools={"odd": {"http": {"method": "GET", "url": url}}}, mask=[{"fields": ["name"]}])
        outcome = await (await reach.session()).call("odd")
    assert (outcome.error.code if outcome.error else outcome.data) == expected


def to(name):
    return {"$ref": f"#/$defs/{name}"}


@pytest.mark.parametrize(
    "definitions",
    [
        {"0": {"properties": {f"p{n}": to(0) for n in range(60)}, "required": [f"p{n}" for n in range(60)]}},
        {"0": {"type": "array", "items": {"allOf": [to(0)]}}},
        {str(n): {"anyOf": [to(n + 1)] * 10} for n in range(9)} | {"9": {"type": "string"}},
    ],
    ids=["object", "list", "choices"],
)
async def test_a_schema_that_never_ends_when_written_out_is_shown_and_filled(definitions):
    schema = {"properties": {"count": {"type": "integer"}, "tree": to(0)}, "$defs": definitions}
    async with Reach(store="memory", routing={"model": "none"}) as reach:

        @reach.tool(effect="read", input=schema)
        async def grow(count, tree=None):
            return count

        session = await reach.session()
        assert "count" in (await session.use("describe_tool", {"name": "grow"})).text
        assert (await session.ask("count: 3", hint="grow")).data == 3


MALFORMED = [{"required": True}, {"properties": []}, {"properties": {"a": {"description": {}}}}]
ASIDE = [{"$ref": "#/x-odd", "x-odd": schema} for schema in (*MALFORMED, {"dependentSchemas": []}, {"title": 1})]


@pytest.mark.parametrize("schema", MALFORMED + ASIDE)
async def test_what_an_mcp_server_gets_wrong_spoils_nothing_else(start, schema):
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "bad", "inputSchema": schema}, {"name": "good", "outputSchema": schema}]},
        "tools/call": {"content": [{"type": "image"}]},
    }

    async def answer(request):
        message = await request.json() if request.method == "POST" else {}
        if message.get("method") not in results:
            return web.Response(status=202 if message and "id" not in message else 405)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]})

    async with upstream(answer) as url:
        session = await (await start(sources={"s": {"mcp": {"url": url}}})).session()
        # A slip that has one reading is mended. One hidden behind an unknown keyword costs its tool.
        usable = {"s_good", "s_bad"} if schema in MALFORMED else {"s_good"}
        assert {tool["name"] for tool in await session.tools("anthropic")} == {*usable, "read_result"}
        assert {each.name for each in (await session.find("good or bad")).candidates} == usable
        turn = await session.respond("anthropic", {"type": "tool_use", "id": "1", "name": "s_good", "input": {}})
        assert "not a list of blocks" in turn.messages[0]["content"][0]["content"]


@pytest.mark.parametrize("asked", [["a"], {"a": 1}, {"a": {"method": "elicitation/create", "params": {"_meta": 1}}}])
async def test_a_malformed_request_for_input_is_the_servers_fault(start, asked):
    async def answer(request):
        message = await request.json()
        about = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        result = {
            "initialize": about,
            "tools/list": {"tools": [{"name": "ask"}]},
            "tools/call": {"resultType": "input_required", "inputRequests": asked},
        }.get(message["method"])
        return web.json_response({"jsonrpc": "2.0", "id": message.get("id"), "result": result})

    async with upstream(answer) as url:
        await (reach := await start(sources={"s": {"mcp": {"url": url}}})).ready()
        assert "asked for input" in (await (await reach.session()).call("s_ask")).error.message


NOWHERE = "http://127.0.0.1:1"
FILES = {
    "spec": lambda path: {"sources": {"s": {"openapi": path}}},
    "python": lambda path: {"sources": {"s": {"python": path}}},
    "normalizer": lambda path: {"normalizers": {"n": f"{path}:f"}},
    "signer": lambda path: {
        "credentials": {"c": {"python": f"{path}:f"}},
        "tools": {"t": {"http": {"url": NOWHERE, "credential": "c"}}},
    },
    "authority": lambda path: {"audit": {"opensearch": {"url": NOWHERE, "ca": path}}},
    "tokenizer": lambda path: {"results": {"tokenizer": f"{path.removesuffix('.py')}:f"}},
}


@pytest.mark.parametrize("setting", FILES)
async def test_a_name_that_no_file_can_have_is_refused_by_its_line(tmp_path, monkeypatch, setting):
    (tmp_path / "loop.py").symlink_to("loop.py")
    (tmp_path / "broken.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("a\0b", "x" * 5000, "~nobody-here/x", "loop", ".x", "broken")[
        : -1 if setting == "authority" else None
    ]:
        (file := tmp_path / "reach.yaml").write_text(json.dumps({"store": "memory", **FILES[setting](f"{name}.py")}))
        with pytest.raises(ConfigError, match=r"reach\.yaml:1: "):
            async with Reach.from_file(file):
                pass


@pytest.mark.parametrize("odd", [{"argv": ["echo", "\0"]}, {"env": {"A": "\0"}}, {"env": {"A=": "b"}}])
async def test_a_command_that_no_system_can_start_is_known_not_to_have_run(start, odd):
    reach = await start(tools={"t": {"retry": 0, "command": {"argv": ["true"], **odd}}})
    assert (await (await reach.session()).call("t")).error.executed == "no"
