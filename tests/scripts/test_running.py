import asyncio
import json
import sys
from decimal import Decimal

import pytest
from aiohttp import web

from agentreach import Reach, tool
from agentreach.scripts import service
from agentreach.text.tokens import estimate
from tests.support.records import records
from tests.support.serving import serving, until, upstream
from tests.support.tools import Probe

CLOSE_STALE = """\
stale = [each for each in await call("tickets") if each["stale"]]
for each in stale:
    await call("close", {"id": each["id"]})
len(stale)
"""


async def test_each_call_is_on_record_beneath_the_script(reach, session, desk):
    outcome = await session.run_code(CLOSE_STALE)
    assert (outcome.data, outcome.text, desk.log) == (3, "3", ["tickets", "close 1", "close 3", "close 5"])
    script, *calls = await records(reach, trace_id=outcome.trace_id)
    assert (script["tool"], script["arguments"], script["status"]) == ("run_code", {"code": CLOSE_STALE}, "ok")
    assert [(each["tool"], each["line"], each["agent"], each["route"]) for each in calls] == [
        ("tickets", 1, "bot", "script"),
        *[("close", 3, "bot", "script")] * 3,
    ]
    assert [each["trace_id"] for each in calls] == [step.trace_id for step in outcome.steps]


async def test_grants_hold_inside_a_script(start, desk):
    session = await (await start(**desk.settings(grants=["tickets"]))).session(agent="bot")
    outcome = await session.run_code(CLOSE_STALE)
    assert (outcome.error.code, desk.log) == ((await session.call("close", {"id": 1})).error.code, ["tickets"])


async def test_gathered_reads_overlap_and_writes_keep_their_order(start, desk):
    slow = Probe().blocked()
    session = await (await start(**desk.settings(slow.named("slow", effect="read")))).session(agent="bot")
    code = 'await asyncio.gather(call("slow"), call("slow"), *[call("close", {"id": n}) for n in (3, 1, 2)])'
    running = asyncio.create_task(session.run_code(code))
    await until(lambda: len(slow.calls) == 2)
    assert desk.log == []
    slow.release.set()
    assert ((await running).data[2:], desk.log) == (
        [{"id": 3}, {"id": 1}, {"id": 2}],
        ["close 3", "close 1", "close 2"],
    )


async def test_a_failed_write_stops_the_writes_gathered_after_it(session, desk):
    gather = 'await asyncio.gather(*[call("close", {"id": n}) for n in (1, 404, 2)])'
    outcome = await session.run_code(gather)
    assert (outcome.error.code, outcome.executed) == ("upstream_error", "yes")
    assert "Ran: step1 close. Failed: step2 close. Not run: step3 close." in outcome.text
    caught = await session.run_code(
        f'try:\n    {gather}\nexcept ToolError as error:\n    await call("close", {{"id": 9}})'
    )
    assert (caught.status, desk.log) == ("ok", ["close 1", "close 1", "close 9"])
    assert "There is no such ticket." in caught.text


async def test_calling_again_after_an_unknown_outcome_is_held(session, desk):
    code = """
for attempt in range(3):
    try:
        await call("close", {"id": 500})
    except ToolError as error:
        assert str(error).startswith("outcome_unknown: ")
"""
    held = await session.run_code(code)
    assert (held.status, desk.log) == ("needs_approval", ["close 500"])
    rejected = await session.reject(held.approval.id)
    assert (rejected.error.code, "May have run: step1 close." in rejected.text) == ("outcome_unknown", True)


async def test_a_caught_error_has_a_code_and_a_message(session):
    code = """
class Row:
    code = 7

try:
    await call("close", {"id": 404})
except ToolError as e:
    said = ["é", e.code, f"{e.code}: {e.message}" == str(e), "e.code"]
e = Row()
said + [e.code]
"""
    assert (await session.run_code(code)).data == ["é", "upstream_error", True, "e.code", 7]
    other = await session.run_code("try:\n    1 / 0\nexcept Exception as e:\n    e.code")
    assert "Line 4, `e.code`: AttributeError" in other.text


