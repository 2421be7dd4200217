"""A customer-service agent that can reach only the signed-in customer's orders.

pip install openai
export OPENAI_API_KEY=…    # and OPENAI_BASE_URL, for any compatible server
python examples/customer_service/agent.py --model MODEL --customer c1 "Please refund the kettle"
"""

import argparse
import asyncio
from pathlib import Path

from openai import AsyncOpenAI

from agentreach import Approval, HostSession, Reach

INSTRUCTIONS = "You help one customer of a shop with their orders. Look things up; never guess."
MOST_TURNS = 10


async def sign_in(reach: Reach, customer: str) -> HostSession:
    """The program says whose session this is. Nothing that the model writes can change it."""
    owner = await reach.session()
    orders = await owner.call("list_orders", {"customer": customer})
    return await reach.session(agent="support", context={"customer": customer, "order_ids": orders.data})


async def confirmed(approval: Approval) -> bool:
    answer = await asyncio.to_thread(input, f"Run {approval.tool} with {approval.arguments}? [y/N] ")
    return answer.strip().lower() == "y"


async def converse(client: AsyncOpenAI, model: str, session: HostSession, request: str) -> str:
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": request}]
    for _ in range(MOST_TURNS):
        reply = await client.chat.completions.create(
            model=model, messages=messages, tools=await session.tools("openai")
        )
        turn = await session.respond("openai", reply)
        if not turn.calls:
            return reply.choices[0].message.content
        while turn.held:
            await turn.decide(turn.held[0].id, await confirmed(turn.held[0]))
        messages += [reply.choices[0].message, *turn.messages]
    return "Sorry, I could not finish that."


async def main(options: argparse.Namespace) -> None:
    async with Reach.from_file(Path(__file__).parents[1] / "reach.yaml") as reach, AsyncOpenAI() as client:
        print(await converse(client, options.model, await sign_in(reach, options.customer), options.request))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Ask the shop's agent for something.")
    parser.add_argument("--model", required=True)
    parser.add_argument("--customer", required=True, help="who is signed in: c1 or c2")
    parser.add_argument("request")
    asyncio.run(main(parser.parse_args()))
