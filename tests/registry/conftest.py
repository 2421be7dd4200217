import json
import os
from contextlib import AsyncExitStack

import aiohttp
import pytest

from agentreach import Reach
from tests.support.serving import serving, upstream


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def backend(stack):
    return lambda handler: stack.enter_async_context(upstream(handler))


@pytest.fixture
def api(start, stack):
    """`await api(**sections)` gives a function that makes a request and answers its status and body."""

    async def api(**sections):
        reach = await start(operator_key="admin-key", **sections)
        url = await stack.enter_async_context(serving(reach))
        client = await stack.enter_async_context(aiohttp.ClientSession(url))

        async def request(method, path, body=None, key="admin-key"):
            headers = {"authorization": f"Bearer {key}"}
            async with client.request(method, f"/v1/admin/{path}", json=body, headers=headers) as response:
                return response.status, await response.json()

        request.reach, request.url = reach, url
        return request

    return api


class ConfigFile:
    def __init__(self, path, state, stack):
        self.path, self._state, self._stack, self._edits = path, state, stack, 0

    def write(self, **sections):
        self.path.write_text(json.dumps({**self._state, "routing": {"model": "none"}, **sections}, indent=1))
        self._edits += 1
        os.utime(self.path, (1e9 + self._edits,) * 2)
        return self

    async def open(self, **sections):
        return await self._stack.enter_async_context(Reach.from_file(self.path, **sections))


@pytest.fixture
def file(tmp_path, state, stack):
    return ConfigFile(tmp_path / "reach.yaml", state, stack)
