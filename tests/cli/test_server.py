"""The commands, against a running server."""

import asyncio
import json
import os

import pytest
from click.testing import CliRunner

from agentreach.cli import main
from tests.support.command import REACH, reach_serve
from tests.support.serving import free_port, serving

CONFIG = {
    "operator_key": "admin-key",
    "operators": {"cfo": {"key": "cfo-key", "roles": ["finance"]}},
    "agents": {"support": {"key": "agent-key", "grants": [{"tools": ["weather"]}]}},
    "tools": {
        "weather": {"description": "Forecast for a city", "effect": "read", "mock": {"data": "clear"}},
        "export": {"effect": "read", "task": {"wait": 0}, "mock": {"data": "exported", "delay": 0.05}},
        "refund": {"approver": "finance", "mock": {"data": "refunded"}},
    },
}


@pytest.fixture
async def run(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # In this process, a command's own logging would outlive it.
    monkeypatch.setattr("agentreach.telemetry.setup.start_logging", lambda: None)
    async with serving(reach := await start(**CONFIG)) as url:

        def run(*arguments, key="admin-key"):
            env = {"REACH_URL": url, "REACH_KEY": key}
            return asyncio.to_thread(CliRunner().invoke, main, arguments, env=env, catch_exceptions=False)

        run.url, run.reach = url, reach
        yield run


async def test_tools_are_listed_found_and_called_with_any_callers_key(run):
    token = await (await run.reach.session("s", agent="support")).token()
    for key in ("agent-key", token):
        assert [each["name"] for each in json.loads((await run("tools", "--json", key=key)).stdout)["tools"]] == [
            "weather"
        ]
        assert (await run("call", "weather", key=key)).stdout == "clear\n"
    assert "weather" in (await run("find", "forecast")).stdout
    assert "Forecast" in (await run("describe", "weather")).stdout
    assert (await run("call", "export", "--agent", "support")).exit_code == 1


async def test_a_task_is_followed_to_its_end(run):
    assert (await run("call", "export")).stdout == "exported\n"
    id = (await (await run.reach.session("cli")).call("export")).task.id
    assert (await run("task", id, "--wait")).stdout == "exported\n"


async def test_an_operator_approves_with_their_own_key_and_the_audit_shows_it(run):
    held = await run("call", "refund", "--json")
    id = json.loads(held.stdout)["approval"]["id"]
    assert held.exit_code == 3
    assert id in (await run("approvals", key="cfo-key")).stdout
    assert (await run("approvals", "approve", id, key="cfo-key")).stdout == "refunded\n"
    records = json.loads((await run("audit", "--json", "--since", "1h", "--tool", "refund")).stdout)["records"]
    assert records[0]["approval"]["by"] == "cfo"


async def test_keys_and_routing_are_looked_after(run, tmp_path):
    key = (await run("keys", "rotate", "agent", "support")).stdout.strip()
    assert [(await run("tools", key=each)).exit_code for each in (key, "agent-key")] == [0, 1]
    await run("keys", "revoke", "agent", "support")
    assert (await run("tools", key=key)).exit_code == 1
    (tmp_path / "cases.jsonl").write_text('{"query": "forecast", "tools": ["weather"]}')
    assert json.loads((await run("eval", "cases.jsonl", "--json")).stdout)["top1"] == 100
    await (await run.reach.session()).feedback("umbrella", tool="weather")
    assert "umbrella" in (await run("learned")).stdout
    assert "Nothing" in (await run("learned", "--forget")).stdout


async def test_the_audit_is_followed(run):
    session = await run.reach.session()
    first = await session.call("weather")
    command = (*REACH, "audit", "-f", "--server", run.url)
    process = await asyncio.create_subprocess_exec(*command, stdout=-1, env={**os.environ, "REACH_KEY": "admin-key"})
    try:
        assert first.trace_id.encode() in await process.stdout.readline()
        second = await session.call("weather")
        assert second.trace_id.encode() in await process.stdout.readline()
    finally:
        process.terminate()
        await process.wait()


async def test_a_mistake_about_the_server_gets_a_message(run):
    for arguments, key, code, message in [
        (["--server", f"http://127.0.0.1:{free_port()}"], "k", 1, "Could not connect"),
        (["--server", "localhost:8787"], "k", 2, "is like http://"),
        (["--server", f"{run.url}/mcp"], "admin-key", 2, "no such path"),
        (["--server", run.url, "-c", "reach.yaml"], "k", 2, "not both"),
        (["-c", "missing.yaml"], "k", 2, "reach init"),
        ([], "", 2, "REACH_KEY"),
        ([], "wrong", 1, "unknown, expired or revoked"),
    ]:
        result = await run("tools", *arguments, key=key)
        assert (result.exit_code, message in result.stderr) == (code, True), result.stderr


async def test_the_registry_is_changed(run):
    for data in ("one", "two"):
        await run.reach.admin.register({"name": "ping", "effect": "read", "mock": {"data": data}})
    assert "Version 2 (current)" in (await run("versions", "ping")).stdout
    assert "50% go to" in (await run("rollout", "ping", "--share", "0.5")).stdout
    assert "No rollout" in (await run("rollout", "ping", "--end")).stdout
    assert "version 1" in (await run("rollback", "ping")).stdout
    await run("disable", "ping")
    assert (await run("call", "ping")).exit_code == 1
    await run("enable", "ping")
    assert (await run("call", "ping")).stdout == "one\n"
    assert "No change" in (await run("changes")).stdout
    assert (await run("changes", "accept", "none")).exit_code == 1


async def test_a_server_away_from_a_terminal_writes_only_json_lines(tmp_path):
    (config := tmp_path / "reach.yaml").write_text("routing: {model: none}")
    async with reach_serve(config) as server:
        pass
    serving_at, key = (json.loads(line)["message"] for line in config.with_suffix(".log").read_text().splitlines())
    assert serving_at.startswith(f"Reach is serving at {server.url} ")
    assert key == "The admin's key: run `reach keys rotate operator admin`"


def test_piped_arguments_past_the_limit_are_refused_unparsed():
    result = CliRunner().invoke(main, ["call", "weather", "-"], input="[" * (4 * 2**20 + 1))
    assert (result.exit_code, "larger than 4,194,304 bytes" in result.stderr) == (2, True)


async def test_sessions_and_users_are_erased(run):
    for id in ("first", "second"):
        await (await run.reach.session(id, user="alice", tenant="acme")).call("weather")
    assert [(await run("erase", "session", id)).exit_code for id in ("first", "unknown")] == [0, 2]
    assert "give --tenant" in (await run("erase", "user", "alice")).stdout
    assert "of 1 audit" in (await run("erase", "user", "alice", "--tenant", "acme")).stdout
