"""The secret values that this process holds, and the means to find and replace them."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from urllib.parse import parse_qsl, unquote

from agentreach.core.codec import Json, rewritten
from agentreach.core.secret_matcher import SecretMatcher, Where, blank, spellings, to_bytes, to_text, utf16_spellings
from agentreach.core.secret_names import AUTH_SCHEME, is_secret
from agentreach.core.token_matcher import SHORTEST_TOKEN, TokenMatcher

REDACTED = "[redacted]"

_URL_PASSWORD = re.compile(r"://[^/:?#]*:([^/?#]*)@")
_SHORTEST = 4
_SHORTEST_IN_PATH = 20
_BATCH, _BATCHES = 64, 16
_MOST_IN_A_CALL = 8

_in_this_call: ContextVar[tuple[tuple[str, int], ...]] = ContextVar("passing_secrets", default=())
"""The latest passing secrets that this task has sent, each with the number of the batch that it went into."""
_tokens_in_this_call: ContextVar[tuple[str, ...]] = ContextVar("user_tokens", default=())


class Secrets:
    """Finds and replaces the secrets that it has been told of.

    Args:
        not_secret: Names of variables, headers or parameters whose values are not secrets, however the names sound.
    """

    def __init__(self, not_secret: Iterable[str] = ()) -> None:
        self.not_secret = frozenset(name.casefold() for name in not_secret)
        self._public: set[str] = set()
        self._values: set[str] = set()
        self._lasting: dict[bytes, Where] = {}
        self._index: SecretMatcher | None = None
        # Passing secrets are indexed a batch at a time, since there may be a new one with each request.
        self._batch: set[str] = set()
        self._batch_number = 0
        self._unindexed: dict[bytes, Where] = {}
        self._batches: deque[SecretMatcher] = deque(maxlen=_BATCHES)
        self._tokens = TokenMatcher()
        self._matchers: list[SecretMatcher | TokenMatcher] | None = []

    def add(self, value: str) -> None:
        """Hides `value` from now on, also where a back end echoes it escaped or encoded."""
        value = value.strip()
        if len(value) >= _SHORTEST and value not in self._values:
            self._values.add(value)
            self._lasting.update(spellings(value) | utf16_spellings(value))
            self._matchers = None

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Hides the secret variables. The value of one in `not_secret` stays visible in whatever header it fills."""
        self._public |= {value for name, value in variables.items() if name.casefold() in self.not_secret}
        for name, value in variables.items():
            self.add_named(name, value)

    def add_named(self, name: str, value: str) -> None:
        """Hides the value of a header or variable whose name says that it is secret, and the secrets in any URL."""
        self._named(name, value, self.add)

    def add_url(self, url: str) -> None:
        """Hides a URL's password, and the values of its secret query parameters."""
        self._in_url(url, self.add)

    def add_passing(self, name: str | None, value: str) -> None:
        """Hides a short-lived token or signature. Only the latest thousand or so are kept.

        Args:
            name: The header or parameter that carries the value, or None if the value is surely secret.
            value: The value.
        """
        if name is None:
            self._add_passing(AUTH_SCHEME.sub("", value))
        else:
            self._named(name, value, self._add_passing)

    def add_token(self, token: str) -> None:
        """Hides a user's own token. Only the latest thousand or so are kept, so call this each time that it is used."""
        if len(token) < SHORTEST_TOKEN:
            self._add_passing(token)
            return
        if token not in (own := _tokens_in_this_call.get()):
            _tokens_in_this_call.set((*own[1 - _MOST_IN_A_CALL :], token))
        if token not in self._tokens.wanted:
            self._tokens.add(token)
            if len(self._tokens.wanted) == 1:
                self._matchers = None

    def renew(self) -> None:
        """Hides this call's own passing secrets again, if so many others were made meanwhile that they may be lost."""
        for token in _tokens_in_this_call.get():
            self.add_token(token)
        for value, batch_number in _in_this_call.get():
            if self._batch_number - batch_number > _BATCHES // 2:
                self._add_passing(value)

    def found_in(self, data: bytes) -> bool:
        """Returns whether `redact` would change this text, or the value whose JSON it is."""
        for matcher in self._matchers or self._current_matchers():
            if matcher.matches(data) and any(matcher.spans(data, words=False)):
                return True
        return False

    def scrub(self, text: str) -> str:
        """Hides the secrets in an error or a log line, even those that are ordinary words."""
        return to_text(self.blanked(to_bytes(text), words=True))

    def redact(self, value: Json) -> Json:
        """Hides the secrets in data, or returns `value` itself if it has none. A word-like secret needs a label."""
        return rewritten(value, self._redacted)

    def blanked(self, data: bytes, *, words: bool = False) -> bytes:
        """Hides the secrets in bytes. With `words`, a word-like secret needs no label before it."""
        return blank(data, self._spans(data, words), REDACTED)

    def _redacted(self, value: Json, key: str) -> Json:
        if not isinstance(value, str | int) or isinstance(value, bool):
            return value
        label, data = to_bytes(f"{key}="), to_bytes(str(value))
        found = self._spans(label + data, False)
        spans = [(max(start - len(label), 0), end - len(label)) for start, end in found if end > len(label)]
        if not spans:
            return value
        return to_text(blank(data, spans, REDACTED)) if isinstance(value, str) else REDACTED

    def _spans(self, data: bytes, words: bool) -> list[tuple[int, int]]:
        return [
            span for matcher in self._matchers or self._current_matchers() for span in matcher.spans(data, words=words)
        ]

    def _current_matchers(self) -> list[SecretMatcher | TokenMatcher]:
        # Other threads search while the loop adds, so this works on copies, and starts again if it was overtaken.
        while (matchers := self._matchers) is None:
            passing, index = self._unindexed, self._index
            if index is None or len(index.wanted) != len(self._lasting):
                index = self._index = SecretMatcher(self._lasting.copy())
            has_tokens = bool(self._tokens.wanted)
            fixed = (index, SecretMatcher(passing, indexed=False), *self._batches.copy())
            made: list[SecretMatcher | TokenMatcher] = [each for each in fixed if each.wanted]
            made += [self._tokens] if has_tokens else []
            is_current = passing is self._unindexed and has_tokens == bool(self._tokens.wanted)
            if len(index.wanted) == len(self._lasting) and is_current:
                self._matchers = made
        return matchers

    def _add_passing(self, value: str) -> None:
        if len(value) < _SHORTEST or value in self._values:
            return
        others = [each for each in _in_this_call.get() if each[0] != value]
        _in_this_call.set((*others[1 - _MOST_IN_A_CALL :], (value, self._batch_number)))
        if value in self._batch:
            return
        if len(self._batch) == _BATCH:
            self._batches.append(SecretMatcher(self._unindexed))
            self._batch, self._unindexed = set(), {}
            self._batch_number += 1
        self._batch.add(value)
        self._unindexed = self._unindexed | spellings(value)
        self._matchers = None

    def _named(self, name: str, value: str, add: Callable[[str], None]) -> None:
        if name.casefold() in self.not_secret or value in self._public:
            return
        if "://" in value and not value.lstrip().startswith("{"):
            self._in_url(value, add)
            # A webhook's address is its key.
            if "webhook" in name.lower() and len(last := value.rstrip("/").rpartition("/")[2]) >= _SHORTEST_IN_PATH:
                add(last)
        elif is_secret(name, value):
            add(AUTH_SCHEME.sub("", value))

    def _in_url(self, url: str, add: Callable[[str], None]) -> None:
        if password := _URL_PASSWORD.search(url):
            add(password[1])
            add(unquote(password[1]))
        for name, value in parse_qsl(url.partition("?")[2]):
            if "{" not in value:
                self._named(name, value, add)
