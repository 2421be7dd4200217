"""A store that is full, damaged or missing, and its backups."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import aiohttp
import asyncpg
import pytest

from agentreach.core.errors import StoreError
from agentreach.testing import FakeClock
from tests.support import command
from tests.support.records import records
from tests.support.serving import serving, until
from tests.support.tools import Probe

MB = 1024 * 1024


@pytest.fixture
async def readiness(busy):
    """Serves the busy Reach, and returns a function that gets the status of `/readyz`."""

    async def readiness():
        async with aiohttp.request("GET", f"{url}/readyz") as response:
            return response.status

    async with serving(busy[0]) as url:
        assert await readiness() == 200
        yield readiness


@pytest.fixture
async def busy(start):
    """A Reach with a session, whose tools share one probe."""
    reach, probe = await start(), Probe()
    await reach.register(probe.named("look", effect="read"), probe.named("save"), probe.named("pay", confirm=True))
    session = await reach.session("s", context={"user": 7})
    assert (await session.call("look")).ok
    return reach, session, probe


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize("cause", ["size limit", "calls", "another program"])
def test_a_full_store_frees_what_has_expired_and_recovers(tmp_path, cause):
    argv = [sys.executable, "-m", "tests.storage.filling", str(tmp_path), cause]
    if cause != "size limit":
        mounted = 'mount -t tmpfs -o size=32m none "$0" && exec "$@"'
        argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounted, str(tmp_path), *argv]
    done = subprocess.run(argv, capture_output=True, text=True, cwd=Path(__file__).parents[2], timeout=120)
    assert (done.returncode, done.stdout) == (0, "recovered\n"), done.stderr[-3000:]


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_deleting_does_not_grow_the_log_by_what_it_deletes(start, state):
    reach = await start(clock=(clock := FakeClock()), results={"lifetime": 1})
    session = await reach.session("s")
    for n in range(20):
        await session.set(f"v{n}", "x" * MB)
    with closing(sqlite3.connect(state["store"], isolation_level=None)) as other:
        await until(lambda: other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0))
        # An open read keeps the log from starting again, so its size is all that was written.
        other.execute("BEGIN").execute("SELECT 1 FROM results").fetchall()
        clock.advance(2)
        await reach.engine.store.sweep()
        assert (await reach.engine.store.database.read("SELECT COUNT(*) FROM results"))[0][0] == 0
        assert Path(f"{state['store']}-wal").stat().st_size < 2 * MB


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_calls_are_refused_once_the_stores_folder_is_removed(busy, readiness, state):
    _, session, probe = busy
    shutil.rmtree(Path(state["store"]).parent)

    for name in ("save", "look"):
        error = (await session.call(name)).error
        assert (error.code, error.executed, len(probe.calls)) == ("internal", "no", 1)
    assert await readiness() == 503


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_calls_are_refused_once_a_page_of_the_audit_is_corrupt(busy, readiness, start, state):
    _, session, probe = busy
    with closing(sqlite3.connect(state["store"], isolation_level=None)) as other:
        [(page,)] = other.execute("SELECT rootpage FROM sqlite_master WHERE name = 'audit'")
        other.execute("DELETE FROM signals")
        other.execute("INSERT INTO signals VALUES ('to drop the pages that Reach has cached', 1)")
        other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    # Closing the file in this process would drop SQLite's locks.
    damage = ["dd", "if=/dev/zero", f"of={state['store']}", "bs=4096", "count=1", f"seek={page - 1}", "conv=notrunc"]
    await asyncio.to_thread(subprocess.run, damage, check=True, capture_output=True)

    for name in ("save", "look", "look"):
        error = (await session.call(name)).error
        assert (error.code, error.executed, len(probe.calls)) == ("internal", "no", 1)
    assert await readiness() == 503
    with pytest.raises(StoreError, match=r"damaged.*backup"):
        await start()


@pytest.mark.parametrize("backing", ["postgres"])
async def test_calls_are_refused_while_the_audit_table_is_missing(busy, readiness, state):
    _, session, probe = busy
    admin = await asyncpg.connect(state["store"])
    await admin.execute("ALTER TABLE audit RENAME TO elsewhere")

    assert await readiness() == 503
    for name in ("save", "look", "look"):
        error = (await session.call(name)).error
        assert (error.code, error.executed, len(probe.calls)) == ("internal", "no", 1)
    await admin.execute("ALTER TABLE elsewhere RENAME TO audit")
    await admin.close()

    async def is_back():
        return (await session.call("look")).ok

    await until(is_back)


FULL_DISK = """
CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
CREATE TRIGGER no_room BEFORE INSERT ON audit EXECUTE FUNCTION no_room();
"""


@pytest.mark.parametrize("backing", ["postgres"])
async def test_calls_are_refused_while_postgresqls_disk_is_full_and_what_ran_is_recorded_later(busy, readiness, state):
    _, session, probe = busy
    admin = await asyncpg.connect(state["store"])
    await admin.execute(FULL_DISK)

    ran = await session.call("look")
    assert (ran.error.code, ran.error.executed, await readiness()) == ("internal", "yes", 503)
    for name in ("save", "look"):
        error = (await session.call(name)).error
        assert (error.code, error.executed, len(probe.calls)) == ("internal", "no", 2)
    await admin.execute("DROP TRIGGER no_room ON audit")

    async def is_back():
        recorded = await admin.fetchval("SELECT 1 FROM audit WHERE trace_id = $1", ran.trace_id)
        return recorded and await readiness() == 200

    await until(is_back)
    assert (await session.call("save")).ok
    assert not await admin.fetch("SELECT 1 FROM audit WHERE status = 'probe'")
    await admin.close()


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_with_the_store_down_every_request_about_a_call_gets_an_outcome(busy, state, backing):
    _, session, probe = busy
    id = (await session.call("pay")).approval.id
    if backing == "sqlite":
        with closing(sqlite3.connect(state["store"])) as other:
            other.executescript("DROP TABLE approvals; DROP TABLE tasks; DROP TABLE session_notes")
    else:
        admin = await asyncpg.connect(state["store"])
        await admin.execute("DROP SCHEMA public CASCADE")
        await admin.close()

    requests = (session.approve, session.reject, session.task, session.cancel, lambda id: session.answer(id, {}))
    outcomes = [*[await request(id) for request in requests], await session.ask("look")]
    assert [(each.error.code, "store" in each.text) for each in outcomes] == [("internal", True)] * 6
    # The held call may have been approved elsewhere.
    assert ([each.executed for each in outcomes[2:]], len(probe.calls)) == (["unknown"] * 3 + ["no"], 1)


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_backup_made_while_serving_is_consistent_and_restores(busy, start, state, tmp_path):
    reach, session, probe = busy
    (config := tmp_path / "reach.yaml").write_text(json.dumps(state))
    file, held = tmp_path / "it's a backup.db", await session.call("pay")
    saved, before = await session.call("save", idempotency_key="k"), await records(reach)

    def back_up():
        return asyncio.create_task(asyncio.to_thread(command.reach, "store", "backup", file, "-c", config))

    backup = back_up()
    while not backup.done():
        assert (await session.call("look")).ok
        await asyncio.sleep(0.02)
    done = backup.result()
    assert (done.returncode, file.stat().st_mode & 0o777) == (0, 0o600), done.stderr
    assert ("`secret_key`" if "secret_key" in state else f"{file}.key") in done.stdout
    assert "exists" in (await back_up()).stderr

    restored = await start(store=str(file))
    await restored.register(probe.named("save"), probe.named("pay", confirm=True))
    session, kept = await restored.session("s"), await records(restored)
    assert all(record in kept for record in before)
    assert {call.trace_id for call in await session.calls()} == {record["trace_id"] for record in kept}
    assert (session.context, await session.get("look_1")) == ({"user": 7}, {"run": 1})
    assert (await session.call("save", idempotency_key="k")).data == saved.data
    assert (await session.approve(held.approval.id)).ok
