import asyncio

import pytest

from agentreach import Work


class Export:
    """A tool that runs until the test lets it finish."""

    name, description = "export", "Export the orders"

    def __init__(self):
        self.runs, self.result = 0, {"rows": 3}
        self.started, self.release, self.ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def on(self, reach, **settings):
        reach.tool(**{"effect": "write", "task": {"wait": 0}, **settings})(self)
        return self

    async def execute(self, work: Work, month: str = "May"):
        self.runs += 1
        self.work = work
        self.started.set()
        try:
            await self.release.wait()
        finally:
            self.ended.set()
        return self.result


@pytest.fixture
def export():
    return Export()
