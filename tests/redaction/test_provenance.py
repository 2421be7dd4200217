"""Masks and grants hold for data wherever it goes, and whenever it was stored."""

import pytest
from aiohttp import web

from agentreach import Reach
from agentreach.core import codec
from agentreach.core.errors import CallError
from agentreach.storage.audit import AuditQuery
from tests.support.serving import upstream

PEOPLE = [{"name": "Ann", "ssn": "ZQ-0781", "pay": 70013}, {"name": "Bob", "ssn": "ZQ-0552", "pay": 90004}]
FROM_RECORD = [{"fields": ["ssn", "pay"], "from": "record"}]


@pytest.fixture
async def office(start):
    reach, sent = await start(), []
    reach.tool(name="people", effect="read", mask=FROM_RECORD)(lambda: PEOPLE)
    reach.tool(name="sheet", effect="read", mask=FROM_RECORD)(lambda: "name,ssn\nAnn,ZQ-0781\nBob,ZQ-0552\n")

    def send(note: object, who: str = ""):
        sent.append(note)
        return {"said": f"sent {note}"}

    reach.tool(name="send", effect="write")(send)
    reach.tool(name="send_held", effect="write", confirm=True)(send)
    return reach, await reach.session(), sent


async def record_of(reach):
    return codec.encode((await reach.audit.query(AuditQuery())).records).decode()


@pytest.mark.parametrize("tool", ["send", "send_held"])
@pytest.mark.parametrize("way", ["call", "saved read", "step", "plan given a variable"])
@pytest.mark.parametrize(
    ("source", "query", "value"),
    [
        ("people", {"path": "[0].ssn"}, "ZQ-0781"),
        ("people", {"path": "[0]"}, "ZQ-0781"),
        ("people", {"aggregate": "sum(pay) as total"}, "160017"),
        ("sheet", {"aggregate": "max(ssn) as last"}, "ZQ-0781"),
    ],
)
async def test_a_value_masked_from_the_record_stays_off_it_when_passed_on(office, tool, way, source, query, value):
    reach, session, sent = office
    await session.call(source, save_as="rows")
    note = {"$from": "rows", **query}
    if way == "saved read":
        await session.read("rows", **query, save_as="part")
        note = {"$from": "part"}
    arguments = {"note": note, "who": "Carol"}
    if way in ("call", "saved read"):
        outcome = await session.call(tool, arguments)
    else:
        first = [{"id": "rows", "tool": source}] if way == "step" else []
        outcome = await session.run([*first, {"id": "last", "tool": tool, "arguments": arguments}])
    if outcome.approval:
        outcome = await session.approve(outcome.approval.id)
    assert outcome.ok
    assert value in str(sent)
    assert value in str(outcome.data)
    record = await record_of(reach)
    assert "Carol" in record
    assert value not in record


async def test_a_value_stays_off_the_record_along_a_chain_and_other_values_stay_on_it(office):
    reach, session, sent = office
    await session.call("people")
    await session.call("send", {"note": {"$from": "people[0].ssn"}}, save_as="echo")
    await session.call("send", {"note": {"$from": "echo.said"}})
    await session.call("send", {"note": {"$from": "people[1].name"}})
    await session.read("people", filter="ssn IN ('ZQ-0552')")
    assert sent == ["ZQ-0781", "sent ZQ-0781", "Bob"]
    record = await record_of(reach)
    assert "ZQ-" not in record
    assert "sent Bob" in record


async def test_a_tool_that_passes_a_masked_value_between_calls_keeps_it_off_the_record(office):
    reach, session, sent = office

    @reach.tool(effect="write")
    async def relay():
        ssn = (await session.call("people")).data[0]["ssn"]
        await session.call("send", {"note": f"it is {ssn}"})
        return ssn

    assert (await session.call("relay")).data == "ZQ-0781"
    assert sent == ["it is ZQ-0781"]
    assert "ZQ-" not in await record_of(reach)


