"""Python sub-agents, and plain tools that call tools."""

import asyncio

import pytest
from bpe_openai import get_encoding

from agentreach import Brief, ConfigError, Declined, Session, Work
from agentreach.storage.audit import AuditQuery
from tests.support.serving import until

AGENTS = {
    "boss": {"grants": [{"tools": ["helper", "report", "wrapper"]}]},
    "helper": {"grants": [{"tools": ["note", "inner"]}]},
}
ROWS = [{"sku": f"S{number}", "units": number} for number in range(5000)]


@pytest.fixture
async def reach(start, clock):
    tools = {
        "report": {"effect": "read", "mock": {"data": {"rows": ROWS, "salaries": [1, 2]}}},
        "note": {"mock": {"data": "noted"}},
    }
    return await start(tools=tools, agents={**AGENTS, "inner": {}}, clock=clock)


@pytest.fixture
async def boss(reach):
    return await reach.session("s1", agent="boss")


async def trace(reach, outcome):
    return (await reach.audit.query(AuditQuery(trace_id=outcome.trace_id))).records


async def test_a_delegate_has_a_plain_session_of_its_own_and_its_own_grants(reach, boss):
    @reach.tool
    async def helper(brief: Brief, session: Session) -> dict:
        """Keeps the stock notes."""
        assert isinstance(session, Session)
        assert not hasattr(session, "approve")
        assert (session.agent, brief.sender) == ("helper", "boss")
        assert session.id != boss.id
        return {"own": (await session.call("note")).text, "callers": (await session.call("report")).error.code}

    outcome = await boss.call("helper", {"goal": "Take a note"})

    assert outcome.data == {"own": "noted", "callers": "tool_not_found"}
    assert (await boss.find("keep stock notes")).candidates[0].name == "helper"
    top, *beneath = await trace(reach, outcome)
    assert top["brief"]["goal"] == "Take a note"
    assert {(row["agent"], row["tool"], row["session"]) for row in beneath} == {
        ("helper", tool, top["delegate"]["session"]) for tool in ("note", "report")
    }
    assert [row["chain"] for row in beneath] == [[{"agent": "boss", "tool": "helper"}]] * 2


async def test_a_delegate_reads_just_what_it_was_referred_to_and_gets_views_of_it(reach, boss):
    report = await boss.call("report", intent="which products sell?")

    @reach.tool
    async def helper(brief: Brief, session: Session) -> str:
        assert await session.get("rows") == ROWS
        assert len((await session.read("rows")).text) < 20_000
        for other in (report.handle, "report_1", "report", "salaries"):
            assert (await session.read(other)).error.code == "not_found"
        return brief.text

    given = {"goal": "Rank them", "constraints": ["No guesses"], "expected_output": "A list"}
    outcome = await boss.call("helper", {**given, "data": {"rows": {"$from": "report_1.rows"}}})

    assert outcome.data == (
        "Goal: Rank them\nConstraints:\n- No guesses\nExpected output: A list\n"
        "Data:\n- rows: list of 5,000, the first with sku, units\nFrom: boss\nThe user's request: which products sell?"
    )
    assert await boss.get("helper_1") == outcome.data
    assert await boss.get("helper_brief.constraints") == ["No guesses"]


@pytest.mark.parametrize("phrase", ["Compare the stock levels. ", "比较各仓库的库存水平。", "9f3a-77c1-e02b "])
async def test_a_brief_is_passed_whole_within_600_tokens_or_refused(reach, boss, phrase):
    @reach.tool
    def helper(brief: Brief) -> str:
        return brief.text

    passed = 0
    while (outcome := await boss.call("helper", {"goal": (goal := phrase * (passed + 5))})).ok:
        assert goal in outcome.data
        tokens, passed = len(get_encoding("o200k_base").encode(outcome.data)), passed + 5

    assert 350 < tokens <= 600
    assert (outcome.error.code, outcome.error.executed) == ("too_large", "no")


