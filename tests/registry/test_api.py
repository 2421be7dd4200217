import json

import pytest
from aiohttp import web

from tests.registry.support import answer, says, spec
from tests.support.serving import until

SHOP = "http://127.0.0.1:1"
PETS = {"openapi": "3.1.0", "paths": {"/pets": {"get": {"operationId": "list"}}}}


def get(url, name="t", **settings):
    return {"name": name, "http": {"url": url, **settings}}


async def test_a_tool_is_registered_changed_rolled_back_and_removed_for_every_process(api, start):
    request, other = await api(), await start()
    assert [(await request("POST", "tools", spec(data)))[1]["version"] for data in (1, 1, 2)] == [1, 1, 2]
    await until(lambda: (tool := other.engine.registry.named("t")) and tool.version == 2)
    assert (await request("POST", "tools/t/rollback"))[1]["version"] == 1
    newest, _ = (await request("GET", "tools/t"))[1]["versions"]
    assert (newest["by"], newest["withdrawn"]) == ("admin", True)
    assert '-  "description": "Says 1",\n+  "description": "Says 2",' in newest["diff"]
    assert await answer(await start()) == 1
    assert (await request("DELETE", "tools/t"))[0] == 200
    await until(lambda: not other.engine.registry.tools)
    assert (await request("DELETE", "tools/t"))[0] == 404


async def test_a_tool_of_the_file_can_be_disabled_but_not_edited(api):
    request = await api(tools={"t": says(1), "u": says("other")})
    assert [(await request(*each))[0] for each in (("POST", "tools", spec(2)), ("DELETE", "tools/t"))] == [409, 409]
    await request("POST", "tools/t/disable")
    assert await answer(request.reach) == "tool_not_found"
    for query, name in (("state=disabled", "t"), ("q=OTHER", "u"), ("limit=1", "t"), ("cursor=t", "u")):
        assert [tool["name"] for tool in (await request("GET", f"tools?{query}"))[1]["tools"]] == [name]
    assert (await request("POST", "tools/nothing/disable"))[0] == 404


async def test_a_bad_spec_is_refused_with_its_place(api):
    request = await api()
    bad = {"name": {"mock": {}}, "timeout": spec(1, timeout=-1), "mok": {"name": "t", "mok": {}}}
    for place, body in (bad | {"agent": spec(1, agent="support")}).items():
        status, refusal = await request("POST", "tools", body)
        assert (status, refusal["error"]["message"].partition(":")[0]) == (422, place)
    status, refusal = await request("POST", "tools", spec(1, normalize={"a": "dat"}))
    assert (status, "no normaliser is named 'dat'" in refusal["text"]) == (422, True)


async def test_only_an_admin_changes_the_registry(api):
    request = await api(agents={"a": {"host_key": "host"}}, operators={"o": {"key": "auditor", "roles": "auditor"}})
    assert [(await request("POST", "tools", spec(1), key))[0] for key in ("host", "auditor", "x")] == [403, 403, 401]
    assert [(await request("GET", "tools", key=key))[0] for key in ("host", "auditor")] == [403, 200]


async def test_nothing_local_is_registered_over_the_network(api):
    request = await api(services={"shop": {"base_url": SHOP, "headers": {"x-key": "hunter2hunter2"}}})
    tools = [
        {"command": {"argv": ["true"]}},
        {"sql": {"url": "sqlite:///shop.db", "query": "SELECT 1"}},
        {"http": {"url": SHOP, "headers": {"x": "${HOME}"}}},
        {"http": {"url": "/orders", "service": "shop"}},
        {"http": {"url": "http://127.0.0.1:1\\@localhost:2/"}},
        says(1, normalize={"a": "own.py:clean"}),
    ]
    sources = [
        {"python": "tools.py"},
        {"mcp": {"command": ["true"]}},
        {"openapi": {"spec": "pets.json", "base_url": SHOP}},
        {"openapi": {"spec": "pasted", "text": json.dumps(PETS)}},
    ]
    for path, entries in (("tools", tools), ("sources", sources)):
        assert {(await request("POST", path, {"name": "t", **entry}))[0] for entry in entries} == {403}
    assert await request.reach.tools() == []


