import sqlite3
from contextlib import closing
from types import SimpleNamespace
from typing import Any

import pytest

from agentreach import tool


@pytest.fixture
def ledger(tmp_path):
    """The settings of a SQL tool that gives 40 of its table's 50 rows. The first amount is not a number."""
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database, database:
        database.execute("CREATE TABLE ledger (id, amount, ssn)")
        rows = [(n, n or "pending", f"ssn-{n:03}-77") for n in range(50)]
        database.executemany("INSERT INTO ledger VALUES (?, ?, ?)", rows)
    sql = {"url": f"sqlite:///{tmp_path / 'ledger.db'}", "query": "SELECT * FROM ledger", "max_rows": 40}
    return {"description": "The ledger", "effect": "read", "sql": sql}


@pytest.fixture
def office():
    """Tools that answer their argument: a read, a write and a held write. `sent` has what the writes were given."""
    sent = []

    @tool(effect="read")
    async def echo(value: Any):
        """Say a value back."""
        return {"value": value}

    @tool(effect="write")
    async def store(value: Any):
        """Keep a value."""
        sent.append(value)
        return {"value": value}

    @tool(effect="destructive")
    async def publish(value: Any):
        """Make a value public."""
        sent.append(value)
        return {"value": value}

    return SimpleNamespace(tools=[echo, store, publish], sent=sent)


@pytest.fixture
def opened(start, ledger, office):
    """`await opened(**sections)` gives a Reach with the ledger and the office's tools."""

    async def opened(*functions, tools=(), **sections):
        reach = await start(tools={"ledger": ledger, **dict(tools)}, **sections)
        await reach.register(*office.tools, *functions)
        return reach

    return opened
