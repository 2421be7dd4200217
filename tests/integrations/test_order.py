"""The writes in one reply keep their order in each framework, driven by the manual's own loop."""

import asyncio

import pytest

from tests.integrations import test_langchain, test_openai_agents, test_pydantic_ai
from tests.integrations.shop import REFUND, run_manual

MODELS = {
    "LangChain and LangGraph": lambda calls: test_langchain.Model(
        messages=iter([test_langchain.calling(*calls), "Done"])
    ),
    "OpenAI Agents SDK": test_openai_agents.scripted,
    "Pydantic AI": test_pydantic_ai.scripted,
}


def edit(order_id, pause=0):
    arguments = {"order_id": order_id} | ({"pause": pause} if pause else {})
    return order_id, "call_tool", {"tool": "edit", "arguments": arguments}


@pytest.mark.parametrize("framework", MODELS)
@pytest.mark.parametrize(
    ("calls", "ran"),
    [
        ([edit("a", 0.05), edit("b", 0.02), edit("c")], ["a", "b", "c"]),
        ([edit("fails", 0.02), edit("b")], ["fails"]),
        ([("x", "call_tool", {"tool": "no_such_tool", "arguments": {}}), edit("b")], ["b"]),
        ([REFUND, edit("A1")], ["refund A1", "A1"]),
    ],
)
async def test_the_writes_in_a_reply_keep_their_order(shop, framework, calls, ran):
    session = await shop.open()

    @shop.reach.tool(effect="write", name="edit")
    async def slowly(order_id: str, pause: float = 0) -> str:
        await asyncio.sleep(pause)
        shop.ran.append(order_id)
        if order_id == "fails":
            raise ValueError("It broke.")
        return "edited"

    await run_manual(framework, model=MODELS[framework](calls), session=session)
    assert shop.ran == ran
