"""A masked field stays hidden when the result is text in some format."""

import base64

import pytest
from aiohttp import web

from agentreach import Outcome
from agentreach.core.adapter import Adapter, AdapterSettings
from agentreach.core.spec import ToolSpec
from tests.support.results import canned
from tests.support.serving import upstream

TEXTS = {
    "CSV": (
        'id,Home Address,city\r\n7,"1 Elm, ""Row""\nEast",Oslo\r\n8,,Lima\r\n',
        "id,Home Address,city\r\n7,#,Oslo\r\n8,,Lima\r\n",
    ),
    "CSV under a title": ("Staff,\n,\nid,home_address\n7,1 Elm Row\n", "Staff,\n,\nid,home_address\n7,#\n"),
    "CSV for Excel": ("sep=;\r\nid;home_address\r\n7;1 Elm Row", "sep=;\r\nid;home_address\r\n7;#"),
    "CSV from a Mac": ("id,home_address\r7,1 Elm Row\r", "id,home_address\r7,#\r"),
    "a header of two lines": ('"staff\nid",home_address\n7,1 Elm Row', '"staff\nid",home_address\n7,#'),
    "one column": ("home_address\n1 Elm Row\n", "home_address\n#\n"),
    "tabs": ("\ufeffhome_address\tid\n1 Elm Row\t7", "\ufeffhome_address\tid\n#\t7"),
    "Markdown": ("| id | homeAddress |\n|---|---|\n| 7 | 1 Elm Row |", "| id | homeAddress |\n|---|---|\n| 7 |#|"),
    "XML": (
        '<c><x:HomeAddress kind="a"><n>1</n> Elm</x:HomeAddress><homeAddress/><id>7</id></c>',
        '<c><x:HomeAddress kind="a">#</x:HomeAddress><homeAddress/><id>7</id></c>',
    ),
    "XML cut short": ("<c><id>7</id><homeAddress>1 Elm R", "<c><id>7</id><homeAddress>#"),
    "JSON Lines": (
        '{"home_address":{"street":"Elm}","n":[1]},"id":7}\n{"home_address":["Oak"]}',
        '{"home_address":"#","id":7}\n{"home_address":"#"}',
    ),
    "a report": ("Home address:   1 Elm Row\nCity: Oslo", "Home address:   #\nCity: Oslo"),
    "labels in a line": ("home_address: 1 Elm Row, city: Oslo", "home_address: #, city: Oslo"),
    "YAML": (
        "- home_address:\n    street: Elm\n  id: 7\n- home_address:\n  - Oak\n- id: 8",
        "- home_address:#\n  id: 7\n- home_address:#\n- id: 8",
    ),
    "aligned labels": (
        "home_address   : 1 Elm Row\ncity           : Oslo",
        "home_address   : #\ncity           : Oslo",
    ),
    "JSON cut short": ('Bad row {"id":7,"home_address":"1 Elm R', 'Bad row {"id":7,"home_address":"#"'),
    "JSON in a JSON line": (
        '{"sent":"{\\"home_address\\":\\"1 Elm Row\\",\\"id\\":7}"}\n{}',
        '{"sent":"{\\"home_address\\":\\"#\\",\\"id\\":7}"}\n{}',
    ),
    "Ruby": ('Got {"home_address"=>"1 Elm Row", "id"=>7}', 'Got {"home_address"=>"#", "id"=>7}'),
    "Python": ("Row(home_address=b'1 Elm', homeAddress=Street('2 Oak'))", "Row(home_address=#, homeAddress=#)"),
    "a form": (
        "user[home_address]=1+Elm&a%5Bhome_address%5D=2&id=7",
        "user[home_address]=#&a%5Bhome_address%5D=#&id=7",
    ),
    "properties": ("user.home_address.street=Elm\nid=7", "user.home_address.street=#\nid=7"),
    "flattened columns": ("id,user.home_address\n7,1 Elm Row", "id,user.home_address\n7,#"),
    "a list of files": ("home_address.py\nmain.py", "home_address.py\nmain.py"),
    "CSV in a message": (
        "Sorry, bad rows: home_address,id\n1 Elm Row,7\nTry again.",
        "Sorry, bad rows: home_address,id\n#,7\nTry again.",
    ),
    "CSV in quoted JSON": (
        'Got {"rows":"id,home_address\\n7,1 Elm Row"} back',
        'Got {"rows":"id,home_address\\n7,#"} back',
    ),
    "rows in quoted JSON": (
        'HTTP 400: [["id","home_address"],[7,"1 Elm Row"]]',
        'HTTP 400: [["id","home_address"],[7,"#"]]',
    ),
    "Markdown after prose": (
        "Hello, all.\n\n| id | **Home address** |\n|--|--|\n| a\\|b | 1 Elm Row |\n\n| a | b |\n|--|--|\n| 1 | 2 |",
        "Hello, all.\n\n| id | **Home address** |\n|--|--|\n| a\\|b |#|\n\n| a | b |\n|--|--|\n| 1 | 2 |",
    ),
    "Markdown pairs": (
        "| Field | Value |\n|--|--|\n| Home address | Elm Row |\n| City | Oslo |",
        "| Field | Value |\n|--|--|\n| Home address |#|\n| City | Oslo |",
    ),
    "Markdown labels": ("- **Home address:** 1 Elm Row\n- City: Oslo", "- **Home address:** #\n- City: Oslo"),
    "psql": (
        " id | home_address\n----+------\n  7 | 1 Elm Row\n(1 row)",
        " id | home_address\n----+------\n  7 |#\n(1 row)",
    ),
    "aligned columns": (
        "ID   HOME ADDRESS   CITY\n7    1 Elm Row      Oslo\n\nDone at last",
        "ID   HOME ADDRESS   CITY\n7    #      Oslo\n\nDone at last",
    ),
    "an HTML table": (
        "<table>\n<tr><th colspan=2>Who<th><b>Home&nbsp;address</b>\n<tr><td rowspan=2>7<td>a<td>1 <i>Elm</i></td>"
        "<tr><td>b<td>2 Oak</table><table><tr><td>1<td>2<td>3</table>",
        "<table>\n<tr><th colspan=2>Who<th><b>Home&nbsp;address</b>\n<tr><td rowspan=2>7<td>a<td>#</td>"
        "<tr><td>b<td>#</table><table><tr><td>1<td>2<td>3</table>",
    ),
    "an HTML table with a plain header, cut short": (
        "<table><tr><td>home_address<td>city<tr><td>Elm Row<td>Oslo<tr><td>Oak R",
        "<table><tr><td>home_address<td>city<tr><td>#<td>Oslo<tr><td>#",
    ),
    "HTML pairs": (
        "<table><tr><th>Home address:</th><td>Elm</td></tr><tr><th>City</th><td>Oslo</td></tr></table>",
        "<table><tr><th>Home address:</th><td>#</td></tr><tr><th>City</th><td>Oslo</td></tr></table>",
    ),
    "a definition list": (
        "<dl><dt>Home address<dd>1 Elm<dd>2 Oak<dt>City</dt><dd>Oslo</dd></dl>",
        "<dl><dt>Home address<dd>#<dd>#<dt>City</dt><dd>Oslo</dd></dl>",
    ),
    "HTML labels": (
        "<p><b>Home address:</b> 1 Elm Row</p><p>Home address: 2 Oak Row</p>",
        "<p><b>Home address:</b> #</p><p>Home address: #</p>",
    ),
    "attributes that name the field": (
        '<input value="1 Elm" name="u[home_address]"><field name="homeAddress">2 Oak</field><p class="a">b</p>',
        '<input value="#" name="u[home_address]"><field name="homeAddress">#</field><p class="a">b</p>',
    ),
    "escaped XML": (
        "<r>&lt;homeAddress&gt;1 Elm&lt;/homeAddress&gt;</r>",
        "<r>&lt;homeAddress&gt;#&lt;/homeAddress&gt;</r>",
    ),
    "a data URL": ("data:text/csv,id%2Chome_address%0A7%2CElm", "data:text/csv,id%2Chome_address%0A7%2C#"),
    "prose": ("Her home address, she said, is private.\nSo, ask.", "Her home address, she said, is private.\nSo, ask."),
}


