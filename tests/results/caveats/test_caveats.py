import logging

import pytest
from aiohttp import web

from agentreach import Brief, Outcome, Session, tool
from agentreach.core.adapter import Adapter, AdapterSettings
from agentreach.core.clock import HOUR
from agentreach.core.spec import ToolSpec
from tests.support.records import records
from tests.support.serving import upstream

CUT, SKIPPED = "cut at the limit of 40 rows", "is not a number in 1 of the rows"
ROWS = {"value": {"$from": "ledger_1"}}
LARGE = {"value": {"$from": "ledger_1", "filter": "amount > 30"}}


def says(outcome, *facts):
    """Whether each fact is in the outcome's caveats, in its warnings and in its text."""
    places = [str(outcome.caveats), " ".join(outcome.warnings), outcome.text]
    return all(fact in place for fact in facts for place in places)


def kinds(outcome):
    return [caveat.kind for caveat in outcome.caveats]


def add_adapter(reach, answer, **settings):
    class ThirdParty(Adapter):
        async def call(self, call):
            return answer(call)

    spec = ToolSpec(name="get_data", effect="read", **settings)
    reach.engine.registry.add(
        [reach.engine.registry.build(spec, ThirdParty(AdapterSettings(), reach.engine.environment))]
    )


@pytest.fixture
async def session(opened):
    session = await (await opened()).session("s")
    await session.call("ledger")
    return session


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_sum_over_a_cut_result_says_so_after_a_restart(opened):
    first = await opened()
    assert kinds(await (await first.session("s")).call("ledger")) == ["truncated"]
    await first.close()
    reach = await opened()
    total = await (await reach.session("s")).read("ledger_1", aggregate="sum(id) as total")
    assert total.data == [{"total": 780}]
    assert says(total, CUT)
    (record,) = await records(reach, trace_id=total.trace_id)
    assert (record["caveats"], record["warnings"]) == (["truncated"], total.warnings)


async def test_a_saved_selection_and_its_pages_keep_the_caveats_of_the_result_and_the_query(session):
    await session.read("ledger_1", filter="amount > 30", save_as="large")
    assert says(await session.read("large", offset=2, limit=2), CUT, SKIPPED)
    assert says(await session.use("read_result", {"handle": "large", "fields": "id"}), CUT, SKIPPED)


async def test_a_result_made_from_a_reference_names_the_input_once_however_long_the_chain(session):
    assert says(await session.call("store", LARGE), "Input 'ledger_1'", CUT, SKIPPED)
    for _ in range(3):
        last = await session.call("echo", {"value": {"$from": "store"}}, save_as="store")
    assert [caveat.source for caveat in last.caveats] == ["Input 'ledger_1'"] * 2


async def test_a_warning_about_the_call_is_not_repeated(session):
    await session.call("echo", {"value": 1}, save_as="x")
    again = await session.call("echo", {"value": 2}, save_as="x")
    assert "overwritten" in again.text
    assert (again.caveats, (await session.read("x")).warnings) == ([], [])


async def test_the_approver_and_the_approved_outcome_get_the_caveats_after_a_restart(opened):
    first = await opened()
    session = await first.session("s")
    await session.call("ledger")
    held = await session.call("publish", LARGE)
    assert says(held, CUT, SKIPPED)
    assert held.approval.warnings == held.warnings
    await first.close()
    session = await (await opened()).session("s")
    assert says(await session.task(held.approval.id), CUT, SKIPPED)
    assert says(await session.approve(held.approval.id), CUT, SKIPPED)
    assert says(await session.read("publish_1"), CUT, SKIPPED)


async def test_a_hold_that_two_calls_share_gets_the_caveats_of_both(session):
    typed = await session.call("publish", {"value": 3})
    referred = await session.call("publish", {"value": {"$from": "ledger_1[3].id"}})
    assert (typed.approval.warnings, referred.approval.id) == ([], typed.approval.id)
    assert CUT in (await session.task(typed.approval.id)).approval.warnings[0]


async def test_whatever_an_adapter_warns_of_is_kept_even_in_the_cache(opened):
    def answer(call):
        call.warnings.append("Prices are a day old.")
        return Outcome(data=[1], warnings=["One shard is down."])

    add_adapter(reach := await opened(), answer, cache=60)
    session = await reach.session()
    for outcome in [await session.call("get_data"), await session.call("get_data"), await session.read("get_data_2")]:
        assert kinds(outcome).count("backend") == 2
        assert says(outcome, "a day old", "shard is down")


async def test_too_many_caveats_are_not_dropped_in_silence(opened):
    add_adapter(reach := await opened(), lambda _: Outcome(data=1, warnings=[f"Row {n} is odd." for n in range(500)]))
    session = await reach.session()
    for outcome in [await session.call("get_data"), await session.call("echo", {"value": {"$from": "get_data"}})]:
        assert len(outcome.warnings) == len(outcome.caveats) == 21
        assert says(outcome, "Row 0 is odd", "more caveats of the kind 'backend'")


