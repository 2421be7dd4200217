import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from agentreach.integrations.langchain import reach_tools
from tests.integrations.shop import NOTE, OTHER_REFUND, PIXEL_BASE64, REFUND, TOUR, check_tour, confirm, run_manual
from tests.support.serving import until
from tests.support.tools import Probe

THREAD = {"configurable": {"thread_id": "1"}}


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def calling(*calls):
    return AIMessage("", tool_calls=[{"id": id, "name": name, "args": arguments} for id, name, arguments in calls])


async def tool_node(session, saver):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(await reach_tools(session)))
    return graph.add_edge(START, "tools").compile(saver)


async def test_the_manuals_agent_finds_calls_pauses_and_resumes(shop):
    model = Model(messages=iter([*(calling(*turn) for turn in TOUR), "Done"]))
    messages = (await run_manual("LangChain and LangGraph", model=model, session=await shop.open()))["result"][
        "messages"
    ]
    await check_tour(shop, str(messages))
    assert PIXEL_BASE64 in str(messages)
    assert [message.status for message in messages[-4:-1]] == ["success", "success", "error"]


async def test_one_node_resumed_call_by_call_after_restarts_runs_nothing_twice(shop):
    saver = InMemorySaver()
    graph = await tool_node(await shop.open(), saver)
    result = await graph.ainvoke({"messages": [calling(OTHER_REFUND, NOTE, REFUND)]}, THREAD)
    asked = []
    while pauses := result.get("__interrupt__"):
        asked.append(pauses[-1].value["arguments"]["order_id"])
        graph = await tool_node(await shop.restart(), saver)
        result = await graph.ainvoke(Command(resume={pauses[-1].id: confirm(pauses[-1].value)}), THREAD)
    assert sorted(asked) == ["A1", "B2"]
    assert shop.ran == ["note x", "refund A1"]
    assert await shop.pending() == []


@pytest.mark.parametrize("approved", [True, False])
async def test_a_decision_made_in_reach_meanwhile_stands(shop, approved):
    session = await shop.open()
    model = Model(messages=iter([calling(REFUND), "Done"]))
    agent = create_agent(model, await reach_tools(session), checkpointer=InMemorySaver())
    [pause] = (await agent.ainvoke({"messages": ["Refund"]}, THREAD))["__interrupt__"]
    await (session.approve if approved else session.reject)(pause.value["id"])
    result = await agent.ainvoke(Command(resume=True), THREAD)
    assert ("refunded A1" if approved else "rejected") in result["messages"][-2].content
    assert shop.ran == ["refund A1"] * approved


async def test_an_unclear_answer_is_asked_again_and_a_reason_reaches_the_model(shop):
    graph = await tool_node(await shop.open(), InMemorySaver())
    await graph.ainvoke({"messages": [calling(REFUND)]}, THREAD)
    [pause] = (await graph.ainvoke(Command(resume="no"), THREAD))["__interrupt__"]
    assert "Resume with" in pause.value["problem"]
    result = await graph.ainvoke(Command(resume={"approved": False, "reason": "too late"}), THREAD)
    assert "too late" in result["messages"][-1].content
    assert shop.ran == []


async def test_a_streamed_call_that_was_cut_short_does_not_run(shop):
    chunks = [{"id": "c", "name": "note", "args": '{"config": "do not ship bef', "index": 0}]
    reply = AIMessageChunk("", tool_call_chunks=chunks, response_metadata={"finish_reason": "length"})
    assert reply.tool_calls[0]["args"] == {"config": "do not ship bef"}
    result = await (await tool_node(await shop.open(), None)).ainvoke({"messages": [reply]})
    assert "token limit" in result["messages"][-1].content
    assert shop.ran == []


async def test_outside_a_graph_the_artifact_shows_a_held_call(shop):
    session = await shop.open()
    tools = {tool.name: tool for tool in await reach_tools(session)}
    assert "noted" in await tools["note"].ainvoke({"config": "x"})
    message = await tools["refund"].ainvoke(calling(REFUND).tool_calls[0])
    assert (await session.approve(message.artifact["approval"]["id"])).data == "refunded A1"


async def test_a_write_still_under_way_when_its_neighbour_pauses_is_not_repeated(shop):
    session, probe = await shop.open(), Probe().blocked()
    await shop.reach.register(probe.named("slow", effect="write", priority=1))
    graph = await tool_node(session, InMemorySaver())
    first = asyncio.create_task(graph.ainvoke({"messages": [calling(REFUND, ("c", "slow", {}))]}, THREAD))
    await until(shop.pending)
    await asyncio.wait([first], timeout=0.2)
    probe.release.set()
    await first
    await graph.ainvoke(Command(resume=True), THREAD)
    assert (probe.calls, shop.ran) == ([{}], ["refund A1"])


async def test_a_plan_pauses_at_each_held_step_and_repeats_none(shop):
    steps = [{"id": id, "tool": name, "arguments": arguments} for id, name, arguments in (NOTE, REFUND)]
    steps.append({"id": "again", "tool": "refund", "arguments": {"order_id": {"$from": "c5"}}})
    graph = await tool_node(await shop.open(), InMemorySaver())
    await graph.ainvoke({"messages": [calling(("c", "run_plan", {"steps": steps}))]}, THREAD)
    [pause] = (await graph.ainvoke(Command(resume=True), THREAD))["__interrupt__"]
    assert pause.value["arguments"] == {"order_id": "refunded A1"}
    assert shop.ran == ["note x", "refund A1"]
    await graph.ainvoke(Command(resume=True), THREAD)
    assert shop.ran == ["note x", "refund A1", "refund refunded A1"]
