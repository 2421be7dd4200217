"""What an imported operation sends."""

import pytest

from tests.adapters.http.support import STRING, components, operation, parameter, post, record, ref

LIST, OBJECT = ["a b", 9], {"R": 1, "G": "x,y"}
BINARY = {"type": "string", "format": "binary"}
FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("place", "style", "explode", "plain", "listed", "keyed"),
    [
        ("query", None, None, "n=5", "n=a%20b&n=9", "R=1&G=x%2Cy"),
        ("query", "form", False, "n=5", "n=a%20b,9", "n=R,1,G,x%2Cy"),
        ("query", "spaceDelimited", None, "n=5", "n=a%20b%209", "n=R%201%20G%20x%2Cy"),
        ("query", "pipeDelimited", None, "n=5", "n=a%20b%7C9", "n=R%7C1%7CG%7Cx%2Cy"),
        ("query", "deepObject", True, "n=5", "n%5B0%5D=a%20b&n%5B1%5D=9", "n%5BR%5D=1&n%5BG%5D=x%2Cy"),
        ("path", None, None, "5", "a%20b,9", "R,1,G,x%2Cy"),
        ("path", "simple", True, "5", "a%20b,9", "R=1,G=x%2Cy"),
        ("path", "label", False, ".5", ".a%20b,9", ".R,1,G,x%2Cy"),
        ("path", "label", True, ".5", ".a%20b.9", ".R=1.G=x%2Cy"),
        ("path", "matrix", False, ";n=5", ";n=a%20b,9", ";n=R,1,G,x%2Cy"),
        ("path", "matrix", True, ";n=5", ";n=a%20b;n=9", ";R=1;G=x%2Cy"),
        ("header", None, None, "5", "a b,9", "R,1,G,x,y"),
        ("header", "simple", True, "5", "a b,9", "R=1,G=x,y"),
        ("cookie", None, None, "n=5", "n=a%20b; n=9", "R=1; G=x%2Cy"),
        ("cookie", "form", False, "n=5", "n=a%20b,9", "n=R,1,G,x%2Cy"),
    ],
)
async def test_every_parameter_style_is_right_on_the_wire(api, server, place, style, explode, plain, listed, keyed):
    layout = {key: value for key, value in {"style": style, "explode": explode}.items() if value is not None}
    shop = await api(post(parameter("n", place, **layout), path="/{n}" if place == "path" else "/"))
    for value in (5, LIST, OBJECT):
        await shop.call(n=value)
    header = {"header": "n", "cookie": "cookie"}.get(place)
    sent = [seen.headers[header] if header else seen.target.lstrip("/?") for seen in server.seen]
    assert sent == [plain, listed, keyed]


async def test_json_and_reserved_parameters_cannot_become_other_parameters(api, server):
    as_json = {"name": "j", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}}
    shop = await api(post(as_json, parameter("r", allowReserved=True), parameter("o"), path="/x?beta=1#two"))
    await shop.call(j={"a": 1}, r="a/b:c&d=#")
    assert server.last.target == "/x?beta=1&j=%7B%22a%22%3A1%7D&r=a/b:c%26d%3D%23"
    assert (await shop.call(o={"r": "forged"})).error.code == "invalid_params"


async def test_a_path_value_cannot_change_the_endpoint(api, server):
    shop = await api(post(path="/files/{undeclared}/meta"))
    await shop.call(undeclared="q3/a b?.txt")
    for value in ("..", ".", ""):
        assert (await shop.call(undeclared=value)).error.code == "invalid_params"
    assert [seen.target for seen in server.seen] == ["/files/q3%2Fa%20b%3F.txt/meta"]


async def test_arguments_of_one_name_are_set_separately(api, server):
    item = {"parameters": [parameter("code", "path")], "put": operation(parameter("code"), body=record(code=STRING))}
    await (await api({"/bins/{code}": item})).call(code="old", query_code="q", body_code="new")
    assert (server.last.target, server.last.json) == ("/bins/old?code=q", {"code": "new"})


async def test_a_form_follows_its_encodings(api, server):
    body = record(to=STRING, tags={}, ids={}, meta={}, where={"type": "object"})
    encoding = {"ids": {"explode": False}, "meta": {"style": "deepObject"}}
    shop = await api(post(body=body, kind=FORM, encoding=encoding))
    await shop.call(to="+1 5", tags=["a", "b"], ids=[4, 9], meta={"x": [{"y": True}]}, where={"n": 1})
    expected = "to=%2B1+5&tags=a&tags=b&ids=4,9&meta%5Bx%5D%5B0%5D%5By%5D=true&where=%7B%22n%22%3A1%7D"
    assert (server.last.headers["content-type"], server.last.body.decode()) == (FORM, expected)


async def test_a_multipart_body_has_a_part_for_each_field_and_file(api, server):
    body = record(files={"type": "array", "items": ref("File")}, meta={}, ids={})
    paths = post(body=body, kind="multipart/form-data", encoding={"ids": {"style": "pipeDelimited"}})
    shop = await api(paths, top=components(File=BINARY))
    await shop.call(files=["text", {"base64": "AP8=", "filename": "a.png"}], meta={"n": 1}, ids=[4, 9])
    assert server.last.parts == [
        ("files", "files", "application/octet-stream", b"text"),
        ("files", "a.png", "image/png", b"\0\xff"),
        ("meta", None, "application/json", b'{"n":1}'),
        ("ids", None, None, b"4|9"),
    ]
    assert (await shop.call(files=[{"base64": "not base64!"}])).error.code == "invalid_params"