async def test_a_repeat_with_the_same_key_runs_nothing(session, desk):
    first, again = [await session.run_code(CLOSE_STALE, idempotency_key="k") for _ in range(2)]
    assert (again.data, again.steps, again.caveats[0].kind, len(desk.log)) == (3, first.steps, "replayed", 4)
    assert (await session.run_code("1", idempotency_key="k")).error.code == "conflict"


async def test_a_script_outlasts_its_caller_and_answers_the_repeat(start, desk):
    slow = Probe().blocked()
    session = await (await start(**desk.settings(slow.named("slow", effect="write")))).session(agent="bot")
    code = 'await call("slow")\nawait call("close", {"id": 1})'
    leaving = asyncio.create_task(session.run_code(code))
    await slow.entered.wait()
    leaving.cancel()
    slow.release.set()
    assert ((await session.run_code(code)).data, len(slow.calls), desk.log) == ({"id": 1}, 1, ["close 1"])


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("x = 1\nif x\n    pass", "Line 2, `if x`: SyntaxError"),
        ('def f(row):\n    return row["nme"]\nf({})', 'Line 2, `return row["nme"]`: KeyError'),
        ('call("tickets")[0]', "Put `await` before `call`."),
        ('x = 1\ncall("close", {"id": 1})\nx', "Line 2: this call was never awaited, so it did not run."),
        ("await close(id=1)", "name 'close' is not defined. A tool is called as"),
        ('await call("close", id=1)', "Line 1: `call` takes a tool's name and a dict."),
        ('await call("close", {"id": "one"})', "ToolError: invalid_params: "),
        ("import pandas", "No module named 'pandas'"),
        ('print("so far")\n1 / 0', "It printed: so far"),
        ('float("nan")', "holds NaN"),
        ('{1: "a", "1": "b"}', "two keys"),
        ('b"bytes"', "the type bytes"),
        (" ", "must be the text of a Python script"),
        (None, "must be the text of a Python script"),
    ],
)
async def test_an_error_gives_its_line_and_cause(session, desk, code, said):
    outcome = await session.run_code(code)
    assert (outcome.error.code, outcome.executed, desk.log) == ("invalid_params", "no", [])
    assert said in outcome.text


@pytest.mark.parametrize(
    ("code", "data"),
    [
        (
            "import datetime\n{1: (2, {10, 3}), 'on': datetime.date(2026, 1, 2)}",
            {"1": [2, [3, 10]], "on": "2026-01-02"},
        ),
        ("[f'{id}{type}' for id, type in [(1, 'a')]], type(1) is int", [["1a"], True]),
        ("```python\n1 + 1\n```", 2),
        ("\ufeff    x = 2\r\n    x\r\n", 2),
        ("async def main():\n    return await call(tool='close', arguments={'id': 1})\nasyncio.run(main())", {"id": 1}),
        ("use = call\nreturn (await use('close', {'id': 1}))['id']", 1),
        (
            "import time\ntime.sleep(0)\nawait asyncio.gather(asyncio.sleep(0), call('close', {'id': 1}))",
            [None, {"id": 1}],
        ),
        ("await call('exact')", [Decimal("0.12345678901234567890123"), 2**70]),
    ],
)
async def test_scripts_as_models_write_them(start, desk, code, data):
    @tool(effect="read")
    async def exact() -> list:
        return [Decimal("0.12345678901234567890123"), 2**70]

    assert (await (await (await start(**desk.settings(exact))).session()).run_code(code)).data == data


async def test_a_large_result_gets_a_handle_which_a_script_can_read(session):
    large = await session.run_code('print("made")\n[{"n": n, "odd": n % 2} for n in range(5000)]')
    assert (len(large.data), len(large.text) < 10_000, "made" in large.text) == (5000, True, True)
    query = {"handle": large.handle, "filter": "odd = 1"}
    assert (await session.run_code(f'len(await call("read_result", {query}))')).data == 2500
    assert (await session.run_code(f'await call("close", {{"id": {{"$from": "{large.handle}[7].n"}}}})')).data == {
        "id": 7
    }


