from contextlib import AsyncExitStack

import pytest

from tests.support.mcp_upstream import Upstream, command
from tests.support.serving import upstream


@pytest.fixture
async def serve():
    """`await serve(handler)` gives the URL of a server that outlasts every Reach of the test."""
    async with AsyncExitStack() as stack:
        yield lambda handler: stack.enter_async_context(upstream(handler))


@pytest.fixture
def connect(serve, start):
    """`await connect(settings)` gives a Reach whose source `up` has been tried."""

    async def connect(mcp, follow_changes=False, **sections):
        source = {"mcp": mcp, "overrides": sections.pop("overrides", {}), "follow_changes": follow_changes}
        reach = await start(sources={"up": source}, **sections)
        await reach.engine.registry.ready()
        return reach

    return connect


@pytest.fixture(params=["stdio", "http", "sse"])
async def anywhere(request, serve):
    """The settings that reach an Upstream, over each transport in turn."""
    if request.param == "stdio":
        return {"command": command()}
    return {"url": await serve(getattr(Upstream(), f"over_{request.param}"))}
