import pytest

CODE = "import os\ndef login():\n    pass\ndef logout():\n    pass\ndef other():\n    pass\n"


@pytest.fixture
async def session(start):
    session = await (await start()).session()
    await session.set("code", CODE)
    return session


async def test_a_regular_expression_finds_lines_and_plain_words_stay_plain(session):
    found = await session.read("code", search="^def (login|logout)", regex=True)
    assert [row["line"] for row in found.data] == [2, 4]
    assert (await session.read("code", search="def (login|logout)")).data == []


async def test_context_shows_each_neighbour_once(session):
    found = await session.use("read_result", {"handle": "code", "search": "def log", "context": 1})
    assert [row["line"] for row in found.data] == [1, 2, 3, 4, 5]
    assert [row["line"] for row in found.data if row.get("match")] == [2, 4]


async def test_a_pattern_that_backtracks_elsewhere_ends(session):
    await session.set("long", "a" * 5000 + "!\nb\n")
    assert (await session.read("long", search="(a+)+$", regex=True)).data == []


@pytest.mark.parametrize(
    "options", [{"search": "(", "regex": True}, {"search": r"(a)\1", "regex": True}, {"context": 2}]
)
async def test_a_search_that_cannot_be_made_is_refused(session, options):
    assert (await session.read("code", **options)).error.code == "invalid_params"
