import asyncio
import socket

from agentreach.adapters.transport.client import Client
from agentreach.adapters.transport.request import Request
from agentreach.core.secrets import Secrets


async def test_a_cancellation_that_crosses_the_answer_is_not_lost():
    """Both are ready when the library next looks, and it picks one at random."""
    client, loop = Client(None, True, Secrets()), asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        request = Request("GET", f"http://127.0.0.1:{listener.getsockname()[1]}")
        for _ in range(30):
            sending = asyncio.create_task(client.send(request, 30))
            with (await loop.sock_accept(listener))[0] as link:
                await loop.sock_recv(link, 4096)
                link.settimeout(30)
                link.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
                # The client's thread closes once it has the answer. Waiting here keeps the loop from hearing of it.
                assert link.recv(1) == b""
            sending.cancel()
            await asyncio.wait([sending])
            assert sending.cancelled()
    await client.close()