async def test_a_table_that_an_error_quotes_stays_off_the_record(start):
    async def refuse(request):
        return web.Response(status=422, text="name,ssn\nAnn,ZQ-0781\n")

    async with upstream(refuse) as url:
        reach = await start(mask=FROM_RECORD, tools={"get_it": {"http": {"url": url}}})
        assert "ZQ-0781" in (await (await reach.session()).call("get_it")).text
    assert "ZQ-" not in await record_of(reach)


def config(change=None):
    """The tools and the agent, after the operator has made the named change."""
    mask = [{"fields": ["ssn"]}]
    own = {"mock": {"data": PEOPLE}} | ({"mask": mask} if change == "tool mask" else {})
    tools = {
        "people": {"effect": "read", "cache": 600, **own},
        "hire": {"effect": "write", **own},
        "export": {"effect": "read", "task": {"wait": 0}, **own},
        "promote": {"effect": "write", "confirm": True, **own},
        "sign": {"effect": "write", "confirm": True, "mock": {"data": "signed"}},
    }
    agents = {"clerk": {"grants": [{"tools": ["sign"] if change == "grant" else list(tools)}]}}
    return {"tools": tools, "agents": agents, "mask": mask if change == "mask" else []}


@pytest.mark.parametrize("change", [None, "mask", "tool mask", "grant"])
@pytest.mark.parametrize("how", ["reload", "restart"])
async def test_what_was_stored_follows_new_masks_and_withdrawn_grants(state, tmp_path, change, how):
    file = tmp_path / "reach.yaml"
    file.write_bytes(codec.encode(config()))
    async with Reach.from_file(file, **state, routing={"model": "none"}) as reach:
        session = await reach.session("s", agent="clerk")
        await session.call("people", save_as="rows")
        await session.read("rows", aggregate="max(ssn) as last", save_as="renamed")
        await session.run([{"id": "a", "tool": "people"}], save_as="planned")
        writes = [{"id": "a", "tool": "hire"}]
        await session.run(writes, idempotency_key="plan")
        await session.call("hire", idempotency_key="call")
        task = (await session.call("export")).task.id
        await session.task(task, wait=None)
        held = (await session.call("promote")).approval.id
        await session.approve(held)
        paused = await session.run([{"id": "a", "tool": "people"}, {"id": "b", "tool": "sign"}])

        async def outcomes(reach):
            session = await reach.session("s", agent="clerk")
            return {
                "read": await session.read("rows"),
                "renamed": await session.read("renamed"),
                "planned": await session.read("planned"),
                "cache": await session.call("people"),
                "replay": await session.call("hire", idempotency_key="call"),
                "replayed plan": await session.run(writes, idempotency_key="plan"),
                "task": await session.task(task),
                "held": await session.task(held),
                "paused": await session.task(paused.approval.id),
                "resumed": await session.approve(paused.approval.id),
            }, session

        file.write_bytes(codec.encode(config(change)))
        if how == "reload":
            await reach.reload()
            await check(change, *await outcomes(reach))
            return
    async with Reach.from_file(file, **state, routing={"model": "none"}) as reach:
        await check(change, *await outcomes(reach))


async def check(change, outcomes, session):
    leaks = {name for name, outcome in outcomes.items() if "ZQ-" in repr(outcome)}
    if change is None:
        assert leaks >= outcomes.keys() - {"paused"}
        return
    assert leaks == set()
    assert outcomes["renamed"].error.code == "forbidden"
    if change == "grant":
        assert (outcomes["held"].error.code, outcomes["held"].executed) == ("forbidden", "yes")
        with pytest.raises(CallError, match="no longer use people"):
            await session.get("rows[0].ssn")
        return
    assert await session.get("rows[0].ssn") == "[masked]"
    for name in ("read", "cache", "replay", "replayed plan", "task", "held", "resumed"):
        assert "Ann" in str(outcomes[name].data), name
        assert "hidden" in [caveat.kind for caveat in outcomes[name].caveats], name
