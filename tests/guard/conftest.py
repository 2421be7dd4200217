import pytest

from tests.guard.office import office_tools


@pytest.fixture
async def office(start):
    """`await office(*extra_tools, **sections)` opens a Reach with a few tools of an office."""

    async def office(*tools, **sections):
        return await start(tools=office_tools(*tools), **sections)

    return office


@pytest.fixture
async def reach(office):
    return await office()
