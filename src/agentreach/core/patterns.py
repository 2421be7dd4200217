r"""Runs the regular expressions that users write, so that no text can make one of them run without end.

A pattern runs on RE2, in linear time, wherever RE2 gives the same answer as the syntax that it was written in. Any
other pattern, such as one with lookaround or a backreference, runs on the `regex` library within a time limit. Both
libraries let other threads run while they match, and are imported on first use.

A regular expression in a grant, `confirm`, mask, routing rule or schema takes time in proportion to the text. The
exceptions are:

- lookaround, backreferences and atomic groups;
- outside schemas: `\W` within a class, very large counts, and a mask's pattern that matches empty text;
- outside schemas: `\b` or `(?i)` on text that is not ASCII, and `$` on text that ends in a line break.

These run in a thread, for up to 1 s on one text plus 1 s for each million characters. Past that, the call gets
`timeout`: it does not run, or its result is withheld. In the audit record, the whole text is masked instead. The keys
of a schema's `patternProperties` are matched by the validator itself, which limits backtracking by steps and not by
time.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from agentreach.core import limits
from agentreach.core.errors import CallError
from agentreach.core.request_budget import checkpoint, seconds_left, stop

_ESCAPE = r"\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
_TOKEN = re.compile(rf"{_ESCAPE}|\[\^?\]?(?:\\.|[^\]\\])*\]|\{{,\d*\}}|\{{[\d,]+\}}|\$", re.DOTALL)
_CLASS_TOKEN = re.compile(rf"{_ESCAPE}|\[", re.DOTALL)

# RE2's own \d, \w and \s know only ASCII.
_MEMBERS = {
    r"\d": r"\p{Nd}",
    r"\D": r"\P{Nd}",
    r"\w": r"\pL\pN_",
    r"\s": r"\t-\r\x1c-\x1f\x85\pZ",
    r"\S": r"\x00-\x08\x0e-\x1b!-\x84\x86-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}"
    r"\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{10ffff}",
}
_IGNORES_CASE = re.compile(r"\(\?[a-z]*i")


class _NeedsBacktracking(Exception):
    """RE2 has no way to say what a part of the pattern says."""


class UserPattern:
    """A regular expression in Python's syntax, whose methods raise `timeout` instead of running on.

    Args:
        pattern: The expression. `re.error` is raised if it is not valid.
    """

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        # After an empty match RE2 moves on, and would miss a longer match at the same place.
        self._matches_nothing = re.compile(pattern).match("") is not None
        tokens = _TOKEN.findall(pattern)
        self._needs_ascii = bool({r"\b", r"\B"}.intersection(tokens) or _IGNORES_CASE.search(pattern))
        # Python's $ also matches before a last line end. That cannot matter where the whole text must match up to it.
        self._anchors = tokens.count("$")
        self._inner_anchors = self._anchors - (pattern.endswith("$") and tokens[-1] == "$")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserPattern) and other.pattern == self.pattern

    def __hash__(self) -> int:
        return hash(self.pattern)

    def __reduce__(self) -> tuple[type["UserPattern"], tuple[str]]:
        return UserPattern, (self.pattern,)

    @cached_property
    def may_backtrack(self) -> bool:
        """Whether `fullmatch` can take more than linear time on some text, and so belongs in a thread."""
        return self._linear is None or self._needs_ascii or bool(self._inner_anchors)

    @cached_property
    def search_may_backtrack(self) -> bool:
        """The same as `may_backtrack`, for `search` and `spans`."""
        return self.may_backtrack or self._matches_nothing or bool(self._anchors)

    def fullmatch(self, text: str) -> bool:
        """Says whether the whole text matches."""
        if (data := self._for_linear(text, self._inner_anchors)) is not None:
            return self._linear.fullmatch(data) is not None
        with _time_limit(self.pattern, text) as seconds:
            return self._backtracking.fullmatch(text, timeout=seconds, concurrent=True) is not None

    def search(self, text: str) -> bool:
        """Says whether any part of the text matches."""
        if (data := self._for_linear(text, self._anchors)) is not None:
            return self._linear.search(data) is not None
        with _time_limit(self.pattern, text) as seconds:
            return self._backtracking.search(text, timeout=seconds, concurrent=True) is not None

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yields the start and end of each match that is not empty."""
        data = None if self._matches_nothing else self._for_linear(text, self._anchors)
        if data is None:
            with _time_limit(self.pattern, text) as seconds:
                matches = self._backtracking.finditer(text, timeout=seconds, concurrent=True)
                yield from [match.span() for match in matches if match.end() > match.start()]
            return
        # Each search is linear, but each of many searches may read on to the end of the text.
        deadline = time.monotonic() + _seconds_for(text)
        for match in self._linear.finditer(data if len(data) == len(text) else text):
            if time.monotonic() > deadline:
                raise _too_slow(self.pattern)
            if match.end() > match.start():
                deadline += _SECONDS_A_MATCH
                yield match.span()

    def _for_linear(self, text: str, anchors: int) -> bytes | None:
        """Returns the text as RE2 takes it, or None if RE2 could give another answer for it than Python would."""
        if self._linear is None or (anchors and text.endswith("\n")):
            return None
        if self._needs_ascii and not (text and text.isascii()):
            return None
        try:
            return text.encode()
        except UnicodeEncodeError:
            return None

    @cached_property
    def _linear(self) -> Any:
        try:
            return _compile_re2(_TOKEN.sub(lambda token: _for_re2(token[0]), self.pattern))
        except (_NeedsBacktracking, ValueError):
            return None

    @cached_property
    def _backtracking(self) -> Any:
        import regex

        return regex.compile(self.pattern)


