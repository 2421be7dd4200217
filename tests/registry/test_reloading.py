import asyncio
import json
import os

import pytest
from aiohttp import web

from agentreach import ConfigError
from agentreach.adapters.openapi import OpenApiAdapter
from agentreach.core import limits
from agentreach.core.errors import CallError
from tests.registry.support import answer, call, says, spec
from tests.support.command import reach as command
from tests.support.serving import until

PETS = {"openapi": "3.1.0", "paths": {"/pets": {"get": {"operationId": "list"}}}}


async def test_an_edit_is_noticed_and_a_bad_one_leaves_the_last_good_config(file):
    reach = await file.write(tools={"t": says(1), "gone": says(0)}).open()
    await reach.register(spec("mine", "own"))
    await call(reach, session="old")
    file.write(tools={"t": says(2), "new": says(3)})
    await until(lambda: set(reach.engine.registry.tools) == {"t", "new", "own"})
    assert [await answer(reach, session=name) for name in ("old", "new")] == [1, 2]

    file.write(tools={"t": says(4), "bad": {"mok": {}}})
    [problem] = await until(lambda: reach.engine.registry.problems)
    assert "reach.yaml:" in problem
    assert "tools.bad.mok" in problem
    file.path.write_text("")
    with pytest.raises(ConfigError, match="empty"):
        await reach.reload()
    assert await answer(reach) == 2


async def test_grants_keys_and_masks_change_at_once_and_the_rest_is_reported(file):
    tools = {"t": says({"ssn": "123"}), "u": says(1)}
    reach = await file.write(tools=tools, agents={"a": {"key": "old", "grants": [{"tools": "*"}]}}).open()
    await call(reach, "u", "s", "a")
    agents = {"a": {"key": "new", "grants": [{"tools": "t"}]}}
    file.write(tools=tools, agents=agents, mask=[{"fields": ["ssn"]}], name_limit=32)
    await reach.reload()
    assert await answer(reach, "u", "s", "a") == "tool_not_found"
    assert "123" not in (await call(reach, "t", "s", "a")).text
    assert [bool(reach.identity.by_key(key)) for key in ("old", "new")] == [False, True]
    assert reach.engine.registry.problems == [f"{file.path}: the change to `name_limit` needs a restart"]


async def test_a_key_that_is_rotated_in_its_own_file_is_noticed(file, tmp_path):
    (key := tmp_path / "key").write_text("old\n")
    reach = await file.write(agents={"a": {"key": "${file:key}"}}).open()
    key.write_text("new\n")
    await until(lambda: reach.identity.by_key("new"))
    assert not reach.identity.by_key("old")


async def test_too_many_tools_are_refused_before_any_is_built(file, monkeypatch):
    monkeypatch.setattr(limits, "TOOLS", 2)
    reach = await file.write(tools={name: says(1) for name in "ab"}).open()
    file.write(tools={name: says(1) for name in "cd"})
    await reach.reload()
    file.write(tools={name: {"mok": {}} for name in "abc"})
    for refused in (reach.reload, file.open):
        with pytest.raises(ConfigError, match="at most 2 tools"):
            await refused()


async def test_a_changed_credential_reaches_every_tool_and_an_unbound_one_none(file, backend):
    seen = []

    async def shop(request):
        seen.append(request.headers["authorization"])
        return web.Response()

    http = {"http": {"url": await backend(shop), "credential": "shop"}}
    reach = await file.write(credentials={"shop": {"bearer": "first"}}, tools={"t": http}).open()
    await reach.admin.register({"name": "stored", **http})
    file.write(credentials={"shop": {"bearer": "second"}}, tools={"t": http})
    await reach.reload()
    assert [(await call(reach, name)).version for name in ("t", "stored")] == [1, 1]
    assert seen == ["Bearer second"] * 2
    file.write(credentials={"shop": {"bearer": "second"}})
    await reach.reload()
    assert await answer(reach, "stored") == "tool_not_found"
    assert "not bound" in reach.engine.registry.problems[0]


