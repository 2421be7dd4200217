from contextlib import AsyncExitStack

import aiohttp
import pytest

from tests.server.mcp.support import AGENTS, LEGACY, MODERN
from tests.support.serving import serving


@pytest.fixture(params=[MODERN, LEGACY])
def revision(request):
    return request.param


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as client:
        yield client


@pytest.fixture
async def serve(start):
    """`await serve(*functions, **sections)` gives a Reach with those tools, and its URL."""
    async with AsyncExitStack() as stack:

        async def serve(*functions, **sections):
            reach = await start(**{"agents": AGENTS, **sections})
            await reach.register(*functions)
            await reach.ready()
            return reach, await stack.enter_async_context(serving(reach))

        yield serve
