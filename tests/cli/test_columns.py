from hypothesis import given
from hypothesis import strategies as st
from wcwidth import width

from agentreach.cli.output import wrap


@given(st.text("ab 订单，Ａe\u0301"), st.integers(2, 12))
def test_a_wrapped_cell_fits_its_column_and_loses_only_spaces(text, columns):
    lines = wrap(text, columns)
    assert max(map(width, lines)) <= columns
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


def test_words_stay_whole_where_they_fit():
    assert wrap("status of 订单的物流 now", 9) == ["status of", "订单的物", "流 now"]