async def test_a_script_cannot_read_the_results_of_another_session(reach, session):
    await session.run_code("1", save_as="mine")
    code = 'await call("read_result", {"handle": "mine"})'
    assert (await session.run_code(code)).data == 1
    assert (await (await reach.session(agent="bot")).run_code(code)).error.code == "not_found"


async def test_caveats_reach_the_result_its_readers_and_the_approver(start, desk):
    partial = {"name": "partial", "effect": "read", "mask": [{"fields": ["pin"]}], "mock": {"data": {"pin": 1}}}
    session = await (await start(**desk.settings(partial))).session(agent="bot")
    outcome = await session.run_code('len([await call("partial") for _ in range(3)])', save_as="count")
    read = await session.run_code('await call("read_result", {"handle": "count"})')
    held = await session.run_code('await call("partial")\nawait call("purge", {"id": 1})')
    (said,) = (await session.call("partial")).warnings
    for warnings in (outcome.warnings, read.warnings, held.approval.warnings):
        assert warnings == [f"A call in the script: {said}"]


async def test_a_script_gets_masked_data(start, desk):
    session = await (await start(**desk.settings(mask=[{"fields": ["email"]}]))).session(agent="bot")
    outcome = await session.run_code('(await call("tickets"))[0]["email"].upper()')
    assert (outcome.data, outcome.caveats[0].kind) == ("[MASKED]", "hidden")


async def test_values_masked_from_the_record_stay_out_of_it(start, desk):
    reach = await start(**desk.settings(mask=[{"fields": ["email", "note"], "from": "record"}]))
    session = await reach.session(agent="bot")
    code = """
words = "a private remark"
who = (await call("tickets"))[0]["email"]
await asyncio.gather(call("purge", {"id": 1, "note": words}), call("purge", {"id": 2, "note": "another remark"}))
{"renamed": who}
"""
    assert (await session.approve((await session.run_code(code)).approval.id)).data == {
        "renamed": "person1@example.com"
    }
    assert not (await session.run_code('if\nawait call("close", {"id": 1, "note": "a third remark"})')).ok
    recorded = json.dumps(await records(reach), default=str)
    assert ("remark" in recorded, "example.com" in recorded, "renamed" in recorded) == (False, False, True)


@pytest.mark.parametrize(
    "use",
    [
        "{who: [who]}",
        "print(who)",
        "{}[who]",
        "await call(who)",
        'await call("close", {"id": who})',
        'await call("close", {"id": 1, who: 2}, intent=who)',
        'await call("close", {"id": "1", "note": [who]})',
        'await call("purge", {"id": 1, "note": who})\nwho',
        'await asyncio.gather(*[call("purge", {"id": id, "note": who}) for id in (1, 2)])\nwho',
    ],
)
async def test_what_a_script_makes_of_a_value_masked_from_the_record_stays_out_of_it(start, desk, use):
    reach = await start(**desk.settings(mask=[{"patterns": ["email"], "from": "record"}]))
    session = await reach.session(agent="bot")
    outcome = await session.run_code(f'who = (await call("tickets"))[0]["email"][:7].upper()\n{use}')
    if outcome.approval:
        assert "PERSON1" in json.dumps(outcome.approval.arguments)
        outcome = await session.approve(outcome.approval.id)
        assert outcome.data == "PERSON1"
    recorded = json.dumps(await records(reach), default=str)
    assert ("PERSON1" in recorded, "[:7].upper()" in recorded) == (False, True)