def linear_search(pattern: str) -> Callable[[str], bool]:
    """Returns a search for a pattern that a model wrote, in RE2's syntax, which has no backreferences or lookaround.

    Raises:
        ValueError: The pattern is not valid, or is too large.
    """
    # Half of a surrogate pair still counts as one character.
    compiled = _compile_re2(pattern.encode(errors="surrogatepass"))
    return lambda text: compiled.search(text.encode(errors="surrogatepass")) is not None


def _compile_re2(pattern: str | bytes) -> Any:
    """Compiles a pattern in RE2's syntax, or raises ValueError with RE2's reason."""
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def _for_re2(token: str) -> str:
    """Rewrites one escape, class or count of Python's syntax in RE2's."""
    if token.startswith("["):
        return f"[{_CLASS_TOKEN.sub(lambda member: _member_for_re2(member[0]), token[1:])}"
    if token.startswith("{"):
        return re.sub(r"\d+|(?<=\{)(?=,)", lambda count: str(int(count[0] or 0)), token)
    if token in _MEMBERS:
        return f"[{_MEMBERS[token]}]"
    if token == r"\W":
        return r"[^\pL\pN_]"
    return r"\z" if token == r"\Z" else _member_for_re2(token)


def _member_for_re2(token: str) -> str:
    if token == "[":
        return r"\["
    if token == r"\W" or token[1:].isdigit():
        raise _NeedsBacktracking
    return rf"\x{{{token[2:]}}}" if token[1:2] in ("u", "U") else _MEMBERS.get(token, token)


_ECMA_MEMBERS = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\w": "[A-Za-z0-9_]", r"\W": "[^A-Za-z0-9_]"}
_ECMA_TOKENS = {**_ECMA_MEMBERS, "$": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)", r"\k": r"\g"}


def schema_search(pattern: str) -> Callable[[str], bool] | None:
    """Returns a search with a time limit for a JSON Schema's pattern, or None if `regex` cannot read its syntax."""
    import regex

    def translated(token: re.Match[str]) -> str:
        if not token[0].startswith("["):
            return _ECMA_TOKENS.get(token[0], token[0])
        members = _CLASS_TOKEN.sub(lambda each: _ECMA_MEMBERS.get(each[0], each[0].lstrip("[") or r"\["), token[0][1:])
        return f"[{members}"

    try:
        compiled = regex.compile(_TOKEN.sub(translated, pattern), regex.VERSION1)
    except regex.error:
        return None

    def search(text: str) -> bool:
        with _time_limit(pattern, text) as seconds:
            return compiled.search(text, timeout=seconds, concurrent=True) is not None

    return search


_SECONDS_A_MATCH = 0.0001
"""The time that each match adds to the limit, since a text with many matches is not a slow pattern's fault."""


def _seconds_for(text: str) -> float:
    return limits.PATTERN_SECONDS * (1 + len(text) / 1_000_000)


def _too_slow(pattern: str) -> CallError:
    return stop(f"The pattern {pattern[:200]} ran too long on this text. Use a shorter text, or tell the operator.")


@contextmanager
def _time_limit(pattern: str, text: str) -> Iterator[float]:
    """Gives the seconds that the `regex` library may spend on a text, and turns its TimeoutError into `timeout`."""
    checkpoint()
    try:
        yield max(min(_seconds_for(text), seconds_left()), 0.001)
    except TimeoutError:
        raise _too_slow(pattern) from None
