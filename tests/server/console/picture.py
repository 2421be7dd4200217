"""Makes docs/console.png from real calls to a shop of mock tools: `python -m tests.server.console.picture`."""

import asyncio
import random
import tempfile
from contextlib import asynccontextmanager

from agentreach import Reach
from agentreach.core.clock import DAY, Clock
from tests.support.browser import browser_page, log_in
from tests.support.serving import serving

KEY = "picture-key"
ORDER = {
    "type": "object",
    "properties": {"order_id": {"type": "string", "pattern": r"^A\d+$"}},
    "required": ["order_id"],
}
ORDERS = [{"id": f"A{n}", "city": ("Oslo", "Lyon", "Suzhou")[n % 3], "total": n * 37 % 410} for n in range(400)]
# Description, share of the traffic, and usual delay.
TOOLS = {
    "query_order": ("Status and tracking number of one order", 40, 0.03),
    "track_parcel": ("Where an order's parcel is now", 24, 0.09),
    "get_invoice": ("The invoice of one order", 14, 0.05),
    "shipping_quote": ("What it costs to ship an order", 10, 0.14),
    "payment_status": ("Whether an order was paid", 8, 0.06),
    "list_orders": ("Every order, with its city and total", 2, 0.2),
}
AGENTS = {
    "support": {
        "grants": [{"tools": ["refund_order"], "where": {"order_id": {"context": "order_ids"}}}, {"tools": ["*"]}]
    },
    "back_office": {"grants": [{"tools": ["list_orders", "get_*"], "rate": "600/minute"}]},
}


class PastClock(Clock):
    ago = 0.0

    def now(self):
        return super().now() - self.ago


def spec(name, **mock):
    description, _, delay = TOOLS[name]
    data = ORDERS if name == "list_orders" else {"order_id": "A1", "status": "shipped"}
    mock = {"data": data, "delay": delay, "error_rate": 0.01, **mock}
    return {"name": name, "description": description, "effect": "read", "input": ORDER, "retry": 0, "mock": mock}


async def traffic(reach, chance, calls, slips):
    async def conversation(number):
        session = await reach.session(f"chat-{chance.randrange(10_000)}", agent="support")
        for name in chance.choices(list(TOOLS), [share for _, share, _ in TOOLS.values()], k=10):
            if chance.random() < slips:
                await session.call(*chance.choice([(name, {}), (name, {"order_id": "?"}), ("find_customer", {})]))
            await session.call(name, {"order_id": f"A{number}"}, intent="Where is my order?", budget=400)

    await asyncio.gather(*map(conversation, range(calls // 10)))


@asynccontextmanager
async def busy_shop(days=14):
    """Serves a Reach that has been in use for some days, and whose back ends have just begun to give trouble."""
    clock, chance = PastClock(), random.Random(7)
    with tempfile.TemporaryDirectory() as folder:
        settings = {"store": f"{folder}/reach.db", "routing": {"model": "none"}, "operator_key": KEY, "agents": AGENTS}
        reach = Reach(clock=clock, **settings)
        async with serving(reach) as url:
            refund = {"name": "refund_order", "description": "Give the money back", "input": ORDER, "mock": {}}
            await reach.register(refund, *map(spec, TOOLS))
            for ago in range(days - 1, 0, -1):
                clock.ago = ago * DAY
                await traffic(reach, chance, chance.randrange(420, 640) - 15 * ago, slips=0.015 + 0.004 * ago)
            clock.ago = 0
            await reach.register(spec("track_parcel", delay=0.26), spec("payment_status", error_rate=0.2))
            await traffic(reach, chance, 520, slips=0.015)
            await reach.register(spec("shipping_quote", error_rate=1))
            session = await reach.session("chat-77", agent="support", context={"order_ids": ["A1", "A2"]})
            for _ in range(10):
                await session.call("shipping_quote", {"order_id": "A1"})
            for order in ("A1", "A2"):
                await session.call("refund_order", {"order_id": order}, intent="The kettle arrived broken")
            await reach.engine.stats.count()
            yield reach, url


async def main():
    async with busy_shop() as (_, url), browser_page(url, viewport={"width": 1280, "height": 880}) as page:
        await log_in(page, KEY)
        await page.locator(".count:not(:empty)").wait_for()
        await page.screenshot(path="docs/console.png", full_page=True)


if __name__ == "__main__":
    asyncio.run(main())
