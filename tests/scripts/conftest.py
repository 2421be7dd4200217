import pytest

from agentreach import tool
from agentreach.core.errors import Declined, Interrupted


class HelpDesk:
    """A help desk's tools, which log what they do."""

    def __init__(self):
        self.log = []

    def tools(self):
        @tool(effect="read")
        async def tickets() -> list[dict]:
            self.log.append("tickets")
            return [{"id": id, "stale": id % 2 == 1, "email": f"person{id}@example.com"} for id in range(1, 6)]

        def write(name, **settings):
            @tool(name=name, **({"effect": "write"} | settings))
            async def run(id: int, note: str = "") -> dict:
                if id == 404:
                    raise Declined("There is no such ticket.")
                self.log.append(f"{name} {id}")
                if id == 500:
                    raise Interrupted("The link broke.")
                return {"id": id}

            return run

        return [tickets, write("close"), write("purge", effect="destructive"), write("refund", approver="finance")]

    def settings(self, *more, grants=("*",), **sections):
        agent = {"key": "agent-key", "host_key": "host-key", "grants": [{"tools": list(grants)}]}
        operators = {"fin": {"key": "finance-key", "roles": ["finance"]}}
        return {"tools": [*self.tools(), *more], "agents": {"bot": agent}, "operators": operators, **sections}


@pytest.fixture
def desk():
    return HelpDesk()


@pytest.fixture
def start(start):
    """The usual `start`, which also takes `tools` as a list of functions and specs to register."""

    async def with_tools(tools=(), **sections):
        if isinstance(tools, dict):
            return await start(tools=tools, **sections)
        reach = await start(**sections)
        await reach.register(*tools)
        return reach

    return with_tools


@pytest.fixture
async def reach(start, desk, clock):
    return await start(**desk.settings(), clock=clock)


@pytest.fixture
async def session(reach):
    return await reach.session("s", agent="bot")
