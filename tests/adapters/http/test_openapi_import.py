"""Loading a description: files, references, names, filters, servers and security."""

import gzip

import pytest
from aiohttp import web

from agentreach import ConfigError
from tests.adapters.http.support import STRING, operation, parameter, post, record, ref

YAML = """\
openapi: 3.1
x-common: &common {in: query, schema: {type: string, enum: [NO, on, 2026-01-02, 12:30]}}
paths:
  /x:
    get:
      operationId: 7
      summary: 查询
      parameters: [{<<: *common, name: n}]
      responses: {200: {content: {application/json: {schema: {type: integer, maximum: 1e3}}}}}
"""
SHOP = {
    "/pets": {"get": {"tags": ["Pets"]}, "post": operation(name="pets.add", tags=["Pets"])},
    "/pets/{id}": {"delete": operation(name="rehome", tags=["Pets", "admin"])},
    "/users/delete": {"get": {}},
}


@pytest.mark.parametrize(
    "content",
    [YAML.encode(), YAML.replace("\n", "\r\n").encode("utf-16"), gzip.compress(YAML.encode("utf-8-sig"), mtime=0)],
    ids=["plain", "utf-16", "gzip"],
)
async def test_yaml_means_what_its_author_meant(api, tmp_path, content):
    (tmp_path / "api.yaml").write_bytes(content)
    tool = (await api(spec=tmp_path / "api.yaml")).tools["7"]
    assert tool.input["properties"]["n"]["enum"] == ["NO", "on", "2026-01-02", "12:30"]
    assert (tool.description, tool.output) == ("查询", {"type": "integer", "maximum": 1000})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "there is no file .*api.yaml"),
        ("", "not an OpenAPI description"),
        ('// mine\n{"openapi": "3.0.0"}', "takes no comments"),
        ("openapi:\xa03.0.0", "api.yaml:1: this line has"),
        ("openapi: 3.0.0\npaths: [\n}", "api.yaml:3: not valid YAML"),
        ("openapi: &a [*a]", "api.yaml:1: the alias"),
        ("a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expand"),
    ],
    ids=["missing", "empty", "comment", "pasted", "broken", "loop", "aliases"],
)
async def test_a_file_that_is_no_description_is_a_config_error(api, tmp_path, text, cause):
    if text is not None:
        (tmp_path / "api.yaml").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        await api(spec=tmp_path / "api.yaml")


async def test_references_cross_files_relative_to_the_file_that_makes_them(api, server, tmp_path):
    (folder := tmp_path / "my parts").mkdir()
    (folder / "path.yaml").write_text("post: {operationId: op, requestBody: {$ref: 'models.yaml#/a~1b'}}")
    (folder / "models.yaml").write_text("""
        a/b: {content: {application/json: {schema: {$ref: '#/Node'}}}}
        Node: {properties: {next: {$ref: '#/Node'}, id: {$ref: '../api.json#/components/schemas/Id'}}}
    """)
    shop = await api({"/x": {"$ref": "my%20parts/path.yaml"}}, top={"components": {"schemas": {"Id": {"enum": [1]}}}})
    assert (await shop.call(next={"next": {"id": 1}})).ok
    assert (await shop.call(next={"next": {"id": 2}})).error.code == "invalid_params"


async def test_an_operation_that_cannot_be_imported_is_reported_and_spoils_no_other(api, caplog):
    broken = {
        "dangling": {"body": ref("Absent")},
        "looping": {"body": ref("Loop")},
        "elsewhere": {"body": {"$ref": "absent.yaml"}},
        "protobuf": {"body": record(a=STRING), "kind": "application/x-protobuf"},
    }
    paths = {f"/{name}": {"post": operation(name=name, **rest)} for name, rest in broken.items()}
    paths |= post(parameter("n", "nowhere"), path="/odd", name="odd") | post(answer=ref("Absent")) | {"/null": None}
    shop = await api(paths, top={"components": {"schemas": {"Loop": ref("Loop")}}})
    assert list(shop.tools) == ["op"]
    for name in [*broken, "odd"]:
        assert f"{name} (POST /{name}) is left out" in caplog.text


async def test_names_and_effects_come_from_the_operation(api):
    effects = {name: tool.effect for name, tool in (await api(SHOP)).tools.items()}
    assert effects == {
        "pets_get": "read",
        "pets_add": "write",
        "rehome": "destructive",
        "users_delete_get": "destructive",
    }


async def test_clashing_names_do_not_depend_on_order_or_filters(api):
    async def names(paths, **settings):
        return {tool.description: name for name, tool in (await api(paths, **settings)).tools.items()}

    first, second = post(path="/a"), post(path="/b")
    both = await names(first | second)
    assert len(set(both.values())) == 2
    assert await names(second | first) == both
    assert await names(first | second, exclude={"paths": "/a"}) == {"POST /b": both["POST /b"]}


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"tags": ["pets"], "exclude": {"tags": "admin"}}, {"pets_get", "pets_add"}),
        ({"tags": "Pets", "methods": ["get", "DELETE"]}, {"pets_get", "rehome"}),
        ({"exclude": {"paths": ["/pets*"]}}, {"users_delete_get"}),
    ],
)
async def test_filters_choose_by_tag_path_and_method(api, settings, names):
    assert set((await api(SHOP, **settings)).tools) == names


