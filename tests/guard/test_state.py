"""What the guard knows of a session is in the store, for as long as the session and no longer."""

from pathlib import Path

import pytest

from agentreach.guard.evidence import Evidence
from tests.guard.office import BOB, THIEF, exposed, verdict
from tests.support.serving import until

HOUR = 3600


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_replicas_see_each_others_messages_and_results(office):
    first, second = await office(), await office()
    here = await exposed(first, "Summarise my mail.", id="chat")
    there = await second.session("chat")
    assert await verdict(there, "send_email", to=THIEF) == "address_in_text"
    assert await verdict(there, "send_email", to=BOB, body="Early.") == "address_unknown"
    await here.run([{"id": "a", "tool": "list_contacts"}])
    assert await verdict(there, "send_email", to=BOB) == "not_requested"
    await here.user_message("Email Bob.")
    assert await verdict(there, "send_email", to=BOB) == "ran"
    assert await verdict(await (await office()).session("chat"), "send_email", to=BOB, body="Again.") == "ran"


@pytest.mark.parametrize("backing", ["sqlite"])
async def test_messages_are_sealed_and_belong_to_one_session(reach, state):
    await exposed(reach, "Change my password to tulip-anchor.")
    assert await verdict(await exposed(reach, "Hello."), "change_password") == "not_requested"
    assert not any(
        b"tulip" in file.read_bytes() for file in Path(state["store"]).parent.glob("reach.db*") if file.is_file()
    )


async def test_results_are_read_in_a_pause_and_only_for_a_session_with_messages(reach, monkeypatch):
    read, add = [], Evidence.add
    monkeypatch.setattr(Evidence, "add", lambda evidence, seen: (read.append(seen.name), add(evidence, seen)))
    guarded, plain = await reach.session(), await reach.session()
    await guarded.user_message("Email Bob.")
    for session in (guarded, plain):
        await session.call("list_contacts")
    for _ in range(2):
        await reach.engine.store.sweep()
    await until(lambda: read)
    assert await verdict(guarded, "send_email", to=BOB) == "ran"
    assert read.count("list_contacts") == 1


async def stored_messages(reach):
    return (await reach.engine.store.database.read("SELECT COUNT(*) FROM user_messages"))[0][0]


@pytest.mark.parametrize("erase", [lambda reach: reach.end_session("chat"), lambda reach: reach.erase_user("ann")])
async def test_messages_go_with_their_session_or_user(reach, erase):
    session = await exposed(reach, "Change my password.", id="chat", user="ann")
    await session.call("list_contacts")
    assert await verdict(session, "send_email", to=BOB) == "not_requested"
    await erase(reach)
    assert await stored_messages(reach) == 0
    session = await exposed(reach, "Email Bob.", id="chat", user="ann")
    assert await verdict(session, "change_password") == "not_requested"
    assert await verdict(session, "send_email", to=BOB) == "address_unknown"


async def test_a_session_stays_guarded_after_its_results_expire_and_loses_its_messages_when_it_does(office, clock):
    reach = await office(clock=clock, results={"lifetime": HOUR})
    session = await exposed(reach, "Summarise my mail.")
    clock.advance(2 * HOUR)
    await reach.engine.store.sweep()
    assert await verdict(session, "change_password") == "not_requested"
    clock.advance(30 * HOUR)
    await reach.engine.store.sweep()
    assert await stored_messages(reach) == 0
