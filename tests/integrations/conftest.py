from dataclasses import dataclass, field

import pytest
from aiohttp import web

from agentreach import tool
from tests.integrations.shop import PIXEL
from tests.support.serving import upstream


@dataclass
class Shop:
    """A catalogue too large to list, so that a model has to find its tools."""

    start: object
    url: str
    ran: list = field(default_factory=list)

    async def open(self, **options):
        """Each Reach stands for another process on the same store."""

        @tool(effect="destructive", priority=1)
        async def refund(order_id: str) -> str:
            """Refund an order."""
            self.ran.append(f"refund {order_id}")
            return f"refunded {order_id}"

        @tool(effect="write", priority=1)
        async def note(config: str = "") -> str:
            """Add a note."""
            self.ran.append(f"note {config}")
            return "noted"

        @tool(effect="read")
        async def track_parcel(order_id: str) -> str:
            """Where a parcel is."""
            return f"{order_id} is in Leeds"

        photo = {"name": "photo", "description": "A photo", "priority": 1, "http": {"method": "GET", "url": self.url}}
        filler = [{"name": f"t{n}", "description": "Some other duty. " * 50, "mock": {"data": n}} for n in range(30)]
        self.reach = await self.start()
        await self.reach.register(refund, note, track_parcel, photo, *filler)
        return await self.reach.session("s", **options)

    async def restart(self):
        await self.reach.close()
        return await self.open()

    async def pending(self):
        return [hold.id for hold in await self.reach.engine.approvals.pending()]


@pytest.fixture
async def shop(start):
    async def photo(_):
        return web.Response(body=PIXEL, content_type="image/png")

    async with upstream(photo) as url:
        yield Shop(start, url)
