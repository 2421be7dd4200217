import asyncio
from contextlib import AsyncExitStack
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import pytest

from agentreach import Reach, Work
from tests.support.serving import serving

AGENTS = {
    "support": {
        "key": "agent-key",
        "host_key": "host-key",
        "grants": [
            {"tools": ["query_order"], "where": {"order_id": {"context": "orders"}}},
            {"tools": ["echo", "refund", "note", "rows", "export", "book"]},
        ],
    },
    "other": {"host_key": "other-key"},
}


@pytest.fixture
def shop(state, clock):
    """A Reach that is not open yet, and what its tools have done."""
    reach = Reach(**state, routing={"model": "none"}, operator_key="admin-key", agents=AGENTS, clock=clock)
    shop = SimpleNamespace(reach=reach, refunds=[], notes=[], started=asyncio.Event(), release=asyncio.Event())

    @reach.tool(effect="read")
    async def query_order(order_id: str):
        """Status and tracking number of one order."""
        return {"id": order_id, "status": "shipped"}

    @reach.tool(effect="read")
    async def echo(value: Any):
        """Say a value back."""
        return value

    @reach.tool(effect="read")
    async def rows():
        """The ledger."""
        return [{"n": n, "price": Decimal("0.1234567890123456789012")} for n in range(3000)]

    @reach.tool(effect="destructive")
    async def refund(amount: int):
        """Give money back."""
        shop.refunds.append(amount)
        return "refunded"

    @reach.tool(effect="write")
    async def note(text: str):
        """Keep a remark, once the test lets it."""
        shop.notes.append(text)
        shop.started.set()
        await shop.release.wait()
        return "noted"

    @reach.tool(effect="read", task={"wait": 0})
    async def export(work: Work):
        """Export everything."""
        work.progress(1, 2, "half")
        await shop.release.wait()
        return "exported"

    @reach.tool(effect="read", task=True)
    async def book(work: Work):
        """Book a room."""
        return await work.ask("Which floor?", floor={"type": "integer"})

    return shop


@pytest.fixture
async def url(shop):
    async with serving(shop.reach) as url:
        yield url
        shop.release.set()


@pytest.fixture
async def connect(url, clock):
    async with AsyncExitStack() as stack:
        yield lambda key, url=url: stack.enter_async_context(Reach.connect(url, key=key, clock=clock))
