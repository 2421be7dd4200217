from contextlib import AsyncExitStack

import pytest

from tests.adapters import backends
from tests.adapters.backends import INPUT, SERVERS, Rig
from tests.support.serving import until


@pytest.fixture
def server(kind, request):
    return request.getfixturevalue(SERVERS[kind]) if kind in SERVERS else None


@pytest.mark.parametrize("kind", [backends.postgresql, backends.mysql, backends.ssh, backends.websocket])
async def test_a_replaced_tool_lets_go_of_its_connection_and_the_others_carry_on(kind, server, start, tmp_path):
    async with AsyncExitStack() as stack:
        backend = await kind(Rig(stack, tmp_path, server))
        reach = await start(store="memory")
        tool = {**backend.tools["echo"], "input": INPUT, "effect": "read", "retry": 0}
        await reach.register({**tool, "name": "replaced"}, {**tool, "name": "kept"})
        session, arguments = await reach.session(), backend.arguments({"text": "a", "number": 1})
        assert (await session.call("replaced", arguments)).ok

        await reach.register({"name": "replaced", "mock": {}})

        await until(lambda: not backend.relay.open)
        assert (await session.call("kept", arguments)).ok
