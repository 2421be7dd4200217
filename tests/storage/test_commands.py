"""`reach serve --workers` and `reach store`."""

import asyncio
import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import aiohttp
import pytest

from agentreach.core.errors import StoreError
from tests.support.command import reach, reach_serve
from tests.support.daemons import is_running
from tests.support.records import records
from tests.support.serving import until
from tests.support.tools import Probe

AGENTS = {"a": {"key": "agent", "grants": [{"tools": ["*"]}]}}


@pytest.fixture
def configure(tmp_path):
    def configure(**sections):
        (file := tmp_path / "reach.yaml").write_text(json.dumps({"routing": {"model": "none"}, **sections}))
        return file

    return configure


def workers_of(server):
    found = subprocess.run(["pgrep", "-P", str(server.pid), "-f", "spawn_main"], capture_output=True, text=True)
    return set(map(int, found.stdout.split()))


async def test_workers_share_a_limit_are_replaced_and_end_with_their_parent(configure):
    file = configure(agents=AGENTS, tools={"look": {"effect": "read", "rate": "25/hour", "mock": {}}})

    async def call(url):
        headers = {"Authorization": "Bearer agent"}
        async with aiohttp.request("POST", f"{url}/v1/call", json={"tool": "look"}, headers=headers) as response:
            return response.status

    async with reach_serve(file, "--workers", "2") as server:
        assert Counter(await asyncio.gather(*(call(server.url) for _ in range(60)))) == {200: 25, 429: 35}
        victim, _ = workers_of(server)
        os.kill(victim, signal.SIGKILL)
        await until(lambda: len(workers_of(server) - {victim}) == 2)
        workers = workers_of(server)
        server.kill()
        await until(lambda: not any(map(is_running, workers)), 60)
    assert file.with_suffix(".log").read_text().count("The admin's key") == 1


@pytest.mark.parametrize(
    ("sections", "reason"),
    [
        ({"store": "memory"}, "each process would have its own"),
        ({"sources": {"browser": {"mcp": {"command": ["true"], "isolate": True}}}}, "'browser' has `isolate`"),
        ({"tools": {"t": {"mock": {"dta": 1}}}}, "reach.yaml:1"),
    ],
)
def test_workers_that_cannot_work_are_refused_with_the_reason(configure, sections, reason):
    done = reach("serve", "-c", configure(**sections), "--port", 0, "--workers", 2, timeout=90)
    assert (done.returncode, done.stderr.count(reason), "Traceback" in done.stderr) == (2, 1, False)


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_a_copied_store_carries_on_where_it_stopped(start, state, postgres, configure):
    probe, file = Probe(), configure(**state)

    async def opened(**sections):
        await (engine := await start(**sections)).register(probe.named("save"), probe.named("refund"))
        return engine, await engine.session("s", context=None if sections else {"user": 7})

    def copy():
        return asyncio.to_thread(reach, "store", "copy", postgres, "-c", file, "--json")

    old, session = await opened()
    saved, held = await session.call("save", idempotency_key="k"), await session.call("refund")
    before = await records(old)
    assert "Stop it first" in (await copy()).stderr
    await old.close()
    copied, key_file = await copy(), Path(f"{state['store']}.key")
    assert (json.loads(copied.stdout)["audit"], f"${{file:{key_file}}}" in copied.stderr) == (2, True)
    with pytest.raises(StoreError, match="secret_key"):
        await start(store=postgres)

    new, session = await opened(store=postgres, secret_key=key_file.read_text())
    assert (await records(new), session.context) == (before, {"user": 7})
    assert (await session.call("save", idempotency_key="k")).data == saved.data
    assert (await session.approve(held.approval.id)).data == {"run": 2}
    assert "already has data" in (await copy()).stderr


@pytest.mark.parametrize("backing", ["postgres"])
async def test_a_new_store_needs_a_key_and_an_old_one_gives_its_key_up(start, state, configure, tmp_path):
    with pytest.raises(StoreError, match="new PostgreSQL store needs `secret_key`"):
        await start(secret_key=None)
    old = await start()
    await old.session("s", context={"user": 7})
    # Earlier versions kept the key here.
    await old.engine.store.database.change("UPDATE store_key SET secret = ?", state["secret_key"])
    assert (await (await start(secret_key=None)).session("s")).context == {"user": 7}
    with pytest.raises(StoreError, match="move-key"):
        await start(secret_key="a key made up later")

    config, file = configure(store=state["store"]), tmp_path / "moved.key"
    assert "exists" in (await asyncio.to_thread(reach, "store", "move-key", config, "-c", config)).stderr
    done = await asyncio.to_thread(reach, "store", "move-key", file, "-c", config)
    assert (done.returncode, file.stat().st_mode & 0o777) == (0, 0o600), done.stderr
    with pytest.raises(StoreError, match="secret_key"):
        await start(secret_key=None)
    assert (await (await start(secret_key=file.read_text())).session("s")).context == {"user": 7}
