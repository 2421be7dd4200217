"""Large JSON is worked through in pieces, away from the event loop."""

import asyncio
import sys
import threading
from decimal import Decimal
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentreach.core import codec
from agentreach.util import large_json
from tests.support.recorder import recording

TEXTS = st.text('",:[{\\aé', max_size=4)
SCALARS = TEXTS | st.none() | st.integers() | st.sampled_from([0.1, 2**70, Decimal("0.12345678901234567891")])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=20)


@given(VALUES)
def test_pieces_add_up_to_the_whole(value):
    text = codec.encode(value)

    with patch.multiple(large_json, _WHOLE_BYTES=1, _PIECES=3):
        assert large_json.encode_in_chunks(value) == text
        assert repr(large_json.decode_in_chunks(b" %b\n" % text)) == repr(codec.decode(text))


@pytest.mark.parametrize(
    "text", [b"[1,2,3,]", b"[1,2,3] 4", b'{"a":[1,2,"\xff"]}', b"[1,2,1e99999]", b'[1,2,"\\ud800"]']
)
def test_what_is_not_json_is_refused_in_pieces_too(text):
    with patch.multiple(large_json, _WHOLE_BYTES=1, _PIECES=3), pytest.raises(ValueError):  # noqa: PT011
        large_json.decode_in_chunks(text)


@pytest.mark.parametrize("tool", ["http", "command"])
async def test_a_large_answer_is_never_decoded_or_encoded_in_one_step(start, tmp_path, monkeypatch, tool):
    data = {"next": None, "page": {"rows": [{"id": n, "note": "x" * 100} for n in range(30_000)]}}
    (file := tmp_path / "rows.json").write_bytes(body := codec.encode(data))
    steps, decode, encode = [], codec.decode, codec.encode

    def noted(text):
        steps.append((len(text), threading.current_thread() is threading.main_thread()))
        return text

    async with recording() as server:
        server.reply(body, "application/json")
        script = "import sys; print(open(sys.argv[1]).read())"
        adapters = {
            "http": {"url": server.url},
            "command": {"argv": [sys.executable, "-c", script, str(file)], "format": "json"},
        }
        reach = await start(store="memory", tools={"it": {"effect": "read", "timeout": 60, tool: adapters[tool]}})
        session = await reach.session()
        monkeypatch.setattr(codec, "decode", lambda text: decode(noted(text)))
        monkeypatch.setattr(codec, "encode", lambda value: noted(encode(value)))
        outcome = await session.call("it")

    assert (outcome.data, outcome.payload()) == (data, body)
    assert max(size for size, _ in steps) < len(body) / 10
    assert sum(size for size, on_loop in steps if on_loop) < len(body) / 100


async def test_the_time_that_decoding_takes_does_not_count_against_the_back_end(start, clock, monkeypatch):
    rows, decode = ["x" * 100] * 5000, large_json.decode_in_chunks
    decoding, resume = threading.Event(), threading.Event()

    def slowly(text):
        decoding.set()
        assert resume.wait(30)
        return decode(text)

    monkeypatch.setattr(large_json, "decode", slowly)
    async with recording() as server:
        server.reply(codec.encode(rows), "application/json")
        session = await (await start(clock=clock, tools={"it": {"http": {"url": server.url}}})).session()
        call = asyncio.create_task(session.call("it"))
        assert await asyncio.to_thread(decoding.wait, 30)
        clock.advance(10)
        resume.set()
        assert (await call).data == rows
