import asyncio

import pytest

from agentreach.core.errors import CallError
from agentreach.testing import FakeClock
from tests.support.serving import until

AGENTS = {"support": {"key": "agent-key", "host_key": "host-key"}}


@pytest.fixture
def boot(start, clock):
    return lambda **sections: start(**{"clock": clock, "agents": AGENTS, **sections})


async def works(reach, *secrets):
    results = await asyncio.gather(*map(reach.identity.authenticate, secrets), return_exceptions=True)
    assert all(result.code == "unauthenticated" for result in results if isinstance(result, Exception))
    return [not isinstance(result, Exception) for result in results]


async def test_a_rotated_key_works_through_its_grace_and_a_restart(boot, clock):
    first = await boot()
    new = await first.identity.rotate("agent", "support", grace=60)
    await first.close()
    reach = await boot()
    assert await works(reach, "agent-key", new) == [True, True]
    clock.advance(61)
    assert await works(reach, "agent-key", new, "host-key") == [False, True, True]


async def test_a_revoked_key_stays_revoked_whatever_comes_after(boot, clock):
    first = await boot()
    await first.identity.revoke("agent", "support")
    await first.identity.rotate("agent", "support", grace=3600)
    await first.close()
    assert await works(await boot(clock=FakeClock(clock.now() - 100)), "agent-key") == [False]


async def test_rotations_at_once_leave_one_key(boot):
    reach = await boot()
    keys = await asyncio.gather(*(reach.identity.rotate("agent", "support") for _ in range(3)))
    assert sum(await works(reach, *keys)) == 1


async def test_a_revocation_reaches_another_process_on_the_store(start):
    one, other = await start(agents=AGENTS), await start(agents=AGENTS)
    await one.identity.revoke("host", "support")
    await until(lambda: other.identity.by_key("host-key") is None)
    assert await works(other, "agent-key") == [True]


async def test_a_token_keeps_its_context_across_a_restart_and_ends_in_an_hour(boot, clock):
    first = await boot()
    session = await first.session("u", agent="support", context={"user": 1})
    token = await session.token()
    await session.update({"user": 2})
    await first.close()
    reach = await boot()
    assert (await reach.identity.authenticate(token)).caller.context == {"user": 2}
    assert await works(await boot(agents={}), token) == [False]
    clock.advance(3601)
    assert await works(reach, token) == [False]


async def test_a_token_ends_with_the_host_key_that_asked_for_it(boot):
    reach = await boot()
    session = await reach.session("u", agent="support")
    token, _ = await reach.identity.issue_token(session.caller, reach.identity.by_key("host-key"))
    assert await works(reach, token) == [True]
    await reach.identity.rotate("host", "support")
    assert await works(reach, token) == [False]


async def test_the_first_admin_key_is_made_once_and_never_stored(boot, tmp_path):
    first = await boot()
    key = await first.identity.first_admin_key()
    await first.close()
    reach = await boot()
    assert await reach.identity.first_admin_key() is None
    assert "admin" in reach.identity.by_key(key).roles
    assert not any(key.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


async def test_a_misnamed_holder_is_told_the_nearest(boot):
    with pytest.raises(CallError, match="Did you mean 'support'"):
        await (await boot()).identity.revoke("agent", "suport")


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_replicas_that_first_start_together_make_one_admin_key(start):
    replicas = [await start(), await start()]
    [key] = filter(None, await asyncio.gather(*(each.identity.first_admin_key() for each in replicas)))
    assert all("admin" in each.identity.by_key(key).roles for each in replicas)