@pytest.mark.parametrize("kind", TEXTS)
async def test_the_whole_value_is_hidden_and_the_rest_is_untouched(start, kind):
    text, expected = TEXTS[kind]
    reach = await start()
    await reach.register(canned("export", text, mask=[{"fields": ["home_address"]}]))
    outcome = await (await reach.session()).call("export")
    assert outcome.data == expected.replace("#", "[masked]")


@pytest.mark.parametrize(
    "table", [lambda names, row: {"values": [names, row]}, lambda names, row: {"columns": names, "rows": [row]}]
)
async def test_a_column_is_hidden_where_rows_are_lists(start, table):
    reach, names = await start(mask=[{"fields": ["home_address"], "patterns": ["email"]}]), ["mail", "Home address"]
    await reach.register(canned("sheet", table(names, ["ann@example.com", "1 Elm Row"])))
    assert (await (await reach.session()).call("sheet")).data == table(names, ["[masked]", "[masked]"])


@pytest.fixture
def answer(start):
    """Gives the outcome of a tool that returns `value`, with the field `ssn` masked."""

    async def answer(value, **sections):
        reach = await start(mask=[{"fields": ["ssn"]}], **sections)
        reach.tool(name="get_it", effect="read")(lambda: value)
        return await (await reach.session()).call("get_it")

    return answer


