"""A masked field stays hidden when the result is text in some format."""

import pytest

from tests.support.results import canned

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
