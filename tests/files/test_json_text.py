import json
from base64 import b64decode, b64encode

import pytest

PDF = b"%PDF-1.4\n" + bytes(range(256)) * 8
CSV = b"item,amount\ntea,10\ncoffee,32\n"


@pytest.mark.parametrize("wrap", [lambda text: text, lambda text: {"result": text}], ids=["bare", "wrapped"])
@pytest.mark.parametrize("content", [PDF, CSV], ids=["pdf", "csv"])
async def test_base64_in_json_text_is_not_shown_and_passes_on(start, content, wrap):
    reach, received = await start(), []
    digits = b64encode(content).decode()
    data = wrap(json.dumps({"sha": "1", "encoding": "base64", "content": digits}, indent=2))

    @reach.tool(effect="read")
    def get(path: str):
        return data

    @reach.tool(effect="read")
    def put(content_base64: str):
        received.append(b64decode(content_base64, validate=True))

    session = await reach.session()
    outcome = await session.call("get", {"path": "a"})
    read = await session.use("read_result", {"handle": outcome.handle})
    assert outcome.data == data
    for text in (outcome.text, read.text):
        assert digits[:20] not in text
        assert ("application/pdf" if content is PDF else "coffee,32") in text
    reference = json.loads(outcome.text.rpartition("pass the file on: ")[2].removesuffix("]"))
    await session.use("put", {"content_base64": reference})
    assert received == [content]


async def test_a_json_file_that_may_be_edited_stays_verbatim(start):
    reach = await start()
    notebook = json.dumps({"cells": [{"outputs": {"application/pdf": b64encode(PDF).decode()}}]}, indent=1)

    @reach.tool(effect="read")
    def read_file(path: str):
        return notebook

    assert (await (await reach.session()).call("read_file", {"path": "a.ipynb"})).text == notebook
