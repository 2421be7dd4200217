"""What stands around a result: errors, warnings, a back end's own words, and what a tool declares."""

import pytest

from agentreach import Outcome, tool
from agentreach.core.errors import Busy, Failed, Interrupted
from agentreach.testing.llm import Reply, ScriptedLlm
from agentreach.text.tokens import estimate
from tests.support.results import canned, orders

PROSE = "\n".join(f"Chapter {n} tells of the long voyage home." for n in range(900))


@pytest.fixture
def ends_with(reach, session, monkeypatch):
    """Calls a tool whose adapter gives this outcome or raises this error."""

    async def ends_with(ending, **options):
        async def call(_):
            if isinstance(ending, Exception):
                raise ending
            return ending

        await reach.register(canned("odd", None, retry=0))
        monkeypatch.setattr(reach.engine.registry.named("odd").adapter, "call", call)
        return await session.call("odd", **options)

    return ends_with


async def test_an_error_gives_its_code_and_when_to_retry(ends_with):
    text = (await ends_with(Busy("Too many requests.", retry_after=600))).text
    assert text.startswith("Error (upstream_error, retry after 600 s): Too many requests.")


@pytest.mark.parametrize(("effect", "doubt"), [("read", False), ("write", True)])
async def test_only_a_write_is_said_to_have_perhaps_taken_effect(reach, session, effect, doubt):
    @tool(effect=effect, retry=0)
    async def broken() -> str:
        raise Interrupted("The connection was reset.")

    await reach.register(broken)
    outcome = await session.call("broken")
    assert outcome.error.executed == "unknown"
    assert ("may have taken effect" in outcome.text) is doubt


async def test_a_long_error_keeps_both_ends_and_can_be_read_whole(ends_with, session):
    outcome = await ends_with(Failed(f"Build failed.\n{PROSE}\nMissing semicolon."), budget=200)
    assert "Build failed." in outcome.text
    assert "Missing semicolon." in outcome.text
    assert estimate(outcome.text) <= 200
    assert PROSE in (await session.read(outcome.handle)).data


async def test_words_and_data_are_both_delivered_and_media_is_untouched(ends_with):
    image = {"type": "image", "mimeType": "image/png", "data": "A" * 50_000}
    outcome = await ends_with(Outcome(data={"rows": [1]}, text="done", media=[image]), budget=50)
    assert (outcome.text, outcome.media) == ('done\n{"rows":[1]}', [image])


@pytest.mark.parametrize("words", ['{\n  "result": [1, 2]\n}', "[1, 2]"])
async def test_words_that_repeat_the_data_are_not_shown_twice(ends_with, words):
    assert (await ends_with(Outcome(data={"result": [1, 2]}, text=words))).text == '{"result":[1,2]}'


async def test_long_words_beside_data_can_be_read_whole(ends_with, session):
    outcome = await ends_with(Outcome(data={"rows": [1]}, text=PROSE), budget=300)
    assert '{"rows":[1]}' in outcome.text
    assert '"path":"$text"' in outcome.text
    assert (await session.read(outcome.handle, path="$text")).data == PROSE


@pytest.mark.parametrize("data", [[1], orders()], ids=["small", "large"])
async def test_warnings_reach_the_model(ends_with, data):
    assert (await ends_with(Outcome(data=data, warnings=["Stale."]), budget=300)).text.endswith("\nWarning: Stale.")


async def test_drop_takes_the_path_syntax_with_globs(answer):
    data = {"$ref": 1, "ref": 2, "a.b": 3, "col1": 4, "col3": 5, "rows": [{"x": {"y": 6, "z": 7}}]}
    dropped = await answer(data, drop=["$ref", '["a.b"]', "col[12]", "$.rows[*].*.y"])
    assert dropped.text.startswith('{"ref":2,"col3":5,"rows":[{"x":{"z":7}}]}')


async def test_keep_and_drop_narrow_the_text_and_say_so(answer, session):
    kept = await answer(orders(2), keep=["id", "customer.city"])
    assert kept.text.startswith('[{"id":"A1000","customer":{"city":"Oslo"}},{"id":"A1001","customer":{"city":"Lima"}}]')
    assert "Fields left out: status, total" in kept.text
    assert kept.data == (await session.read(kept.handle)).data == orders(2)
    dropped = await answer(orders(), drop=["*_url", "total"], intent="total and url of A1077")
    assert "9100.5" not in dropped.text
    assert "shop.example" not in dropped.text


@pytest.mark.parametrize(
    ("declared", "warning"),
    [
        ({"example": {"nick": "Al", "id": "u1"}}, "example at id"),
        ({"example": {"email": "a@example.com"}}, '"email" is a required property'),
    ],
)
async def test_a_result_that_departs_from_what_was_declared_arrives_with_a_warning(answer, declared, warning):
    outcome = await answer({"nick": None, "id": 7}, **declared)
    assert outcome.ok
    assert outcome.text.startswith('{"nick":null,"id":7}\nWarning:')
    assert warning in outcome.warnings[0]


async def test_a_result_shaped_like_the_example_has_no_warning(answer):
    assert (await answer([{"id": 7.5, "nick": None, "more": 1}], example=[{"id": 1, "nick": "Al"}])).warnings == []


async def test_a_summary_is_marked_and_made_once(start):
    with ScriptedLlm("They sail home.") as llm:
        reach = await start(llm=llm.settings)
        await reach.register(canned("book", PROSE, summarize=True), canned("orders", orders(), summarize=True))
        session = await reach.session()
        for _ in range(2):
            outcome = await session.call("book", budget=300)
            assert outcome.text.startswith("[A model's summary")
            assert outcome.text.endswith("They sail home.")
        assert (await session.read(outcome.handle)).data == PROSE
        assert "900 rows" in (await session.call("orders")).text
        assert len(llm.requests) == 1


async def test_the_model_that_summarises_is_not_shown_a_dropped_field(start):
    with ScriptedLlm("They sail home.") as llm:
        reach = await start(llm=llm.settings)
        data = {"body": PROSE, "internal": "UNLISTED " + PROSE * 9}
        await reach.register(canned("book", data, summarize=True, drop=["internal"]))
        await (await reach.session()).call("book", budget=300)
        assert len(llm.requests) == 1
        assert "UNLISTED" not in str(llm.requests)


@pytest.mark.parametrize("reply", [Reply(status=400), Reply("Late.", delay=60)], ids=["down", "slow"])
async def test_without_a_summary_the_plain_view_is_used(start, reply):
    with ScriptedLlm(reply) as llm:
        reach = await start(llm=llm.settings, results={"summary_timeout": 0.2})
        await reach.register(canned("book", PROSE, summarize=True))
        assert (await (await reach.session()).call("book", budget=300)).text.startswith("Chapter 0 tells")
