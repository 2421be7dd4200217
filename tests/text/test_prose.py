"""Prose that has a comma on every line is no table."""

import pytest

from agentreach.text.parsing import structure


@pytest.mark.parametrize(
    "line",
    [
        "When build {n} failed, we rolled it back.",
        "Sadly, run {n} failed!",
        "on day {n} the river rose again, and the town moved its boats",
        "We tried {n} times; nothing came of it.",
        "Team {n} sold 1,200 boxes, and went home.",
    ],
)
@pytest.mark.parametrize("title", ["", "Notes\n\n"])
def test_sentences_are_not_rows(line, title):
    assert structure(title + "\n".join(line.format(n=n) for n in range(30))) is None


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("first name, home city", "Ann Marie {n}, New York"),
        ("id, comment", "{n}, It came late and the box was wet."),
        ("Who are you?, How would you rate us?", "The buyer of order {n} in the shop, 4"),
        ("What went well?,What went badly?", "Box {n} came early.,The box was wet."),
    ],
)
def test_a_table_of_words_is_still_a_table(header, row):
    rows = structure("\n".join([header, *(row.format(n=n) for n in range(30))]))
    assert (len(rows), list(rows[0])) == (30, [name.strip() for name in header.split(",")])
