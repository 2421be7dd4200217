import pytest

from agentreach.core import codec
from agentreach.storage.audit import AuditQuery

PEOPLE = [{"id": n, "home": {"street": f"{n} Elm Row"}} for n in range(300)]


@pytest.mark.parametrize("interface", ["program", "model"])
async def test_every_read_is_on_record_without_what_the_tool_masks(reach, answer, session, interface):
    handle = (await answer(PEOPLE, mask=[{"fields": ["street"], "from": "record"}])).handle

    async def read(**options):
        outcome = await (session.read(**options) if interface == "program" else session.use("read_result", options))
        (record,) = (await reach.audit.query(AuditQuery(trace_id=outcome.trace_id))).records
        return outcome, codec.decode(codec.encode(record))

    outcome, record = await read(handle=handle, filter="home.street = '7 Elm Row'", fields="home.street")
    assert outcome.data == [{"home.street": "7 Elm Row"}]
    assert (record["tool"], record["status"]) == ("read_result", "ok")
    assert handle in str(record)
    assert "Elm Row" not in str(record)

    _, refused = await read(handle="r_" + "0" * 24)
    assert refused["status"] == "error"

    await read(handle=handle, fields="home.street", limit=3, save_as="streets")
    assert "Elm Row" not in str((await read(handle="streets"))[1])


async def test_what_a_read_answered_is_on_record(reach, answer, session):
    outcome = await session.read((await answer(PEOPLE)).handle, aggregate="sum(id)")
    (record,) = (await reach.audit.query(AuditQuery(trace_id=outcome.trace_id))).records
    assert "44850" in outcome.text == codec.decode(record["result"]["head"])["text"]
