"""The tracebacks of failures that Reach did not expect."""

import pytest

from tests.support.records import records

SSN = "078-05-1120"


@pytest.mark.parametrize("is_masked", [False, True])
async def test_a_traceback_holds_no_masked_value(start, caplog, is_masked):
    def count_tokens(text):
        # The value stands alone, where no mask on a field could recognise it.
        if SSN in text:
            raise ExceptionGroup(SSN, [LookupError(SSN)]) from ValueError(SSN)
        return 1

    reach = await start(results={"tokenizer": count_tokens, "budget": 50})
    mask = [{"fields": ["ssn"], "from": "record"}] if is_masked else []
    reach.tool(name="get_people", effect="read", mask=mask)(lambda: [{"ssn": SSN}] * 9)

    assert (await (await reach.session()).call("get_people")).error.code == "internal"
    assert all(part in caplog.text for part in ("in count_tokens", "LookupError", "ValueError"))
    assert (SSN in caplog.text) != is_masked
    assert SSN not in str(await records(reach))
