"""A user's pattern means what Python or JSON Schema says it means, whichever engine runs it."""

import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentreach.core import json_schema, limits
from agentreach.core.errors import CallError
from agentreach.core.patterns import UserPattern

ATOMS = [
    r"a",
    r"b",
    r"é",
    r"\d",
    r"\D",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    r".",
    r"[^a]",
    r"[\w-]",
    r"[\s\S]",
    r"[]a]",
    r"[a[]",
    r"[^\W\d]",
    r"\u00e9",
    r"\.",
    r"(a|ab)",
    r"(?i:k)",
    r"\$",
    r"[$]",
]
PIECES = st.tuples(st.sampled_from(ATOMS), st.sampled_from(["", "", "+", "*", "?", "{,2}", "{02}", "+?"])).map("".join)
MARKS = st.sampled_from(["^", "$", r"\b", r"\Z", "(?=a)", "|"])
PATTERNS = st.lists(st.one_of(PIECES, PIECES, MARKS), min_size=1, max_size=4).map("".join)


@settings(max_examples=400)
@given(PATTERNS, st.lists(st.text("aabé1٣ \n\u3000中_-[]$K.", max_size=5), min_size=4, max_size=4))
def test_a_pattern_matches_what_it_matches_in_python(pattern, texts):
    ours, python = UserPattern(pattern), re.compile(pattern)
    for text in texts:
        assert ours.fullmatch(text) == bool(python.fullmatch(text))
        assert ours.search(text) == bool(python.search(text))
        assert list(ours.spans(text)) == [match.span() for match in python.finditer(text) if match[0]]


def test_the_spaces_are_exactly_pythons():
    everything = "".join(chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    for pattern in (r"\s+", r"[\S]+"):
        assert list(UserPattern(pattern).spans(everything)) == [
            each.span() for each in re.finditer(pattern, everything)
        ]


@pytest.mark.parametrize("pattern", [r"[^@]+@[^@]+\.[^@]+", r"^(\w+\s?)+$", r"(a|aa)+"])
def test_a_pattern_that_needs_no_backtracking_needs_no_time_limit(pattern, monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0)
    assert not UserPattern(pattern).fullmatch("a" * 200_000 + "é@" + "." * 200_000 + "@")


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^(?!x)\d+$", "12", "١٢"),
        (r"^(?!x)[\w-]+$", "a-b", "ab\n"),
        (r"^(?<q>['\"]).*\k<q>$", "'a'", "'a\""),
        (r"^(?!x)\p{L}[^\W]$", "éa", "éé"),
    ],
)
def test_a_schemas_pattern_that_backtracks_keeps_its_meaning(pattern, good, bad):
    validator = json_schema.validator({"properties": {"a": {"pattern": pattern}, "b": {"pattern": "^b$"}}})
    assert validator.is_valid({"a": good, "b": "b"})
    assert [error.kind.value for error in validator.iter_errors({"a": bad, "b": "c"})] == [pattern, "^b$"]


def test_a_pattern_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.02)
    with pytest.raises(CallError, match="ran too long"):
        UserPattern(r"(a|aa)+\1").fullmatch("a" * 100 + "b")
