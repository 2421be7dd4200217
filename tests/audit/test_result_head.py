import hashlib

import pytest

from agentreach.core import codec
from tests.support.records import records

HEAD = 8192
RESULTS = [None, "", "a\0b", "x" * (HEAD - 2), "x" * (HEAD - 1), *("a" * shift + "中" * HEAD for shift in range(3))]


@pytest.mark.parametrize("backing", ["sqlite", "postgres"])
@pytest.mark.parametrize("effect", ["read", "write"])
async def test_a_row_measures_the_whole_result_and_keeps_whole_characters_of_its_head(start, effect):
    reach = await start()

    @reach.tool(effect=effect)
    async def give(n: int):
        return RESULTS[n]

    session = await reach.session()
    for n in range(len(RESULTS)):
        await session.call("give", {"n": n})
    for row, payload in zip(await records(reach), map(codec.encode, RESULTS), strict=True):
        head = row["result"].pop("head").encode()
        assert row["result"] == {"size": len(payload), "sha256": hashlib.sha256(payload).hexdigest()}
        assert payload.startswith(head)
        assert 0 <= min(len(payload), HEAD) - len(head) < len("中".encode())


async def test_a_secret_in_a_result_that_no_tool_made_is_not_in_its_head(start):
    secret = "sk-live-9f8e7d6c5b4a"
    tool = {"effect": "read", "input": {"properties": {"note": {}}}, "mock": {}}
    reach = await start(tools={"look": tool}, credentials={"shop": {"bearer": secret}})
    await (await reach.session()).run([{"id": "a", "tool": "look", "arguments": {"note": secret}}], preview=True)
    (row,) = await records(reach)
    assert '"note":"[redacted]"' in row["result"]["head"]
    assert secret not in codec.as_json(row)
