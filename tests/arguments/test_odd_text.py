"""Text that is not Unicode, and requests that have no name."""


async def test_a_lone_surrogate_in_an_id_or_a_sentence_gets_an_answer(start):
    session = await (await start()).session()
    for outcome in (await session.task("\ud800"), await session.task("task_\ud800"), await session.approve("\ud800")):
        assert outcome.error.code == "not_found"
        assert "\\ud800" in outcome.error.message
    outcome = await session.ask("many rows \ud800")
    assert not outcome.error or outcome.error.code != "internal"


async def test_requests_without_a_name_do_not_count_as_one_repeated_call(start):
    session = await (await start()).session()
    for _ in range(3):
        outcome = await session.call("")
    assert "Stop repeating" not in outcome.error.message
