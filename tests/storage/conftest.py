import pytest


@pytest.fixture
def pair(start):
    """`await pair(*tools)` gives the same session on two replicas, each of which has the tools."""

    async def pair(*tools, **sections):
        sessions = []
        for _ in range(2):
            reach = await start(**sections)
            await reach.engine.store.peers.join(serving=True, workers=2)
            await reach.register(*tools)
            sessions.append(await reach.session("s"))
        return sessions

    return pair