async def test_a_request_that_does_not_fit_the_brief_is_left_out_with_a_warning(reach, boss):
    @reach.tool
    async def helper(brief: Brief) -> str:
        return brief.request

    outcome = await boss.call("helper", {"goal": "Count"}, intent="word " * 700)

    assert outcome.data == ""
    assert "left out of the brief" in outcome.text


async def test_delegation_stops_at_depth_five_and_at_a_cycle(start):
    reach = await start(agents={"all": {"grants": [{"tools": ["*"]}]}}, tools={"leaf": {"mock": {"data": "done"}}})

    async def relay(brief: Brief, session: Session) -> str:
        first, _, rest = brief.goal.partition(" ")
        outcome = await session.call(first, {"goal": rest} if rest else {})
        return outcome.data or outcome.error.message

    for name in "abcdef":
        reach.tool(name=name, agent="all")(relay)
    session = await reach.session()

    assert (await session.call("a", {"goal": "b c d e leaf"})).data == "done"
    assert "handed on 5 times" in (await session.call("a", {"goal": "b c d e f leaf"})).data
    assert "circle: a → b → a" in (await session.call("a", {"goal": "b a leaf"})).data


async def test_a_plain_tool_calls_as_its_caller_beneath_its_own_trace(reach, boss):
    owner = await reach.session()

    @reach.tool
    async def wrapper(label: str, session: Session) -> list:
        plan = await session.run([{"id": "r", "tool": "report"}])
        return [label, plan.status, (await session.call("note")).error.code, (await owner.call("note")).data]

    outcome = await boss.call("wrapper", {"label": "x"})

    assert outcome.data == ["x", "ok", "tool_not_found", "noted"]
    assert list((await boss.describe("wrapper")).input["properties"]) == ["label"]
    assert {(row["agent"], row["tool"]) for row in await trace(reach, outcome)} == {
        *(("boss", tool) for tool in ("wrapper", "run_plan", "report", "note")),
        (None, "note"),
    }


async def test_a_plain_tool_may_recurse_but_neither_repeat_itself_nor_go_on_for_ever(reach):
    owner = await reach.session()

    @reach.tool(effect="read")
    async def walk(left: int, step: int) -> str:
        if not left:
            return "done"
        outcome = await owner.call("walk", {"left": left - step, "step": step})
        return outcome.data or outcome.error.code

    results = [await owner.call("walk", {"left": 3, "step": step}) for step in (1, 0, -1)]

    assert [outcome.data for outcome in results] == ["done", "conflict", "too_large"]


async def test_what_an_inner_tool_hides_from_the_record_is_hidden_in_the_outer_row_too(reach, boss):
    await reach.register(
        {"name": "inner", "mock": {"data": {"iban": "DE4455"}}, "mask": [{"fields": ["iban"], "from": "record"}]}
    )

    @reach.tool
    async def helper(brief: Brief, session: Session) -> dict:
        return (await session.call("inner")).data

    outcome = await boss.call("helper", {"goal": "Look it up"})

    assert outcome.ok
    assert "DE4455" not in str(await trace(reach, outcome))


async def test_an_agent_that_is_declared_a_read_cannot_write(reach, boss):
    @reach.tool(effect="read")
    async def helper(brief: Brief, session: Session) -> str:
        return (await session.call("note")).error.code

    assert (await boss.call("helper", {"goal": "Take a note"})).data == "forbidden"


async def test_an_agent_that_fails_after_a_write_is_not_said_to_have_changed_nothing(reach, boss):
    @reach.tool
    async def helper(brief: Brief, session: Session) -> str:
        if brief.goal == "write":
            await session.call("note")
        raise Declined("No.")

    assert [(await boss.call("helper", {"goal": goal})).executed for goal in ("think", "write")] == ["no", "yes"]


