"""Round trips with an agent that the official A2A SDK serves."""

import asyncio
import logging

import pytest
from a2a.helpers.proto_helpers import get_data_parts, new_data_part, new_raw_part, new_text_message, new_text_part
from a2a.types import TaskState
from aiohttp import web

from tests.support.a2a_agent import Agent
from tests.support.serving import until, upstream

GOAL = {"goal": "Book a delivery"}


async def book(context, task):
    """Books a delivery slot for a parcel"""
    if not context.current_task:
        return await task.requires_input(task.say("Which day?"))
    await asyncio.sleep(0.1)  # The task still shows its question meanwhile.
    await task.add_artifact([new_data_part({"day": context.get_user_input()})])
    return await task.complete()


async def count(context, task):
    """Counts rows"""
    (rows,) = get_data_parts(context.message.parts)
    await task.add_artifact([new_text_part("Rows: ")], artifact_id="a", name="count")
    await task.add_artifact([new_text_part(str(len(rows)))], artifact_id="a", append=True)
    await task.add_artifact([new_raw_part(b"png", "image/png")], name="chart")
    await task.complete(task.say("Counted."))


async def repeat(context):
    """Says its brief back"""
    return new_text_message(context.get_user_input())


async def end(context, task):
    """Ends in the state that the goal names"""
    state = context.get_user_input().split()[1]
    await task.update_status(TaskState.Value(f"TASK_STATE_{state}"), task.say("No vans."))


@pytest.fixture
def go_on():
    return asyncio.Event()


@pytest.fixture
async def agent(go_on):
    async def drive(context, task):
        """Drives until told"""
        await task.start_work(task.say("On the road"))
        await go_on.wait()
        await task.complete(task.say("Arrived"))

    skills = {skill.__name__: skill for skill in (book, count, repeat, end, drive)}
    async with Agent(skills).serving() as agent:
        yield agent


@pytest.fixture
async def reach(agent, start, clock):
    reach = await start(
        credentials={"depot": {"bearer": "depot-token-0123456789"}},
        sources={"depot": {"a2a": {"url": agent.url, "credential": "depot"}}},
        agents={"clerk": {"grants": [{"tools": ["depot_*"]}]}, "tagged": {"grants": [{"tags": ["trusted"]}]}},
        clock=clock,
    )
    await reach.ready()
    return reach


@pytest.fixture
async def session(reach):
    return await reach.session("s1", agent="clerk")


async def ended(session, id):
    async def outcome():
        return (outcome := await session.task(id)).status != "pending" and outcome

    return await until(outcome)


async def driving(session):
    said = []
    calling = asyncio.create_task(session.call("depot_drive", GOAL, on_progress=lambda step: said.append(step.message)))
    await until(lambda: "On the road" in said)
    return calling


async def test_each_skill_is_routed_and_granted_like_any_tool_but_not_by_the_cards_own_tags(reach, session, agent):
    assert (await session.find("book a slot for my parcel")).candidates[0].name == "depot_book"
    assert (await session.call("depot_repeat", GOAL)).data == "Goal: Book a delivery\nFrom: clerk"
    assert await session.get("depot_repeat_brief.goal") == "Book a delivery"
    assert {headers[b"authorization"] for headers in agent.headers} == {b"Bearer depot-token-0123456789"}
    assert await (await reach.session(agent="tagged")).catalog() == []


async def test_referenced_data_goes_beside_the_brief_and_artifacts_come_back(session):
    await session.set("rows", list(range(20_000)))

    outcome = await session.call("depot_count", {"goal": "Count", "data": {"rows": {"$from": "rows"}}})

    assert outcome.data == {"count": "Rows: 20000", "chart": {"media_type": "image/png"}}
    assert outcome.media == [{"type": "image", "data": "cG5n", "mimeType": "image/png"}]
    assert "Counted." in outcome.text


async def test_a_request_for_input_is_passed_back_once_and_its_answer_finishes_the_task(session, agent):
    task = (await session.call("depot_book", GOAL)).task
    assert (task.state, task.questions["q1"]["message"]) == ("input_required", "Which day?")

    await session.answer(task.id, {"q1": {"action": "accept", "content": {"answer": "Friday"}}})

    assert (await ended(session, task.id)).data == {"day": "Friday"}
    assert (agent.started, agent.cancelled) == (1, 0)