async def test_a_computed_result_stays_out_of_the_record_when_it_is_used_later(start, desk):
    reach = await start(**desk.settings(mask=[{"fields": ["email"], "from": "record"}]))
    session = await reach.session("s", agent="bot")
    await session.run_code('(await call("tickets"))[0]["email"].upper()', save_as="who")
    assert "PERSON1" in (await session.use("read_result", {"handle": "who"})).text
    assert (await session.call("close", {"id": 1, "note": {"$from": "who"}})).ok
    assert (await session.run_code('(await call("read_result", {"handle": "who"}))[:7]')).data == "PERSON1"
    assert "PERSON1" not in json.dumps(await records(reach), default=str)


@pytest.mark.parametrize(("hidden_from", "note"), [("record", "[masked]"), ("both", "[MASKED]")])
async def test_the_record_still_says_what_a_script_changed(start, desk, hidden_from, note):
    reach = await start(**desk.settings(mask=[{"fields": ["email"], "from": hidden_from}]))
    code = 'last = (await call("tickets"))[-1]\nawait call("close", {"id": last["id"], "note": last["email"].upper()})'
    assert (await (await reach.session(agent="bot")).run_code(code)).ok
    assert [each["arguments"] for each in await records(reach) if each["tool"] == "close"] == [{"id": 5, "note": note}]


@pytest.mark.parametrize("last", ["main()", "[main() for _ in range(2)]"])
async def test_a_function_that_was_never_awaited_is_an_error(session, last):
    outcome = await session.run_code(f'async def main():\n    await call("close", {{"id": 1}})\n{last}')
    assert "`main(…)`, which never ran. Put `await` before it." in outcome.error.message


async def test_a_misspelt_tool_is_answered_with_the_candidates(session):
    assert "Candidates: tickets" in (await session.run_code('await call("ticket_list")')).text


@pytest.mark.parametrize(
    ("agent", "is_offered"),
    [
        ({"expose": "search"}, True),
        ({"scripts": True}, True),
        ({}, False),
        ({"expose": "search", "scripts": False}, False),
    ],
)
async def test_who_is_offered_run_code(start, desk, agent, is_offered):
    reach = await start(tools=desk.tools(), agents={"bot": {"grants": [{"tools": ["*"]}], **agent}})
    session = await reach.session(agent="bot")
    offered = [each for each in await session.tools() if each.name == "run_code"]
    assert [(each.effect, estimate(each.description) < 200) for each in offered] == [("destructive", True)] * is_offered
    for outcome in (await session.use("run_code", {"code": "1"}), await session.run_code("1")):
        assert (outcome.error.code == "forbidden") if agent.get("scripts") is False else outcome.data == 1


async def test_without_the_extra_nothing_is_offered_and_the_error_names_it(start, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    monkeypatch.delitem(sys.modules, "agentreach.scripts.sandbox", raising=False)
    monkeypatch.setattr(service, "_is_installed", service._is_installed.__wrapped__)
    session = await (await start(agents={"bot": {"expose": "search"}})).session(agent="bot")
    assert "run_code" not in [each.name for each in await session.tools()]
    assert "the 'code' extra" in (await session.run_code("1")).text


async def test_the_remote_sdk_runs_and_resumes_a_script(reach, desk):
    async with serving(reach) as url, Reach.connect(url, key="host-key") as remote:
        session = await remote.session(on_approval=lambda approval: True)
        outcome = await session.run_code('[await call("purge", {"id": n}) for n in (1, 2)]')
    assert (outcome.data, desk.log) == ([{"id": 1}, {"id": 2}], ["purge 1", "purge 2"])


async def test_a_call_takes_the_option_pages(start):
    async def rows(request):
        page = int(request.query.get("page", 1))
        link = {"Link": f'<{request.url.with_query(page=page + 1)}>; rel="next"'} if page < 3 else {}
        return web.json_response([{"page": page}], headers=link)

    async with upstream(rows) as url:
        session = await (await start(tools={"rows": {"http": {"method": "GET", "url": url}}})).session()
        one = await session.run_code('len(await call("rows"))')
        both_ways = '[len(await call("rows", pages="all")), len(await call("rows", {"_pages": 2}))]'
        assert (one.data, one.caveats[0].kind, (await session.run_code(both_ways)).data) == (1, "page", [3, 2])