async def test_a_lent_session_ends_with_its_call(reach, boss):
    kept = []

    @reach.tool
    async def helper(brief: Brief, session: Session) -> None:
        kept.append(session)

    await boss.call("helper", {"goal": "Wait"})

    assert (await kept[0].call("note")).error.code == "forbidden"


async def test_questions_and_cancellation_pass_through_a_chain_of_agents(reach, boss):
    stopped = asyncio.Event()

    @reach.tool
    async def helper(brief: Brief, session: Session) -> str:
        return (await session.call("inner", {"goal": brief.goal})).data

    @reach.tool
    async def inner(brief: Brief, work: Work) -> str:
        try:
            return (await work.ask("Which site?", site={"type": "string"}))["site"]
        except asyncio.CancelledError:
            stopped.set()
            raise

    first, second = [(await boss.call("helper", {"goal": goal})).task for goal in ("one", "two")]

    assert (first.state, first.questions["q1"]["message"]) == ("input_required", "Which site?")
    await boss.answer(first.id, {"q1": {"action": "accept", "content": {"site": "Leeds"}}})
    await until(lambda: finished(boss, first.id))
    assert (await boss.task(first.id)).data == "Leeds"
    assert (await boss.cancel(second.id)).task.state == "cancelled"
    await until(stopped.is_set)


async def finished(session, id):
    return (await session.task(id)).status != "pending"


async def test_progress_extends_an_agents_120_seconds(reach, boss, clock):
    steps, seen = asyncio.Queue(), asyncio.Queue()

    @reach.tool
    async def helper(brief: Brief, work: Work) -> None:
        while True:
            work.progress(message="busy")
            seen.put_nowait(True)
            await steps.get()

    calling = asyncio.create_task(boss.call("helper", {"goal": "Work"}))
    for _ in range(3):
        await seen.get()
        clock.advance(100)
        steps.put_nowait(True)
    await seen.get()
    id = (await calling).task.id
    assert (await boss.task(id)).status == "pending"

    clock.advance(120)

    assert "within 120 s" in (await boss.task(id, wait=None)).error.message


async def test_mistakes_in_declaring_an_agent_are_named(reach, boss):
    async def wordy(brief: Brief, extra: str): ...
    def blocking(session: Session): ...
    async def helper(brief: Brief, session: Session): ...

    with pytest.raises(ConfigError, match="cannot also take 'extra'"):
        reach.tool(wordy)
    with pytest.raises(ConfigError, match="async def"):
        reach.tool(blocking)
    reach.tool(agent="nobody")(helper)
    assert "'nobody', which the operator has not put under `agents`" in (await boss.call("helper", {"goal": "x"})).text


async def test_the_brief_is_masked_on_record(start):
    reach = await start(mask=[{"patterns": ["email"], "from": "record"}])

    @reach.tool
    async def helper(brief: Brief) -> bool:
        return "kim@example.com" in brief.goal

    outcome = await (await reach.session()).call("helper", {"goal": "Find kim@example.com"})

    assert outcome.data is True
    assert "kim@example.com" not in str(await trace(reach, outcome))


async def test_a_sources_agents_take_their_identity_from_the_config_and_do_not_starve_its_tools(start, tmp_path):
    (file := tmp_path / "team.py").write_text(
        "import asyncio\n"
        "from agentreach import Brief, Session, tool\n"
        "everyone = asyncio.Barrier(20)\n"
        "@tool(effect='read')\n"
        "async def inner(): return 'read'\n"
        "@tool\n"
        "async def buyer(brief: Brief, session: Session):\n"
        "    await everyone.wait()\n"
        "    return [session.agent, (await session.call('inner')).data]\n"
    )
    source = {"python": str(file), "prefix": "", "overrides": {"buyer": {"agent": "helper", "task": False}}}
    session = await (await start(sources={"team": source}, agents=AGENTS)).session()

    outcomes = await asyncio.gather(*(session.call("buyer", {"goal": f"Buy {number}"}) for number in range(20)))

    assert [outcome.data for outcome in outcomes] == [["helper", "read"]] * 20