async def test_a_question_that_is_declined_or_cannot_be_put_cancels_the_remote_task(session, agent):
    task = (await session.call("depot_book", GOAL)).task
    await session.answer(task.id, {"q1": {"action": "decline"}})

    outcomes = [
        await ended(session, task.id),
        await session.run([{"id": "b", "tool": "depot_book", "arguments": GOAL}]),
    ]

    assert all("Which day?" in outcome.text and outcome.error for outcome in outcomes)
    assert agent.cancelled == 2


async def test_cancelling_a_task_cancels_the_agents(session, agent, clock):
    calling = await driving(session)
    clock.advance(10)
    task = (await calling).task
    assert (task.state, task.progress.message) == ("working", "On the road")

    outcome = await session.cancel(task.id)

    assert (outcome.task.state, outcome.error.code, agent.cancelled) == ("cancelled", "outcome_unknown", 1)


async def test_a_task_outlives_a_broken_connection(session, agent, go_on):
    calling = await driving(session)

    await agent.relay.cut()
    go_on.set()

    assert ((await calling).data, agent.started) == ("Arrived", 1)


async def test_an_agent_that_goes_away_with_the_task_leaves_a_write_in_doubt(session, agent, monkeypatch):
    monkeypatch.setattr("agentreach.adapters.a2a.task_run._MISSED_POLLS", 2)
    calling = await driving(session)

    await agent.relay.stop()

    assert (await calling).error.code == "outcome_unknown"


@pytest.mark.parametrize(
    ("ending", "code", "executed"),
    [
        ("REJECTED", "upstream_error", "no"),
        ("FAILED", "upstream_error", "yes"),
        ("CANCELED", "outcome_unknown", "unknown"),
    ],
)
async def test_each_bad_end_says_whether_the_agent_acted(session, ending, code, executed):
    error = (await session.call("depot_end", {"goal": ending})).error

    assert (error.code, error.executed) == (code, executed)
    assert "No vans." in error.message


async def test_a_card_cannot_send_calls_to_another_host_but_the_operator_can(start, agent, caplog):
    credentials = {"depot": {"bearer": "depot-token-0123456789"}}
    async with Agent(agent.skills, endpoint=f"{agent.url}/rpc").serving() as front:
        given = {"url": front.url, "credential": "depot"}
        with caplog.at_level(logging.WARNING):
            assert await (await start(credentials=credentials, sources={"depot": {"a2a": given}})).tools() == []
        assert "set it as `endpoint`" in caplog.text
        assert agent.headers == []

        reach = await start(credentials=credentials, sources={"depot": {"a2a": {**given, "endpoint": front.endpoint}}})

        assert (await (await reach.session()).call("depot_repeat", GOAL)).ok


@pytest.mark.parametrize(
    ("answer", "executed"),
    [
        ({"error": {"code": -32602, "message": "bad"}}, "no"),
        ({"error": {"code": -32603, "message": "oops"}}, "unknown"),
        ({"result": {}}, "unknown"),
        (["not", "rpc"], "unknown"),
    ],
)
async def test_only_a_refusal_proves_that_the_agent_did_nothing(start, answer, executed):
    card = {
        "name": "Odd",
        "supportedInterfaces": [{"url": "/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
    }

    async def handle(request):
        return web.json_response(card if request.method == "GET" else answer)

    async with upstream(handle) as url:
        reach = await start(sources={"odd": {"a2a": url}})

        assert (await (await reach.session()).call("odd_ask", GOAL)).error.executed == executed


@pytest.mark.parametrize(
    "part", ['{"data": {"n": 1, "n": 2}}', r'{"mediaType": "application/json", "text": "{\"n\": 1, \"n\": 2}"}']
)
async def test_a_repeated_key_in_a_result_is_reported(agent, start, part):
    async def answer(request):
        message = f'{{"messageId": "m", "role": "ROLE_AGENT", "parts": [{part}]}}'
        return web.json_response(text=f'{{"jsonrpc": "2.0", "id": 1, "result": {{"message": {message}}}}}')

    async with upstream(answer) as url:
        reach = await start(sources={"depot": {"a2a": {"url": agent.url, "endpoint": url}}})
        await reach.ready()
        outcome = await (await reach.session()).call("depot_repeat", GOAL)
    assert outcome.data == {"n": 2}
    assert "repeats a key" in outcome.caveats[0].message
