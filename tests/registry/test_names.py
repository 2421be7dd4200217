import re

import pytest

from agentreach import ConfigError

SOURCE = "import agentreach\n\n@agentreach.tool(effect='read')\ndef lookup() -> str:\n    return {!r}\n"


def read(data):
    return {"effect": "read", "mock": {"data": data}}


@pytest.fixture
def source(tmp_path):
    def source(name, **settings):
        (file := tmp_path / f"{name}.py").write_text(SOURCE.format(name))
        return {"python": str(file), **settings}

    return source


async def test_any_name_has_a_portable_wire_name_that_maps_back(start):
    names = ["x" * 79 + "a", "x" * 79 + "b", "crm.v2:查询", "查询", "a.b", "a_b", "9lives", "call_tool"]
    session = await (await start(name_limit=40, tools={name: read(name) for name in names})).session()
    shown = [tool.name for tool in await session.tools() if tool.name != "read_result"]
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,39}", name, re.ASCII) for name in shown)
    assert sorted([(await session.use(name, {})).data for name in shown]) == sorted(names)


async def test_two_sources_offer_one_name_under_separate_grants(start, source):
    reach = await start(sources={"a": source("a"), "b": source("b")}, agents={"x": {"grants": [{"tools": "b_*"}]}})
    session = await reach.session(agent="x")
    assert (await session.call("b_lookup")).data == "b"
    assert (await session.call("a_lookup")).error.code == "tool_not_found"


async def test_a_second_source_with_the_same_bare_name_renames_nothing(start, source):
    session = await (await start(sources={"a": source("a", prefix=""), "b": source("b", prefix="")})).session()
    assert [(await session.call(name)).data for name in ("lookup", "b_lookup")] == ["a", "b"]


async def test_an_exact_override_wins_over_a_glob_and_a_stray_one_is_reported(start, source):
    overrides = {"lookup": {"timeout": 7}, "*": {"timeout": 30, "tags": ["t"]}, "lookop": {"enabled": False}}
    reach = await start(
        sources={"a": source("a", overrides=overrides), "b": source("b", overrides={"*": {"enabled": False}})}
    )
    assert [(spec.name, spec.timeout, spec.tags) for spec in await reach.tools()] == [("a_lookup", 7, ["t"])]
    assert reach.engine.registry.problems == ["source a: the override 'lookop' matches no tool. Did you mean 'lookup'?"]


async def test_a_version_is_kept_across_restarts_and_rises_with_each_change(start):
    versions = []
    for data in (1, 1, 2):
        reach = await start(tools={"t": read(data)})
        versions.append((await (await reach.session()).call("t")).version)
        await reach.close()
    assert versions == [1, 1, 2]


async def test_tools_are_registered_all_or_none(start):
    reach = await start()
    with pytest.raises(ConfigError, match=r"bad.*Did you mean 'mock'"):
        await reach.register({"name": "good", **read(1)}, {"name": "bad", "mok": {}})
    assert await reach.tools() == []
