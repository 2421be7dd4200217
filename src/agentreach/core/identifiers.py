"""Splits the names of tools, fields and variables into words.

Search, result views, inferred effects and the detection of secrets all read names this way.
"""

import re

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""The ranges of the Chinese, Japanese and Korean scripts, for use in a character class."""

_RUN = re.compile(rf"[{UNSPACED}]+|[^\W_{UNSPACED}]+")
# An acronym keeps a lone s or v, as in URLs. A single letter keeps its digits, as in v2 and k8s.
_BOUNDARY = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?![sv](?![a-z]))[a-z])|(?<=[A-Za-z]{2})(?=\d)|(?<=\d)(?=[A-Za-z]{2})"
)
_DIGITS_OR_LETTERS = re.compile(r"\d+|\D+")


def split_identifier(name: str, *, digits_apart: bool = False) -> list[str]:
    """Returns the words of a name in their own case: `getHTTPStatus_v2` gives `get`, `HTTP`, `Status` and `v2`.

    Args:
        name: A name in any style, such as camel case or snake case.
        digits_apart: Whether every run of digits is a word of its own, so that `v2` gives `v` and `2`.
    """
    words = [word for run in _RUN.findall(name) for word in _BOUNDARY.split(run)]
    return [part for word in words for part in _DIGITS_OR_LETTERS.findall(word)] if digits_apart else words