@pytest.mark.parametrize(
    ("kind", "schema", "value", "sent_as", "sent"),
    [
        ("application/json", {"type": "array"}, [1], None, b"[1]"),
        ("application/json", STRING, "é", None, '"é"'.encode()),
        ("application/json", {"type": "object"}, {"any": 1}, None, b'{"any":1}'),
        ("application/json", {"oneOf": [record(a={}), record(b={})]}, {"b": 1}, None, b'{"b":1}'),
        ("*/*", {"type": "object"}, {}, "application/json", b"{}"),
        ("text/csv; charset=latin-1", STRING, "é", None, b"\xe9"),
        ("application/xml", STRING, "<a/>", None, b"<a/>"),
        ("application/x-ndjson", {"type": "array"}, [{}, 2], None, b"{}\n2\n"),
        ("application/octet-stream", BINARY, {"base64": "AP8="}, None, b"\0\xff"),
        ("image/*", {}, {"base64": "AP8=", "media_type": "image/png"}, "image/png", b"\0\xff"),
    ],
)
async def test_a_body_without_fields_is_the_body_argument(api, server, kind, schema, value, sent_as, sent):
    await (await api(post(body=schema, kind=kind))).call(body=value)
    assert (server.last.headers["content-type"], server.last.body) == (sent_as or kind, sent)


async def test_an_xml_body_follows_its_layout(api, server):
    tags = {"type": "array", "xml": {"wrapped": True}, "items": {"xml": {"name": "tag"}}}
    pet = record(id={"xml": {"attribute": True}}, name=STRING, tags=tags, toy={"type": "array"})
    pet["xml"] = {"prefix": "p", "namespace": "urn:pets"}
    shop = await api(post(body=ref("Pet"), kind="application/xml"), top=components(Pet=pet))
    await shop.call(id=1, name="<b>", tags=["x"], toy=[1, 2])
    assert server.last.body.decode() == (
        '<p:Pet xmlns:p="urn:pets" id="1"><name>&lt;b&gt;</name>'
        "<tags><tag>x</tag></tags><toy>1</toy><toy>2</toy></p:Pet>"
    )


async def test_an_optional_body_is_sent_whole_or_not_at_all(api, server):
    content = {kind: {"schema": record("a", a={}, b={})} for kind in ("application/xml", "application/json")}
    shop = await api(post(requestBody={"content": content}))
    await shop.call()
    await shop.call(a=1)
    assert (await shop.call(b=1)).error.code == "invalid_params"
    assert [seen.body for seen in server.seen] == [b"", b'{"a":1}']


async def test_fixed_arguments_and_headers_are_hidden_from_the_model(api, server):
    headers = [parameter(name, "header") for name in ("X-Version", "Host", "Authorization")]
    paths = post(*headers, path="/{account}", body=record("tenant", tenant={}, n={}))
    shop = await api(paths, arguments={"account": "A1", "tenant": 7}, headers={"x-version": "2"})
    assert list(shop.tools["op"].input["properties"]) == ["n"]
    await shop.call(n=1)
    assert (server.last.target, server.last.json, server.last.headers["x-version"]) == (
        "/A1",
        {"n": 1, "tenant": 7},
        "2",
    )


async def test_swagger_parameters_forms_and_bodies(api, server):
    def given(name, place, kind="array", **rest):
        return {"name": name, "in": place, "type": kind, **rest}

    lists = [
        given("c", "query"),
        given("m", "query", collectionFormat="multi"),
        given("t", "query", collectionFormat="tsv"),
    ]
    paths = {
        **post(*lists, given("to", "formData", collectionFormat="pipes"), path="/form", name="form"),
        **post(given("f", "formData", "file", required=True), path="/file", name="file"),
        **post({"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}, path="/json", name="json"),
    }
    top = {"swagger": "2.0", "host": server.url[7:], "schemes": ["http"], "basePath": "/v2"}
    shop = await api(paths, top={**top, "definitions": {"Pet": record(name=STRING)}}, base_url=None)
    await shop.call("form", c=[4, 9], m=[4, 9], t=[4, 9], to=["+1", 5])
    assert (server.last.target, server.last.body) == ("/v2/form?c=4,9&m=4&m=9&t=4%099", b"to=%2B1%7C5")
    await shop.call("file", f={"text": "hi", "filename": "a.txt"})
    assert server.last.parts == [("f", "a.txt", "text/plain", b"hi")]
    await shop.call("json", name="Rex")
    assert server.last.json == {"name": "Rex"}


async def test_a_multipart_body_with_no_declared_fields_is_still_sent_in_parts(api, server):
    upload = await api(post(body={"type": "string", "format": "binary"}, kind="multipart/form-data"))
    await upload.call(body={"text": "a,b", "filename": "a.csv"})
    assert server.last.parts == [("file", "a.csv", "text/csv", b"a,b")]

    anything = await api(post(body={}, kind="multipart/form-data"))
    assert (await anything.call(body="a,b")).error.code == "invalid_params"


async def test_the_service_has_the_last_word_on_a_format(api, server):
    user = {"name": "user", "in": "query", "schema": {"type": "string", "format": "uuid"}}
    shop = await api({"/orders": {"get": {"operationId": "op", "parameters": [user]}}})

    assert (await shop.call(user="me")).ok
    assert server.last.target == "/orders?user=me"
