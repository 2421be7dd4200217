import aiohttp
import pytest

from tests.support.recorder import recording


@pytest.fixture
async def receiver():
    async with recording() as recorder:
        yield recorder


@pytest.fixture
async def http():
    """`await http(url, key, body)` gives the status and text. With a body it is a POST."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as client:

        async def http(url, key, body=None, **headers):
            headers |= {"Authorization": f"Bearer {key}"}
            async with client.request("GET" if body is None else "POST", url, json=body, headers=headers) as response:
                return response.status, await response.text()

        yield http