async def test_a_source_is_restarted_only_if_changed_and_closed_after_its_calls(file, backend, monkeypatch):
    entered, release, closed = asyncio.Event(), asyncio.Event(), []

    async def pets(_):
        entered.set()
        await release.wait()
        return web.json_response(["rex"])

    async def close(adapter):
        closed.append(adapter)

    monkeypatch.setattr(OpenApiAdapter, "close", close)
    source = {"openapi": {"spec": "pets", "text": json.dumps(PETS), "base_url": await backend(pets)}}
    reach = await file.write(sources={"s": source}).open()
    adapter = reach.engine.registry.sources["s"]
    file.write(sources={"s": {**source, "prefix": "pets"}})
    await reach.reload()
    running = asyncio.create_task(answer(reach, "pets_list"))
    await entered.wait()
    assert reach.engine.registry.sources["s"] is adapter
    file.write()
    await reach.reload()
    assert (await reach.tools(), closed) == ([], [])
    release.set()
    assert await running == ["rex"]
    assert await until(lambda: closed) == [adapter]


async def test_a_replica_with_an_older_file_overwrites_nothing(file):
    await call(await file.write(tools={"t": says(1)}).open())
    old = file.path.read_text(), file.path.stat().st_mtime
    await call(newer := await file.write(tools={"t": says(2), "u": says(3)}).open())
    file.path = file.path.with_name("lagging.yaml")
    file.path.write_text(old[0])
    os.utime(file.path, (old[1], old[1]))
    assert (await call(await file.open())).version == 1
    assert [await answer(newer, name) for name in ("t", "u")] == [2, 3]
    assert [each.version for each in (await newer.admin.reports.tool("t")).versions] == [2, 1]


async def test_a_command_rolls_back_an_edit_until_the_next_one(file):
    async def run(*arguments):
        return (await asyncio.to_thread(command, *arguments, "-c", file.path)).stdout

    await call(reach := await file.write(tools={"t": says(1)}).open())
    file.write(tools={"t": says(2)})
    await reach.reload()
    await call(reach, session="s")
    assert await run("rollback", "t") == "t is back at version 1.\n"
    await until(lambda: reach.engine.registry.named("t").version == 1)
    assert await answer(reach, session="s") == 1
    assert "Version 2 (withdrawn)" in await run("versions", "t")
    file.write(tools={"t": says(3)})
    await reach.reload()
    assert await answer(reach) == 3


@pytest.mark.parametrize(
    "tool",
    [
        {"http": {"url": "http://127.0.0.1:1/bot${BOT_TOKEN}/send"}},
        {"command": {"argv": ["true", "${BOT_TOKEN}"]}},
        {"command": {"argv": ["true", "--token", "one-hunter2", "--password=two-hunter2", "X-Api-Key: six-hunter2"]}},
    ],
)
async def test_a_replaced_secret_stays_out_of_the_diffs_after_a_restart(file, monkeypatch, tool):
    for token in ("first-hunter2", "second-hunter2"):
        monkeypatch.setenv("BOT_TOKEN", token)
        detail = await (await file.write(tools={"t": {**tool, "timeout": len(token)}}).open()).admin.reports.tool("t")
    assert len(detail.versions) == 2
    assert "hunter2" not in repr(detail)


async def test_a_source_with_state_for_each_session_is_never_split_among_servers(file, backend):
    async def absent(_):
        return web.Response(status=404)

    source = {"mcp": {"url": await backend(absent), "isolate": True}}
    one, other = await file.write().open(), await file.open()
    await one.engine.store.peers.join(serving=True)
    await other.engine.store.peers.join(serving=True)
    await until(lambda: one.engine.store.peers.divided)
    with pytest.raises(CallError, match="has `isolate`"):
        await one.admin.add_source("browser", source)
    file.write(sources={"browser": source})
    with pytest.raises(ConfigError, match=r"sources\.browser.*has `isolate`"):
        await one.reload()
    await other.close()
    await until(lambda: not one.engine.store.peers.divided)
    await one.reload()
    assert list(one.engine.registry.sources) == ["browser"]
