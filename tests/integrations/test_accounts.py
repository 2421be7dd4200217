"""A call that needs an account pauses each framework's run, and goes on once the account is connected."""

import pytest
from agents import Runner
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.accounts.conftest import ann, provider, reach  # noqa: F401
from tests.accounts.support import NOTES, PUBLIC
from tests.integrations import test_langchain, test_openai_agents, test_pydantic_ai

pytestmark = [
    pytest.mark.parametrize(
        ("call", "notes"),
        [(("c5", "note", {"text": "b"}), NOTES[1:2]), (("c5", "saved", {}), NOTES)],
        ids=["call", "plan"],
    ),
    pytest.mark.parametrize("goes_on", [True, False]),
]


async def langgraph(session, call):
    graph, thread = await test_langchain.tool_node(session, InMemorySaver()), test_langchain.THREAD
    [pause] = (await graph.ainvoke({"messages": [test_langchain.calling(call)]}, thread))["__interrupt__"]
    return pause.value["auth"]["url"], lambda answer: graph.ainvoke(Command(resume=answer), thread)


async def openai_agents(session, call):
    agent, toolset = await test_openai_agents.agent_of(session, [call])
    [item] = (state := (await Runner.run(agent, "Save it, and note it")).to_state()).get_interruptions()

    def resume(answer):
        (state.approve if answer else state.reject)(item)
        return Runner.run(agent, state)

    return toolset.needs_auth["c5"].url, resume


async def pydantic_ai(session, call):
    result = await (agent := test_pydantic_ai.agent_of(session, [call])).run("Save it, and note it")
    link = result.output.metadata["c5"]["reach"]["auth"]["url"]
    return link, lambda answer: test_pydantic_ai.resume(agent, result, answer)


@pytest.mark.parametrize("framework", [langgraph, openai_agents, pydantic_ai])
async def test_the_run_pauses_with_a_link(provider, ann, framework, call, notes, goes_on):  # noqa: F811
    link, resume = await framework(ann, call)
    before = list(provider.notes)
    assert link.startswith(PUBLIC)
    if not goes_on:
        await resume(False)
    await ann.connect("tracker", **provider.grant("ann"))
    if goes_on:
        await resume(True)
    assert provider.notes == (notes if goes_on else before)
