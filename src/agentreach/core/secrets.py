"""The secret values that this process holds, so that none of them leaves it."""

import re
from collections import deque
from collections.abc import Callable
from urllib.parse import parse_qsl, unquote

from agentreach.core.codec import Json
from agentreach.core.rewriting import rewritten
from agentreach.core.spotting import SECRET_NAME, Spotter, Where, blank, spellings, to_bytes, to_text

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(SECRET_NAME, re.IGNORECASE)
# These only sound like secrets, as SSH_KEY_FILE and MAX_TOKENS do.
_NO_SECRET = re.compile(
    r"[_-](file|path|dir|sock|name|type|mode|method|scheme|user|username|ttl|timeout)$"
    r"|max[_-]\w*tokens|tokenizer|keyspace|keyword",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) +", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:?#]*:([^/?#]*)@")
_SHORTEST = 4
_SHORTEST_IN_PATH = 20
_BATCH, _BATCHES = 64, 16


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._lasting: dict[bytes, Where] = {}
        self._index: Spotter | None = None
        # Passing secrets are indexed a batch at a time, since there may be a new one with each request.
        self._batch: set[str] = set()
        self._unindexed: dict[bytes, Where] = {}
        self._batches: deque[Spotter] = deque(maxlen=_BATCHES)
        self._spotters: list[Spotter] | None = []

    def add(self, value: str) -> None:
        """Hide `value` from now on, also where a back end echoes it escaped or encoded."""
        value = value.strip()
        if len(value) >= _SHORTEST and value not in self._values:
            self._values.add(value)
            self._lasting.update(spellings(value))
            self._spotters = None

    def add_named(self, name: str, value: str) -> None:
        """Hide a header or variable whose name says that it is secret, and the secrets in any URL."""
        _named(name, value, self.add)

    def add_url(self, url: str) -> None:
        _in_url(url, self.add)

    def add_passing(self, name: str | None, value: str) -> None:
        """For a token or signature made while running. Only the latest thousand or so are kept."""
        _named(name or "token", value, self._add_passing)

    def found_in(self, data: bytes) -> bool:
        """Whether `redact` would change this text, or the value whose JSON it is."""
        for spotter in self._spotters or self._spot():
            if spotter.matches(data, False) and any(spotter.spans(data, words=False)):
                return True
        return False

    def scrub(self, text: str) -> str:
        """For errors and logs, where a secret is hidden even if it is an ordinary word."""
        return to_text(self.blanked(to_bytes(text), words=True))

    def redact(self, value: Json) -> Json:
        """For data, where a word-like secret is hidden only after a label. Gives `value` itself if it has none."""
        return rewritten(value, self._redacted)

    def blanked(self, data: bytes, *, words: bool = False) -> bytes:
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
        return [span for spotter in self._spotters or self._spot() for span in spotter.spans(data, words=words)]

    def _spot(self) -> list[Spotter]:
        # Other threads search while the loop adds, so this works on copies, and starts again if it was overtaken.
        while (spotters := self._spotters) is None:
            passing, index = self._unindexed, self._index
            if index is None or len(index.wanted) != len(self._lasting):
                index = self._index = Spotter(self._lasting.copy())
            made = [each for each in (index, Spotter(passing, indexed=False), *self._batches.copy()) if each.wanted]
            if len(index.wanted) == len(self._lasting) and passing is self._unindexed:
                self._spotters = made
        return spotters

    def _add_passing(self, value: str) -> None:
        if len(value) < _SHORTEST or value in self._values or value in self._batch:
            return
        if len(self._batch) == _BATCH:
            self._batches.append(Spotter(self._unindexed))
            self._batch, self._unindexed = set(), {}
        self._batch.add(value)
        self._unindexed = self._unindexed | spellings(value)
        self._spotters = None


def _named(name: str, value: str, add: Callable[[str], None]) -> None:
    if "://" in value and not value.lstrip().startswith("{"):
        _in_url(value, add)
        # A webhook's address is its key.
        if "webhook" in name.lower() and len(last := value.rstrip("/").rpartition("/")[2]) >= _SHORTEST_IN_PATH:
            add(last)
    elif _SECRET_NAME.search(name) and (name.startswith("file:") or not _NO_SECRET.search(name)):
        add(_SCHEME.sub("", value))


def _in_url(url: str, add: Callable[[str], None]) -> None:
    if password := _URL_PASSWORD.search(url):
        add(password[1])
        add(unquote(password[1]))
    for name, value in parse_qsl(url.partition("?")[2]):
        if "{" not in value:
            _named(name, value, add)
