async def test_a_read_that_fails_does_not_claim_to_have_overwritten_a_variable(start):
    session = await (await start()).session()
    await session.set("order", {"id": 1})
    await session.set("kept", "as it was")
    failed = await session.read("order", path="nope", save_as="kept")
    assert (failed.ok, failed.warnings, await session.get("kept")) == (False, [], "as it was")
    assert "overwritten" in (await session.read("order", path="id", save_as="kept")).text
