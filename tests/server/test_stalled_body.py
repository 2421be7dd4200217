from agentreach.server.serve import OPTIONS
from tests.server.test_connections import request, sending
from tests.support.serving import serving


async def test_a_connection_whose_body_never_ends_is_closed(start, monkeypatch):
    monkeypatch.setitem(OPTIONS, "timeout_keep_alive", 0.2)
    async with serving(await start()) as url, sending(url, request("POST /login", {"key": "k"})[:-3]) as stalled:
        assert await stalled.read() == b""
