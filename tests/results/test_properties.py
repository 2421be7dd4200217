import logging
import random
import uuid

import bpe_openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentreach.blocking import BlockingReach
from agentreach.core import codec
from agentreach.text.tokens import estimate
from tests.support.results import body, next_request, orders

WORDS = st.sampled_from(
    ["id", "name", "top 3", "how many", "error", "7", "1.5", "2027-01-02", "最大", "a.b", "", "<p>"]
)
TEXTS = st.lists(WORDS | st.text() | st.sampled_from(["\n", "\r\n", ",", '{"a":1}\n']), max_size=30).map("".join)
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS | st.text()
)
JSON = st.recursive(SCALARS, lambda part: st.lists(part) | st.dictionaries(WORDS | st.text(), part), max_leaves=25)
LARGE = JSON | st.builds(lambda unit, times: unit * times, TEXTS | st.lists(JSON, max_size=6), st.integers(1, 40))


class Raise(logging.Handler):
    """A view that fails is logged and replaced by a bare handle, which would pass for one within the budget."""

    def emit(self, record):
        raise AssertionError(self.format(record))


@pytest.fixture(scope="module")
def returning():
    log, handler, box = logging.getLogger("agentreach"), Raise(logging.ERROR), []
    log.addHandler(handler)
    with BlockingReach(store="memory", routing={"model": "none"}) as reach:

        @reach.tool(effect="read")
        async def give():
            """Answers with what the test chose."""
            return box.pop()

        session = reach.session()

        def returning(value, **options):
            box.append(value)
            return session, session.call("give", **options)

        yield returning
    log.removeHandler(handler)


@settings(max_examples=150)
@given(LARGE, st.none() | TEXTS, st.integers(1, 500))
def test_any_result_has_a_view_within_the_budget(returning, value, intent, budget):
    session, outcome = returning(value, intent=intent, budget=budget)
    assert outcome.ok
    assert estimate(outcome.text) <= budget
    if outcome.handle:
        assert session.read(outcome.handle).data == value
    else:
        assert outcome.text == (value if isinstance(value, str) else codec.encode(value).decode())


def pages_of(session, budget):
    request = {"handle": "give", "budget": budget}
    while request:
        text = session.read(**request).text
        assert estimate(text) <= budget
        yield body(text)
        request = next_request(text)


@settings(max_examples=60)
@given(TEXTS, st.integers(1, 20), st.integers(100, 400))
def test_paging_reproduces_any_text(returning, unit, times, budget):
    session, _ = returning(unit * times)
    assert "".join(pages_of(session, budget)) == unit * times


@settings(max_examples=60)
@given(st.lists(JSON, max_size=20) | st.dictionaries(st.text(), JSON, max_size=20), st.integers(0, 300))
def test_paging_reproduces_any_list_or_object(returning, value, spare):
    session, _ = returning(value)
    rows = list(value.items()) if isinstance(value, dict) else value
    budget = 120 + spare + 2 * max((estimate(codec.encode(row).decode()) for row in rows), default=0)
    parts = [codec.decode(page) for page in pages_of(session, budget)]
    assert [row for part in parts for row in (part.items() if isinstance(part, dict) else part)] == rows


def test_the_estimate_is_near_a_real_tokenizer():
    encoding, chance = bpe_openai.get_encoding("o200k_base"), random.Random(1)
    for text in (
        codec.encode(orders(20)).decode(),
        " ".join(str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(50)),
        "The parcel left our warehouse on Monday, and should reach you within three working days. " * 5,
        "您的订单已经从仓库发出，预计三个工作日内送达。如需修改收货地址，请联系在线客服。" * 5,
        "白日依山尽，黄河入海流。欲穷千里目，更上一层楼。" * 5,
    ):
        assert 0.85 < estimate(text) / len(encoding.encode(text)) < 1.3, text[:30]
