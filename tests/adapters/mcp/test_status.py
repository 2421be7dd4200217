"""Lazy sources, and what the model and the operator are told of a source that is down."""

import asyncio
import sys

import pytest

from agentreach.core.errors import CallError
from tests.support.mcp_upstream import command

BROKEN = {
    "command": [sys.executable, "-c", "import os; exit('bad key ' + os.environ['API_KEY'])"],
    "env": {"API_KEY": "sk-0123456789abcdef"},
}


def state(reach):
    [source] = reach.admin.reports.sources()
    return source.state


async def test_a_lazy_source_is_listed_from_the_store_and_starts_at_its_first_call(connect, tmp_path):
    mcp, store = {"command": command(), "lazy": True}, str(tmp_path / "lazy.db")
    first = await connect(mcp, store=store)
    assert state(first) == "ready"
    second = await connect(mcp, store=store)
    assert state(second) == "idle"
    assert second.engine.registry.tools.keys() == first.engine.registry.tools.keys()
    outcome = await (await second.session()).call("up_echo", {"a": 1})
    assert (outcome.data, outcome.warnings, state(second)) == ({"a": 1}, [], "ready")
    assert state(await connect({**mcp, "command": command(page=2)}, store=store)) == "ready"


async def test_only_callers_who_are_granted_a_failed_source_learn_why_it_failed(connect):
    grants = {"glob": "up_*", "named": "up_search", "other": "down_*"}
    reach = await connect(BROKEN, agents={name: {"grants": [{"tools": [tools]}]} for name, tools in grants.items()})
    for agent in grants:
        session = await reach.session(agent=agent)
        outcome, found = await session.call("up_search"), await session.find("search the pages")
        assert outcome.error.code == ("tool_not_found" if agent == "other" else "tool_offline")
        for text in (outcome.text, found.text):
            assert ("bad key [redacted]" in text) == (agent != "other")
    assert state(reach) == "failed"
    assert "bad key [redacted]" in reach.admin.reports.source_log("up").log


async def test_a_crash_gives_the_exit_status_and_the_next_call_is_warned_once(connect):
    session = await (await connect({"command": command()})).session()
    assert "It exited with status" in (await session.call("up_crash")).text
    assert "state that it held in memory is gone" in (await session.call("up_echo", {"a": 1})).text
    assert (await session.call("up_echo", {"a": 2})).warnings == []


async def test_a_restart_replaces_the_server_in_every_process(connect, tmp_path):
    mcp, sections = (
        {"command": command()},
        {"store": str(tmp_path / "s.db"), "overrides": {"state": {"effect": "read"}}},
    )
    editor, operator = await connect(mcp, **sections), await connect(mcp, **sections)
    session = await editor.session()
    before = (await session.call("up_state")).data["pid"]
    async with asyncio.timeout(20):
        while len(await operator.engine.registry.source_manager.status.table.of("up")) < 2:
            await asyncio.sleep(0.05)
        await operator.admin.restart_source("up")
        while (await session.call("up_state")).data["pid"] == before:
            await asyncio.sleep(0.05)
    with pytest.raises(CallError, match="no source named"):
        await operator.admin.restart_source("down")