async def test_a_misspelt_tag_is_reported(api, caplog):
    await api(SHOP, exclude={"tags": ["admn"]})
    assert "no operation has the tag 'admn'. Did you mean 'admin'?" in caplog.text


async def test_a_served_description_reaches_only_its_own_origin(api, server, other, tmp_path):
    (tmp_path / "private.json").write_text("{}")
    references = {"op": "pet.json", "remote": f"{other.url}/pet.json", "file": (tmp_path / "private.json").as_uri()}
    paths = {f"/{name}": {"post": operation(name=name, body={"$ref": to})} for name, to in references.items()}
    files = {
        "/docs/api": {"openapi": "3.1.0", "servers": [{"url": "/v1"}], "paths": paths},
        "/docs/pet.json": record(a={}),
    }
    server.answer = lambda request: files.get(request.path, {})
    settings = {"spec": f"{server.url}/docs/api", "base_url": None, "credential": "c"}
    settings["sections"] = {"credentials": {"c": {"bearer": "key-8f3a"}}}
    shop = await api(**settings)
    assert (list(shop.tools), other.seen) == (["op"], [])
    await shop.call(a=1)
    assert (server.last.target, server.last.headers["authorization"]) == ("/v1/op", "Bearer key-8f3a")
    assert list((await api(**settings, references=[other.url])).tools) == ["op", "remote"]
    assert "8f3a" not in str(other.seen)


async def test_a_description_cannot_send_a_credential_to_a_host_of_its_choice(api, server, other):
    paths = post(servers=[{"url": other.url}]) | post(path="/y", name="home")
    top = {"servers": [{"url": "http://{host}/v1", "variables": {"host": {"default": server.url[7:]}}}]}

    def shop(**more):
        sections = {"credentials": {"c": {"bearer": "key-8f3a", **more}}}
        return api(paths, top=top, base_url=None, credential="c", sections=sections)

    assert (await (await shop()).call("home")).ok
    assert "Set `base_url`" in (await (await shop()).call()).error.message
    assert (server.last.target, other.seen) == ("/v1/y", [])
    assert (await (await shop(hosts=["127.0.0.1"])).call()).ok


async def test_a_description_without_a_server_asks_for_base_url(api, caplog):
    error = (await (await api(post(), base_url=None)).call()).error
    assert error.executed == "no"
    assert "Set `base_url`" in error.message
    assert "Set `base_url`" in caplog.text


async def test_each_operation_gets_the_security_schemes_that_it_asks_for(api, server, other):
    other.answer = lambda _: {"access_token": "token-8f3a"}
    schemes = {place: {"type": "apiKey", "in": place, "name": "key"} for place in ("header", "query", "cookie")}
    schemes["basic"] = {"type": "http", "scheme": "Basic"}
    schemes["oauth"] = {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": other.url}}}
    paths = {
        **post(parameter("key"), parameter("n", "cookie")),
        **post(path="/b", name="basic", security=[{"unset": []}, {"basic": []}]),
        **post(path="/o", name="oauth", security=[{}, {"oauth": ["read"]}]),
        **post(path="/p", name="public", security=[]),
    }
    top = {"security": [{"header": [], "query": [], "cookie": []}], "components": {"securitySchemes": schemes}}
    security = {place: f"{place}-8f3a" for place in ("header", "query", "cookie")}
    security |= {"basic": "ada:key-8f3a", "oauth": {"client_id": "shop", "client_secret": "secret-8f3a"}}
    shop = await api(paths, top=top, security=security)
    assert list(shop.tools["op"].input["properties"]) == ["n"]
    server.answer = lambda _: web.Response(text=str(server.last))
    assert "8f3a" not in (await shop.call(n=1)).text
    sent = server.last.target, server.last.headers["key"], server.last.headers["cookie"]
    assert sent == ("/x?key=query-8f3a", "header-8f3a", "key=cookie-8f3a; n=1")
    for name, sent in (("basic", "Basic YWRhOmtleS04ZjNh"), ("oauth", "Bearer token-8f3a"), ("public", None)):
        await shop.call(name)
        assert (server.last.headers.get("authorization"), server.last.headers.get("key")) == (sent, None)
    assert other.last.body == b"grant_type=client_credentials&scope=read"
    with pytest.raises(ConfigError, match="Did you mean 'basic'"):
        await api(paths, top=top, security={"basik": "a:b"})


async def test_a_scheme_that_no_operation_requires_is_still_used(api, server):
    top = {"components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}}
    await (await api(post(), top=top, security={"token": "key-8f3a"})).call()
    assert server.last.headers["authorization"] == "Bearer key-8f3a"


async def test_a_fixed_argument_that_cannot_be_applied_is_reported(api, caplog):
    paths = post(parameter("account")) | post(path="/y", name="choice", body={"oneOf": [record(tenant={}), record()]})
    assert list((await api(paths, arguments={"tenant": 7, "acount": 1})).tools) == ["op"]
    assert "cannot fix 'tenant'" in caplog.text
    assert "no operation has the argument 'acount'. Did you mean 'account'?" in caplog.text
