import itertools

import pytest

from tests.support.results import canned


@pytest.fixture
async def reach(start, clock):
    reach = await start(clock=clock)

    @reach.tool(effect="read")
    async def echo(value: list | dict | str | float | None):
        """Answers with its argument."""
        return value

    return reach


@pytest.fixture
async def session(reach):
    return await reach.session("user-1")


@pytest.fixture
def answer(reach, session):
    """`await answer(data, intent=…)` is the outcome of calling a tool that returns `data`."""
    numbers = itertools.count()

    async def answer(data, *, intent=None, budget=800, **settings):
        name = f"tool{next(numbers)}"
        await reach.register(canned(name, data, **settings))
        return await session.call(name, intent=intent, budget=budget)

    return answer
