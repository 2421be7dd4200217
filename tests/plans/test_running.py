import asyncio

import pytest

from agentreach.core.errors import Declined, Interrupted
from tests.support.docs import examples, run_example
from tests.support.records import records
from tests.support.tools import Probe


def echo(id, value):
    return {"id": id, "tool": "echo", "arguments": {"value": value}}


async def test_the_model_reads_only_the_end_and_each_step_is_on_record(office, steps):
    reach = await office()
    session = await reach.session()
    outcome = await session.use("run_plan", {"steps": steps[:2]})
    assert outcome.data["s"][0]["product"] == "kettle"
    assert "2.html" in outcome.text
    assert "kettle" not in outcome.text
    assert (await session.read(outcome.handle, path="s[0].units")).data == 7
    assert {row["tool"] for row in await records(reach, trace_id=outcome.trace_id)} == {"run_plan", "sales", "report"}


async def test_hiding_a_step_does_not_hide_a_field_of_its_name(office):
    outcome = await (await (await office()).session()).run([echo("a", 41), echo("b", {"a": {"$from": "a"}})])
    assert "41" in outcome.text.splitlines()[0]


async def test_references_take_queries_and_variables_and_what_they_fetch_stays_data(office):
    session = await (await office()).session()
    await session.set("bait", {"$from": "secret"})
    await session.set("secret", "hidden")
    best = {"$from": "s", "sort": "units desc", "limit": 1, "fields": "units"}
    outcome = await session.run([echo("e", [best, {"$from": "bait"}]), {"id": "s", "tool": "sales"}])
    assert outcome.data["e"] == [[{"units": 9}], {"$from": "secret"}]


@pytest.mark.parametrize(
    ("more", "code", "words"),
    [
        ([{"tool": "nothing"}], "tool_not_found", "nothing"),
        ([echo("a", {"$from": "b"}), echo("b", {"$from": "a"})], "invalid_params", "cycle"),
        ([echo("a", {"$from": "r.pth"})], "invalid_params", "Did you mean 'path'"),
        ([echo("a", {"$from": "nobody.x"})], "invalid_params", "nobody"),
        ([echo("s", 1)], "invalid_params", "Two steps"),
        ([{"tool": "report", "arguments": {"rows": {"$from": "s"}, "x": 1}}], "invalid_params", "'x'"),
        ([{"tool": "sales", "arguments": {"region": {"$from": "s"}}}], "invalid_params", "one value"),
        ([{"tool": "sales", "arguments": {"region": "south"}}], "forbidden", "region"),
        ([{"tool": "mail"}], "tool_not_found", "mail"),
        ([{"tool": "sales"}] * 49, "too_large", "50"),
    ],
)
async def test_a_mistake_anywhere_runs_nothing(office, steps, ran, more, code, words):
    grants = [{"tools": ["report", "echo"]}, {"tools": ["sales"], "where": {"region": {"context": "regions"}}}]
    reach = await office(agents={"clerk": {"grants": grants}})
    session = await reach.session(agent="clerk", context={"regions": ["all"]})
    error = (await session.run([*steps[:2], *more])).error
    assert (error.code, error.executed, ran) == (code, "no", [])
    assert words in error.message


@pytest.mark.parametrize("given", [{}, {"email": ""}, {"email": None}])
async def test_a_gap_is_asked_for_before_anything_runs(office, steps, ran, given):
    steps[2]["arguments"] = {"attachment": {"$from": "r.path"}, **given}
    outcome = await (await (await office()).session()).run(steps)
    assert (outcome.status, outcome.missing, ran) == ("needs_input", ["email"], [])


async def test_an_empty_value_is_not_sent(office, steps):
    steps[2]["arguments"]["email"] = {"$from": "s[0].buyer"}
    outcome = await (await (await office()).session()).run(steps)
    assert (outcome.missing, outcome.error.executed, outcome.approval) == (["email"], "yes", None)


@pytest.mark.parametrize(("failure", "executed"), [(Declined("no"), "yes"), (Interrupted("lost"), "unknown")])
async def test_a_failure_stops_only_what_depends_on_it(office, failure, executed):
    reach = await office()
    await reach.register(Probe(failure).named("save", effect="write"))
    outcome = await (await reach.session()).run([{"id": "w", "tool": "save"}, echo("a", {"$from": "w"}), echo("b", 1)])
    assert [step.status for step in outcome.steps] == ["error", "not_run", "ok"]
    assert (outcome.error.executed, outcome.data) == (executed, {"b": 1})


async def test_parallel_steps_run_side_by_side_and_a_caller_that_left_repeats_no_write(office):
    reach, one, two = await office(), Probe().blocked(), Probe().blocked()
    await reach.register(one.named("one", effect="write"), two.named("two", effect="write"))
    session, plan = await reach.session(), [{"tool": "one"}, {"tool": "two"}]
    first = asyncio.create_task(session.run(plan, parallel=True))
    await asyncio.wait_for(asyncio.gather(one.entered.wait(), two.entered.wait()), 20)
    first.cancel()
    await asyncio.wait([first])
    one.release.set()
    two.release.set()
    assert (await session.run(plan)).ok
    assert (len(one.calls), len(two.calls)) == (1, 1)


async def test_a_preview_runs_nothing(office, steps, ran):
    outcome = await (await (await office()).session()).run(steps, preview=True)
    assert (outcome.data["effects"], ran) == ({"s": "read", "r": "write", "m": "destructive"}, [])


async def test_the_manuals_plan_runs(office):
    names = await run_example(examples("docs/plans.md", "python")[0], session=await (await office()).session())
    assert names["outcome"].data["m"] == "2.html to bo@example.com"


async def test_repeating_a_plan_that_ended_in_doubt_waits_for_a_person(office, steps, ran):
    reach = await office()
    await reach.register(Probe(Interrupted("lost")).named("save", effect="write"))
    session, plan = await reach.session(), [*steps[:2], {"tool": "save", "after": ["r"]}]
    assert (await session.run(plan)).error.code == "outcome_unknown"
    assert ((await session.run(plan)).approval.tool, ran.count("report")) == ("report", 1)


async def test_a_steps_mask_holds_for_the_plans_own_row(office):
    reach = await office()
    await reach.register(Probe().named("login", effect="read", mask=[{"fields": ["pin"]}]))
    login = {"tool": "login", "arguments": {"pin": "pin-73519"}}
    session = await reach.session()
    assert (await session.run([login])).ok
    assert not (await session.run([login, {"tool": "nothing"}])).ok
    assert "pin-73519" not in str(await records(reach))
