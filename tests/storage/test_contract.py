"""What every database promises the tables."""

import asyncio

import pytest

from agentreach.core.errors import StoreError
from agentreach.storage.limits import SlotTable
from agentreach.storage.saved import SavedValues
from tests.support.serving import until

pytestmark = pytest.mark.parametrize("backing", ["sqlite", "postgres"])

PUT = "INSERT INTO keys VALUES (?, ?, '?%s', ?, ?)"
AWKWARD = ["", "it's", "\\", "\\'; --", "$1 ? %s $$", "删除 🙂", "a\nb", "\\x41"]


@pytest.fixture
async def database(start):
    return (await start()).engine.store.database


async def test_values_come_back_as_they_went_in(database):
    rows = [(f"{n}", text, (-3) ** (n * 5), [None, 0.1 + 0.2, -1e-300][n % 3]) for n, text in enumerate(AWKWARD)]
    await database.write(*((PUT, row) for row in rows))
    found = await database.read("SELECT hash, kind, issued, revoked FROM keys WHERE name = '?%s' ORDER BY hash")
    assert list(map(tuple, found)) == rows
    for key, blob in {"empty": b"", "all": bytes(range(256)), "large": b"\0'" * 300_000}.items():
        await database.append("INSERT INTO saved_values", (key, blob))
        assert await database.read("SELECT value FROM saved_values WHERE key = ?", key) == [(blob,)]


async def test_text_with_a_nul_is_found_again(database):
    await database.change(PUT, "a\0b", "k", 1, None)
    assert await database.read("SELECT kind FROM keys WHERE hash = ?", "a\0b") == [("k",)]


async def test_text_sorts_by_its_bytes_and_sums_are_plain_numbers(database):
    await database.write(*((PUT, (key, "k", 2, None)) for key in ("a/", "a.b", "B", "a")))
    assert [key for (key,) in await database.read("SELECT hash FROM keys ORDER BY hash")] == ["B", "a", "a.b", "a/"]
    ((total,),) = await database.read("SELECT SUM(issued) FROM keys")
    assert (type(total), total) == (int, 8)


async def test_a_change_commits_whole_and_its_failure_spares_its_neighbours(database):
    def put(key):
        return PUT, (key, "k", 1, None)

    first, clash, last, _ = await asyncio.gather(
        database.write(put("a"), (f"{PUT} RETURNING hash", ("b", "k", 1, None))),
        database.write(put("c"), put("a")),
        database.write(("SELECT COUNT(*) FROM keys", ())),
        database.append("INSERT INTO saved_values", ("v", b"1")),
        return_exceptions=True,
    )
    assert (first, type(clash), last) == ([[], [("b",)]], StoreError, [[(2,)]])
    assert await database.read("SELECT (SELECT COUNT(*) FROM keys), (SELECT COUNT(*) FROM saved_values)") == [(2, 1)]


async def test_a_bad_appended_row_spares_its_neighbours(database):
    appends = [database.append("INSERT INTO saved_values", row) for row in [("a", b""), ("b", None), ("c", b"")]]
    assert [isinstance(each, StoreError) for each in await asyncio.gather(*appends, return_exceptions=True)] == [
        0,
        1,
        0,
    ]
    assert await database.read("SELECT COUNT(*) FROM saved_values") == [(2,)]


async def test_a_value_that_cannot_be_stored_is_an_error_and_leaves_nobody_waiting(database):
    async with asyncio.timeout(20):
        for ask in (database.look_up, database.change):
            with pytest.raises(StoreError):
                await ask("SELECT kind FROM keys WHERE hash = ?", "\ud800")
            assert await ask("SELECT kind FROM keys WHERE hash = ?", "a") == []


async def test_rows_that_gather_for_a_commit_do_not_wait_for_ever_on_calls_that_still_run(database):
    for start in (0, 10):
        for _ in range(100):
            database.expect()
        rows = (database.append("INSERT INTO saved_values", (f"{n}", b"")) for n in range(start, start + 10))
        await asyncio.wait_for(asyncio.gather(*rows), 20)
    assert await database.read("SELECT COUNT(*) FROM saved_values WHERE value = ?", b"") == [(20,)]


async def test_changes_that_read_then_write_run_one_at_a_time_across_processes(start):
    databases = [(await start()).engine.store.database for _ in range(3)]

    async def count(database):
        for _ in range(20):
            await database.change("INSERT INTO rate_hits SELECT 'k', COUNT(*), 9e9 FROM rate_hits")

    await asyncio.gather(*map(count, databases))
    assert await databases[0].read("SELECT MAX(n) FROM rate_hits") == [(59,)]


async def test_one_of_several_swaps_wins(start):
    tables = [SavedValues((await start()).engine.store) for _ in range(2)]
    assert sum(await asyncio.gather(*(table.swap("k", None, n) for n, table in enumerate(tables * 4)))) == 1


async def test_a_signal_reaches_another_process_and_again_if_its_listener_fails(start):
    here, there, heard = (await start()).engine.store, (await start()).engine.store, []

    async def changed():
        heard.append(len(heard))
        assert len(heard) > 1

    there.signals.listen("news", changed)
    await here.database.write(here.signals.signal("news"))
    await until(lambda: heard)
    await here.database.write(here.signals.signal("other news"))
    await until(lambda: heard == [0, 1])


async def test_a_process_is_alive_until_it_ends(start, database):
    other = await start()
    assert await database.alive(other.engine.store.database.process)
    await other.close()

    async def gone():
        return not await database.alive(other.engine.store.database.process)

    await until(gone)


async def test_processes_that_start_together_migrate_once_and_agree_on_a_key(start):
    first, *others = [reach.engine.store for reach in await asyncio.gather(*(start() for _ in range(4)))]
    large = bytes(range(256)) * 9000
    assert [other.vault.open_bytes(first.vault.seal_bytes(large)) == large for other in others] == [True] * 3


async def test_another_key_or_none_is_refused_at_start(start):
    await (await start(secret_key="the first key")).close()
    for sections in ({"secret_key": "another key"}, {"secret_key": None}):
        with pytest.raises(StoreError, match="secret_key"):
            await start(**sections)
    await start(secret_key="the first key")


async def test_a_dead_process_holds_no_slot(start):
    dead, live = await start(), SlotTable((await start()).engine.store)
    await SlotTable(dead.engine.store).join("q", 0)
    await live.join("q", 0)
    assert not await live.holds("q", 0, limit=1)
    await dead.close()
    await until(lambda: live.holds("q", 0, limit=1))