@pytest.mark.parametrize("budget", [1, 30, 120])
async def test_caveats_survive_a_tight_budget(session, budget):
    assert says(await session.call("echo", LARGE, budget=budget), CUT, SKIPPED)
    page = await session.read("ledger_1", filter="amount > 30", budget=budget)
    assert says(page, CUT, SKIPPED)
    assert '"id":31' in page.text


@pytest.mark.parametrize(
    ("answer", "settings", "kind"),
    [
        ({"headers": {"Link": '</rows?page=2>; rel="next"'}}, {}, "page"),
        ({"status": 206, "headers": {"Content-Range": "items 0-1/9"}}, {}, "truncated"),
        ({"content_type": "application/x-ndjson"}, {"stream": {"frames": 1}}, "truncated"),
    ],
)
async def test_a_partial_http_answer_has_a_caveat_of_its_kind(opened, answer, settings, kind):
    async def handler(_):
        return web.Response(text="[1]\n", **{"content_type": "application/json", **answer})

    async with upstream(handler) as url:
        rows = {"description": "Rows", "http": {"method": "GET", "url": f"{url}/rows", **settings}}
        session = await (await opened(tools={"rows": rows})).session()
        await session.call("rows")
    assert kinds(await session.read("rows_1")) == [kind]


async def test_a_bare_value_logs_its_caveats(session, caplog):
    with caplog.at_level(logging.WARNING, "agentreach"):
        assert await session.get("ledger_1[2].id") == 2
    assert CUT in caplog.text


@pytest.mark.parametrize("how", ["call", "get", "read"])
async def test_a_tool_that_used_a_cut_result_repeats_the_caveat(opened, how):
    @tool(effect="read")
    async def count(session: Session):
        """Count the ledger."""
        rows = await getattr(session, how)("ledger")
        return len(rows if how == "get" else rows.data)

    session = await (await opened(count)).session()
    await session.call("ledger")
    outcome = await session.call("count")
    assert outcome.data == 40
    assert says(outcome, CUT)


async def test_an_agent_passes_caveats_up_and_to_its_approver_but_not_a_back_ends_words(opened):
    async def clerk(brief: Brief, session: Session):
        """Keeps the books."""
        await session.call("ledger")
        await session.call("get_data")
        return (await session.call("publish", {"value": 1})).status if brief.goal == "publish" else "done"

    agents = {"boss": {"grants": [{"tools": ["clerk"]}]}, "clerk": {"grants": [{"tools": ["*"]}]}}
    reach = await opened(clerk, agents=agents)
    add_adapter(reach, lambda _: Outcome(data=1, warnings=["Salary 9,000 is an estimate."]))
    session = await reach.session(agent="boss")
    answer = await session.call("clerk", {"goal": "count"})
    assert says(answer, CUT, "The back end gave a warning")
    held = await session.call("clerk", {"goal": "publish"})
    assert CUT in " ".join(held.approval.warnings)
    assert "9,000" not in f"{answer} {held} {await session.approve(held.approval.id)}"


async def test_a_plan_repeats_the_caveats_of_its_steps_and_inputs(session):
    own = await session.run([{"id": "a", "tool": "ledger"}], save_as="planned")
    assert says(own, "Step 'a'", CUT)
    assert says(await session.read("planned"), CUT)
    assert says(await session.run([{"tool": "echo", "arguments": LARGE}]), CUT, SKIPPED)


async def test_a_held_step_shows_the_caveats_of_only_the_steps_that_it_takes(session):
    steps = [
        {"id": "a", "tool": "ledger"},
        {"id": "b", "tool": "publish", "arguments": {"value": {"$from": "a", "filter": "amount > 30"}}},
        {"id": "c", "tool": "publish", "arguments": {"value": 1}},
    ]
    first = await session.run(steps)
    assert all(fact in " ".join(first.approval.warnings) for fact in (CUT, SKIPPED))
    second = await session.approve(first.approval.id)
    assert second.approval.warnings == []
    end = await session.approve(second.approval.id)
    assert says(end, CUT, SKIPPED)
    assert len(end.warnings) == 2


async def test_a_saved_plan_repeats_the_caveats_of_its_arguments_and_its_queries(opened):
    step = {"tool": "publish", "arguments": {"value": {"$from": "input.value", "filter": "amount > 30"}}}
    schema = {"type": "object", "properties": {"value": {"type": "array"}}}
    reach = await opened(tools={"report": {"description": "Report", "input": schema, "plan": [step]}})
    session = await reach.session()
    await session.call("ledger")
    held = await session.call("report", ROWS)
    assert all(fact in " ".join(held.approval.warnings) for fact in (CUT, SKIPPED))
    assert says(await session.approve(held.approval.id), CUT, SKIPPED)


async def test_an_expired_name_never_stands_for_a_new_result_while_the_session_lives(opened, clock):
    reach = await opened(clock=clock, results={"lifetime": HOUR})
    session = await reach.session()
    await session.call("echo", {"value": "old"})
    clock.advance(2 * HOUR)
    await reach.engine.store.sweep()
    await session.call("echo", {"value": "new"})
    assert (await session.read("echo_1")).error.code == "not_found"
    assert await session.get("echo_2.value") == "new"
