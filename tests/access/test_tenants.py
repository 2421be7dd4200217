import pytest

from agentreach import Reach, ReachError
from tests.support.serving import serving

AGENTS = {"support": {"key": "agent-key", "host_key": "host-key", "grants": [{"tools": ["*"]}]}}


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
async def test_a_sessions_user_and_tenant_are_kept_and_never_change(start):
    first, second = await start(), await start()
    await first.session("s", user="alice", tenant="acme", context={"plan": "gold"})
    await first.session("nobody's")
    for id, other in [("s", {"user": "bob"}), ("s", {"tenant": "globex"}), ("nobody's", {"user": "alice"})]:
        with pytest.raises(ReachError, match="never change"):
            await second.session(id, context={"plan": "free"}, **other)
    again = await second.session("s")
    assert (again.user, again.tenant, again.context) == ("alice", "acme", {"plan": "gold"})


@pytest.mark.parametrize("user", ["", "a" * 257, 7, "a\0"])
async def test_an_unusable_user_id_is_refused(start, user):
    with pytest.raises(ReachError, match="user's id must be text"):
        await (await start()).session(user=user)


async def test_only_a_host_names_a_user_and_a_token_carries_it(start):
    async with serving(await start(agents=AGENTS)) as url, Reach.connect(url, key="host-key") as host:
        token = await (await host.session("s", user="alice", tenant="acme")).token()
        async with Reach.connect(url, key=token) as client, Reach.connect(url, key="agent-key") as agent:
            session = await client.session()
            assert (session.user, session.tenant) == ("alice", "acme")
            assert (await agent.session("s")).user is None
            for other in (client, agent):
                with pytest.raises(ReachError, match="host key"):
                    await other.session("s", user="bob")
