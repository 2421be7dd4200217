import json

import pytest

from tests.support.recorder import recording


@pytest.fixture
async def server():
    async with recording() as recorder:
        yield recorder


@pytest.fixture
async def other():
    async with recording() as recorder:
        yield recorder


@pytest.fixture
def http(start, server):
    """`await http(path, **settings)` gives a function that calls one `http` tool, whose arguments are a to d."""

    async def http(path="/", *, tool=(), sections=(), context=None, **settings):
        spec = {"input": {"type": "object", "properties": {name: {} for name in "abcd"}}, "retry": 0, **dict(tool)}
        spec |= {"confirm": False, "http": {"url": server.url + path, **settings}}
        reach = await start(tools={"it": spec}, **dict(sections))
        session = await reach.session(context=context)

        def call(**arguments):
            return session.call("it", arguments)

        call.reach = reach
        return call

    return http


class Api:
    def __init__(self, reach, session, tools):
        self.reach = reach
        self.session = session
        self.tools = {tool.name: tool for tool in tools}

    def call(self, name="op", /, **arguments):
        return self.session.call(name, arguments)


@pytest.fixture
def api(start, server, tmp_path):
    """`await api(paths, …)` imports a description. Its tools keep their bare names and need no approval."""

    async def api(paths=None, *, top=(), sections=(), **settings):
        if paths is not None:
            version = {} if "swagger" in top else {"openapi": "3.0.3"}
            (tmp_path / "api.json").write_text(json.dumps({**version, "paths": paths, **dict(top)}))
        openapi = {"spec": str(tmp_path / "api.json"), "base_url": server.url, **settings}
        source = {"openapi": openapi, "prefix": "", "overrides": {"*": {"confirm": False, "retry": 0}}}
        reach = await start(sources={"api": source}, **dict(sections))
        return Api(reach, await reach.session(), await reach.tools())

    return api
