"""Applying masks."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial

from agentreach.core import bulk, codec
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.masks import Mask, field_key
from agentreach.core.rewriting import rewritten
from agentreach.core.spotting import Spotter, blank, spellings, to_bytes, to_text
from agentreach.results.mask_fields import FieldFinder, Span, may_name_fields
from agentreach.results.mask_patterns import finder
from agentreach.results.mask_rows import masked_rows

MASKED = "[masked]"

_SHORTEST_ECHO = 3
_MOST_ECHOES = 1000


class Masker:
    """The masks that hide values from one reader."""

    def __init__(self, masks: Sequence[Mask]) -> None:
        keys = {key for mask in masks for key in mask.field_keys() if key}
        self._is_masked = lru_cache(4096)(lambda name: field_key(name) in keys)
        self._finders = [finder(pattern) for pattern in dict.fromkeys(each for mask in masks for each in mask.patterns)]
        self._fields = FieldFinder(keys, self._is_masked) if keys else None

    def apply(self, value: Json, echoes: Spotter | None = None) -> Json:
        """Gives `value` itself if it has nothing to hide."""
        return rewritten(value, partial(self._masked, echoes))

    def echoes(self, value: Json) -> Spotter | None:
        """Finds the values of the masked fields of `value` where a text repeats them."""
        found: set[str] = set()

        def note(item: Json, key: str) -> Json:
            if len(found) < _MOST_ECHOES and type(item) in (str, int) and len(str(item)) >= _SHORTEST_ECHO:
                found.add(str(item))
            return item

        def look(item: Json, key: str) -> Json:
            return rewritten(item, note) if self._is_masked(key) else item

        if self._fields:
            rewritten(value, look)
        wanted = {spelling: where for text in found for spelling, where in spellings(text).items()}
        return Spotter(wanted) if wanted else None

    def _masked(self, echoes: Spotter | None, value: Json, key: str) -> Json:
        if value is not None and self._is_masked(key):
            return value if value == MASKED else MASKED
        if type(value) is int:
            digits = str(value)
            return MASKED if any((0, len(digits)) in find(digits) for find in self._finders) else value
        if self._fields and isinstance(value, list | dict):
            table = masked_rows(value, self._is_masked, MASKED)
            return value if table is value else self.apply(table, echoes)
        if not isinstance(value, str):
            return value
        text = self._fields_in(value, self._fields) if self._fields and may_name_fields(value) else value
        for find in self._finders:
            text = _replaced(text, ((*span, "") for span in find(text)))
        if echoes:
            data = to_bytes(text)
            text = to_text(blank(data, echoes.spans(data, words=True), MASKED))
        return value if text == value else text

    def _fields_in(self, text: str, fields: FieldFinder) -> str:
        """A text may be JSON, or quote some, as errors do."""
        if text.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError, CallError):
                parsed = bulk.decode(text)
                masked = self.apply(parsed)
                return text if masked is parsed else codec.as_json(masked)
        for find in (fields.in_columns, fields.in_elements, fields.in_labels):
            text = _replaced(text, find(text))
        return text


def _replaced(text: str, spans: Iterable[Span]) -> str:
    pieces, done = [], 0
    for start, end, quote in spans:
        if start >= done:
            pieces += [text[done:start], quote, MASKED, quote]
        done = max(done, end)
    return "".join([*pieces, text[done:]]) if pieces else text
