"""Mocks, recordings and the offline check let a team test its agent with no back end and no secret."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from aiohttp import web
from click.testing import CliRunner

from agentreach import Reach
from agentreach.cli import main
from agentreach.core.errors import CallError, ConfigError
from agentreach.testing import in_memory
from tests.support.docs import examples
from tests.support.mcp_upstream import Upstream
from tests.support.records import records
from tests.support.serving import upstream

TOKEN = "tok-5f2b9c1d7e3a4086"
ANY = {"type": "object", "properties": {"email": {"type": "string"}, "id": {"type": "string"}}}
CONFIG = {
    "store": "${STORE}",
    "routing": {"model": "none"},
    "credentials": {"crm": {"bearer": "${CRM_TOKEN}"}},
    "mask": [{"fields": ["email"], "from": "record"}, {"fields": ["phone"], "from": "model"}],
    "tools": {
        "person": {"input": ANY, "retry": 0, "http": {"method": "GET", "url": "${CRM}/person", "credential": "crm"}},
        "tidy": {"http": {"method": "DELETE", "url": "${CRM}/all"}},
    },
    "sources": {"up": {"mcp": {"url": "${UP}"}, "overrides": {"look": {"effect": "read"}}}},
    "agents": {"bot": {"key": "${BOT_KEY}", "grants": [{"tools": ["person", "up_look"]}]}},
}


def written(folder, config):
    (file := folder / "reach.yaml").write_text(json.dumps(config))
    return file


async def check(file, *options):
    return await asyncio.to_thread(CliRunner().invoke, main, ["check", "--offline", *options, "-c", str(file)])


async def test_a_recording_hides_what_is_private_and_replays_with_no_back_end_or_secret(tmp_path, monkeypatch):
    served = []

    async def crm(request):
        served.append(request.path)
        if request.query.get("id") == "gone":
            return web.json_response({"error": f"no such person for {TOKEN}"}, status=404)
        echo = request.headers["Authorization"]
        return web.json_response({"n": len(served), "email": "ann@example.com", "phone": "555-0100", "echo": echo})

    async def scenario(mode):
        async with Reach.from_file(file, recording={"path": "calls.json", "mode": mode}) as reach:
            session = await reach.session(agent="bot")
            asked = [{"id": "1"}, {"id": "1"}, {"email": "bo@example.com"}, {"email": "cy@example.com"}]
            numbers = [(await session.call("person", arguments)).data["n"] for arguments in asked]
            other = await reach.session(agent="bot", user="user-zed")
            numbers.append((await other.call("person", {"id": "1"})).data["n"])
            looked = await session.call("up_look")
            assert looked.ok
            stand_ins = {record.get("answered_by") for record in await records(reach)}
            assert stand_ins == {"recording" if mode == "replay" else None}
            return numbers, (await session.call("person", {"id": "gone"})).error, looked.data

    file, server = written(tmp_path, CONFIG), Upstream([{"name": "look", "inputSchema": {"type": "object"}}])
    async with upstream(crm) as crm_url, upstream(server.over_http) as up_url:
        with monkeypatch.context() as patch:
            variables = {"STORE": "memory", "CRM_TOKEN": TOKEN, "CRM": crm_url, "UP": up_url, "BOT_KEY": "key"}
            for name, value in variables.items():
                patch.setenv(name, value)
            real = await scenario("record")
    text = (tmp_path / "calls.json").read_text()
    assert [each for each in (TOKEN, "@example.com", "555-0100", "user-zed") if each in text] == []
    assert real[0] == [1, 2, 3, 4, 5]
    assert await scenario("replay") == real

    async with in_memory(file, recording={"path": "calls.json", "mode": "replay"}) as reach:
        missed = await (await reach.session()).call("person", {"id": "gona"})
        assert 'The nearest is person {"id":"gone"}' in missed.error.message
    replaying = {**CONFIG, "recording": {"path": "calls.json", "mode": "record"}}
    report = json.loads((await check(written(tmp_path, replaying), "--json")).stdout)
    assert (report["tools"], report["unchecked"], report["problems"]) == (3, [], [])
    assert (tmp_path / "calls.json").read_text() == text


async def test_pages_that_are_linked_by_a_header_are_replayed(tmp_path):
    async def rows(request):
        if "after" in request.query:
            return web.json_response([{"id": 2}])
        return web.json_response([{"id": 1}], headers={"Link": f'<{url}/rows?after=1>; rel="next"'})

    async def fetch(mode):
        async with in_memory(file, recording={"path": "rows.json", "mode": mode}) as reach:
            return (await (await reach.session()).call("rows", {"_pages": 5})).data

    async with upstream(rows) as url:
        tools = {"rows": {"http": {"method": "GET", "url": f"{url}/rows"}}}
        file = written(tmp_path, {"routing": {"model": "none"}, "tools": tools})
        assert await fetch("record") == [{"id": 1}, {"id": 2}]
    assert await fetch("replay") == [{"id": 1}, {"id": 2}]


async def test_a_database_source_is_replayed_without_its_database(tmp_path):
    with closing(sqlite3.connect(database := tmp_path / "shop.db")) as connection:
        connection.executescript("CREATE TABLE orders (total); INSERT INTO orders VALUES (20)")
    file = written(tmp_path, {"routing": {"model": "none"}, "sources": {"db": {"sql": {"url": "sqlite:///shop.db"}}}})
    for mode in ("record", "replay"):
        async with in_memory(file, recording={"path": "db.json", "mode": mode}) as reach:
            outcome = await (await reach.session()).call("db_query", {"sql": "SELECT total FROM orders"})
            assert outcome.data == [{"total": 20}]
        database.unlink(missing_ok=True)


@pytest.mark.parametrize(("content", "mode", "message"), [(None, "replay", "mode: record"), ("[]", "record", "not a")])
def test_a_missing_or_foreign_recording_is_a_config_error(tmp_path, content, mode, message):
    if content:
        (tmp_path / "calls.json").write_text(content)
    with pytest.raises(ConfigError, match=message):
        Reach(store="memory", recording={"path": tmp_path / "calls.json", "mode": mode})


async def test_a_mock_keeps_the_effect_that_the_real_back_end_implies_and_other_tools_stay_offline(tmp_path):
    async with in_memory(written(tmp_path, CONFIG), overrides={"tidy": {"mock": {"data": "done"}}}) as reach:
        session = await reach.session()
        held = await session.call("tidy")
        assert (await session.approve(held.approval.id)).data == "done"
        assert "has no mock" in (await session.call("person")).error.message


async def test_a_sources_override_takes_a_function_from_a_file_but_not_over_the_network(tmp_path):
    (tmp_path / "real.py").write_text("from agentreach import tool\n@tool(effect='read')\ndef double(n: int): 1 / 0")
    (tmp_path / "mocks.py").write_text("async def double(n): return 2 * n")
    overrides = {"double": {"mock": "mocks.py:double"}}
    config = {"store": "memory", "sources": {"my": {"python": "real.py", "overrides": overrides}}}
    async with Reach.from_file(written(tmp_path, config), routing={"model": "none"}) as reach:
        session = await reach.session()
        assert (await session.call("my_double", {"n": "4"})).data == 8
        assert (await session.call("my_double", {"n": "x"})).error.code == "invalid_params"
        with pytest.raises(CallError, match="could run code"):
            await reach.admin.register({"name": "sneak", "mock": "mocks.py:double"})
        async with upstream(Upstream([]).over_http) as url:
            with pytest.raises(CallError, match="runs on this machine"):
                await reach.admin.add_source("sneak", {"mcp": {"url": url}, "overrides": overrides})


async def test_the_offline_check_needs_nothing_and_strict_fails_on_a_warning(tmp_path):
    services = {"redis": "${REDIS}", "secret_key": "${file:missing}", "webhook": {"url": "${HOOK}", "secret": "${S}"}}
    sources = {"db": {"sql": {"url": "${DATABASE}"}}, "local": {"mcp": {"command": ["${PROGRAM}"]}}}
    config = {**CONFIG, **services, "sources": CONFIG["sources"] | sources}
    done = await check(written(tmp_path, config), "--strict")
    assert (done.exit_code, "Not checked: the tools of up" in done.output) == (0, True), done.output
    file = written(tmp_path, {**config, "agents": {"bot": {"grants": [{"tools": ["persn"]}]}}})
    assert [(await check(file, *options)).exit_code for options in ([], ["--strict"])] == [0, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["reach.yaml"]


def test_the_guide_works_word_for_word(tmp_path):
    page = "docs/guides/testing.md"
    (tmp_path / "reach.yaml").write_text(examples(page, "yaml")[0])
    (tmp_path / "test_support.py").write_text(examples(page, "python")[0])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {"PATH": path, "HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    script = "".join(examples(page, "sh"))
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, "3 passed" in done.stdout) == (0, True), done.stdout + done.stderr


async def test_the_audit_says_that_a_mock_answered(start):
    reach = await start(
        tools={"look": {"http": {"url": "https://example.com"}}}, overrides={"look": {"mock": {"data": 1}}}
    )
    await (await reach.session()).call("look")
    assert [record["answered_by"] for record in await records(reach)] == ["mock"]