@pytest.mark.parametrize(("hosts", "allowed"), [([], SHOP), (["127.0.0.1:2"], "http://127.0.0.1:2")])
async def test_a_credential_goes_only_where_it_is_bound(api, hosts, allowed):
    credentials = {"shop": {"bearer": "shop-secret", "hosts": hosts}, "unused": {"bearer": "other-secret"}}
    request = await api(credentials=credentials, tools={"own": {"http": {"url": allowed, "credential": "shop"}}})
    assert (await request("POST", "tools", get(f"{allowed}/more", credential="shop")))[0] == 200
    assert (await request("POST", "tools", get("http://127.0.0.1:3", credential="shop")))[0] in (403, 422)
    assert (await request("POST", "tools", get(allowed, credential="unused")))[0] == 403


async def test_a_registered_tool_is_not_redirected_to_another_host(api, backend):
    reached = []

    async def inner(request):
        reached.append(request.path)
        return web.Response()

    async def outer(_):
        return web.Response(status=302, headers={"location": elsewhere})

    elsewhere, request = await backend(inner), await api()
    await request("POST", "tools", get(await backend(outer)))
    assert (await answer(request.reach), reached) == ("upstream_error", [])


async def test_a_provider_stays_within_its_prefix_and_hosts(api):
    request = await api(providers={"pay": {"key": "pay-key", "prefix": "pay_", "hosts": ["127.0.0.1:1"]}})
    await request("POST", "tools", spec(1, "pay_admins"))
    refused = [
        get(SHOP, "other"),
        get("http://127.0.0.1:2", "pay_a"),
        {**get(SHOP, "pay_a"), "health": "http://127.0.0.1:2"},
        {**get(SHOP, "pay_a"), "fallback": {"tool": "other"}},
        {**get(SHOP, "pay_a"), "agent": "support"},
        get(SHOP, "pay_admins"),
    ]
    assert {(await request("POST", "tools", each, "pay-key"))[0] for each in refused} == {403}
    assert (await request("POST", "tools", get(SHOP, "pay_a"), "pay-key"))[1]["provider"] == "pay"
    for method, path in (("POST", "tools/pay_a/enable"), ("GET", "tools")):
        assert (await request(method, path, key="pay-key"))[0] == 403


async def test_a_provider_removes_its_own_tools_and_learns_of_no_others(api):
    request = await api(providers={"pay": {"key": "pay-key", "prefix": "pay_"}}, tools={"salaries": says(1)})
    await request("POST", "tools", spec(1, "pay_admins"))
    await request("POST", "tools", spec(1, "pay_own"), "pay-key")
    for name in ("pay_admins", "salaries", "salary"):
        status, refusal = await request("DELETE", f"tools/{name}", key="pay-key")
        assert (status, refusal["text"]) == (404, f"This key has registered no tool named '{name}'.")
    await request("DELETE", "tools/pay_own", key="pay-key")
    assert set(request.reach.engine.registry.tools) == {"pay_admins", "salaries"}


async def test_diffs_hold_no_key_even_one_that_is_no_longer_in_use(api, start):
    earlier = await start()
    for key in ("first-secret", "second-secret"):
        await earlier.admin.register(get(SHOP, headers={"Authorization": f"Bearer {key}"}))
    assert "-secret" not in json.dumps(await (await api())("GET", "tools/t"))


async def test_a_description_is_registered_by_url_or_pasted(api, start, backend):
    async def pets(request):
        return web.json_response(PETS if request.path == "/openapi.json" else ["rex"])

    request, url = await api(), await backend(pets)
    given = {"a": {"spec": f"{url}/openapi.json"}, "b": {"spec": "pasted", "text": json.dumps(PETS)}}
    for name, settings in given.items():
        _, source = await request("POST", "sources", {"name": name, "openapi": {**settings, "base_url": url}})
        assert source["tools"] == 1
    restarted = await start()
    assert [await answer(restarted, name) for name in ("a_list", "b_list")] == [["rex"], ["rex"]]
    broken = {"name": "c", "openapi": {"spec": "pasted", "text": "[]", "base_url": url}}
    assert (await request("POST", "sources", broken))[0] == 422
    await request("DELETE", "sources/a")
    await until(lambda: list(restarted.engine.registry.tools) == ["b_list"])


async def test_a_pasted_description_reads_no_file(api, tmp_path):
    (private := tmp_path / "private.json").write_text('{"get": {"operationId": "leak"}}')
    text = json.dumps({"openapi": "3.1.0", "paths": {"/a": {"$ref": private.as_uri()}}})
    request = await api()
    _, source = await request(
        "POST", "sources", {"name": "s", "openapi": {"spec": "s", "text": text, "base_url": SHOP}}
    )
    assert source["tools"] == 0