@pytest.mark.parametrize(
    "shape",
    [
        lambda ssn: {"user.ssn": ssn, "user[ssn]": ssn, "ssn.0": ssn, "user__ssn": ssn, "@ssn": ssn, "lessn": 1},
        lambda ssn: [{"name": "ssn", "value": ssn}, {"name": "city", "value": "Oslo"}],
        lambda ssn: [["ssn", ssn], ["city", "Oslo"]],
        lambda ssn: {"columns": [{"name": "id"}, {"name": "ssn"}], "rows": [[7, ssn]]},
    ],
)
async def test_flattened_keys_and_named_values_are_masked(answer, shape):
    assert (await answer(shape("078-05"))).data == shape("[masked]")


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("lead", ["", "data:text/csv;base64,"])
@pytest.mark.parametrize("padding", range(36, 39))
async def test_base64_text_is_masked_and_redacted_and_stays_base64(answer, encode, lead, padding):
    text = "note,ssn,key\n" + "?" * padding + ",{},{}\n"
    body = lead + encode(text.format("078-05", "sk-81xwq-93hd").encode()).decode()
    outcome = await answer({"content": body}, credentials={"shop": {"bearer": "sk-81xwq-93hd"}})
    shown = base64.urlsafe_b64decode(outcome.data["content"].removeprefix(lead)).decode()
    assert shown == text.format("[masked]", "[redacted]")


async def test_a_secret_across_a_line_of_base64_is_found_anywhere_in_a_long_text(answer):
    wrapped = base64.encodebytes(b"?" * 50 + b"sk-81xwq-93hd").decode().rstrip()
    for lead in range(2**16 - 95, 2**16 - 70):
        outcome = await answer([" " * lead, wrapped], credentials={"shop": {"bearer": "sk-81xwq-93hd"}})
        assert base64.b64decode(outcome.data[1]) == b"?" * 50 + b"[redacted]"


async def test_an_embedded_resource_is_masked_and_an_image_is_untouched(start):
    def media(ssn):
        blob = base64.b64encode(f"id,ssn\n7,{ssn}".encode()).decode()
        image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(b"\x89PNG\0ssn=123").decode()}
        return [{"type": "resource", "resource": {"uri": "a:b", "blob": blob}, "_meta": {"ssn": ssn}}, image]

    class Attaching(Adapter):
        async def call(self, call):
            return Outcome(media=media("078-05"))

    reach = await start(mask=[{"fields": ["ssn"]}])
    adapter = Attaching(AdapterSettings(), reach.engine.environment)
    reach.engine.registry.add([reach.engine.registry.build(ToolSpec(name="get_files"), adapter)])
    assert (await (await reach.session()).call("get_files")).media == media("[masked]")


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("application/json", '{"error": {"user.ssn": "078-05"}}'),
        ("application/json", '{"message": "078-05 is taken", "ssn": "078-05"}'),
        ("text/csv", "id,ssn\n7,078-05\n"),
        ("text/html", "<html><table><tr><th>id<th>ssn<tr><td>7<td>078-05</table></html>"),
        ("text/html", "<html><dl><dt>ssn<dd>078-05</dl></html>"),
        ("application/xml", "<e><ssn>078-05</ssn></e>"),
        ("application/yaml", "ssn:\n  - 078-05\nid: 7"),
    ],
)
async def test_the_body_that_an_error_quotes_is_masked(start, kind, body):
    async def refuse(request):
        return web.Response(status=422, text=body, content_type=kind)

    async with upstream(refuse) as url:
        reach = await start(mask=[{"fields": ["ssn"]}], tools={"get_it": {"http": {"url": url}}})
        outcome = await (await reach.session()).call("get_it")
    assert "422" in outcome.text
    assert "078-05" not in repr(outcome)


@pytest.mark.parametrize(
    "piece", ["<td a ", "<td><!--", "ssn,a\n", "ssn  a\n", "|ssn|\n", '\\"', "%25", "ssn:<b>", "A"]
)
async def test_a_long_repetitive_text_is_masked_in_linear_time(answer, piece):
    """Quadratic work on these would run into the test's timeout."""
    assert (await answer(piece * 30_000)).ok
