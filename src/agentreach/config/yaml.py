"""Parses YAML 1.2 into JSON values, and explains syntax errors.

`NO`, `on`, `12:30`, `0123` and dates stay text, and keys are always text.

The file is UTF-8, or UTF-16 with a byte-order mark. Anchors, aliases and `<<` work. Tags such as `!include` and a
second document are errors.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from agentreach.core import limits
from agentreach.core.codec import Json, JsonObject, exact_number
from agentreach.core.errors import ConfigError
from agentreach.core.model import Location

ODD_SPACES = "\u00a0\u3000"

_ADVICE = {
    "nesting depth": "Flatten it.",
    "flow": "Inside braces or brackets, put quotes around a value that holds ${…}, a comma or a colon.",
    "cannot start any token": "Indent with spaces, not tabs, and quote a value that starts with a symbol.",
    "tab character": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Check the indentation, and quote a value that holds a colon.",
    "escape character": "Write a Windows path in single quotes.",
    "alias": 'Quote a value that starts with *, as in "*".',
}
_PASTED = {
    r" *```": "a Markdown fence. Delete it",
    rf" *(- *)?[{ODD_SPACES}]|[ -]*+[\w$-]+:[{ODD_SPACES}]": "a no-break or full-width space. Type a plain one",
    r"[ -]*[a-zA-Z_]+：": "a full-width colon. Type : and a space",
}
"""Patterns for what a web page or an input method leaves in a file, which looks right but is not YAML."""


def pasted(content: bytes, name: str) -> ConfigError | None:
    """Returns an error for a hard-to-see paste mistake in a file that failed to load, or None if there is none."""
    for number, line in enumerate(content.decode("utf-8-sig", "replace").split("\n"), 1):
        for pattern, cause in _PASTED.items():
            if re.match(pattern, line):
                return ConfigError(f"{name}:{number}: this line has {cause}.")
    return None


def explained(error: yaml.YAMLError, content: bytes, name: str) -> ConfigError:
    """Turns a YAML syntax error into a `ConfigError` with the line and advice on how to fix it."""
    if not isinstance(error, yaml.MarkedYAMLError):
        return ConfigError(f"{name}: not readable as YAML; save it as UTF-8 ({str(error).splitlines()[0]})")
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    problem = f"{error.problem} {error.context or ''}".strip()
    advice = next((text for words, text in _ADVICE.items() if words in problem), "")
    hint = f"\n{cause}" if (cause := pasted(content, name)) else ""
    return ConfigError(f"{name}:{line}: not valid YAML: {problem}. {advice}".strip() + hint)


Lines = dict[Location, int]

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_NUMBER = re.compile(r"(?P<whole>[-+]?(?:0|[1-9]\d*+))|[-+]?(?:\.\d+|(?:0|[1-9]\d*+)(?:\.\d*)?)(?:[eE][-+]?\d+)?", re.A)
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_TAGS = {None, "!", *_TYPED_TAGS, *(f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map"))}
_DEEPEST_LINE = 7
_VALUE_BYTES = 8
_MOST_GROWTH = 100
"""How many times its own size a file's aliases may make it, beyond an allowance that any file has."""


def parse(content: bytes, name: str, *, strict: bool = True) -> tuple[Json, Lines]:
    """Parses a YAML document.

    Args:
        content: The file's bytes.
        name: The file's name, for error messages.
        strict: Pass False for a file that the user did not write and cannot fix. Repeated keys, unknown tags and
            further documents are then allowed, and no lines are kept.

    Returns:
        The document's value, and the line of each key and item.
    """
    reader = _Reader(content, name, strict)
    try:
        return reader.document(), reader.lines
    except yaml.YAMLError as error:
        raise explained(error, content, name) from None
    except RecursionError:
        raise ConfigError(f"{name} is nested too deeply. Flatten it.") from None


class _Reader:
    """Builds values straight from libyaml's events. A tree of nodes would take several times the memory."""

    def __init__(self, content: bytes, name: str, strict: bool) -> None:
        self.lines: Lines = {}
        self._name = name
        self._strict = strict
        self._next: Any = yaml.CSafeLoader(content).get_event
        self._anchors: dict[str, tuple[Json, int]] = {}
        self._texts: dict[str, str] = {}
        self._size = 0
        self._most = min(limits.REQUEST_BYTES + _MOST_GROWTH * len(content), 4 * limits.RESULT_BYTES)

    def document(self) -> Json:
        self._next()
        documents = self._documents()
        _, first = next(documents, (None, None))
        for start, value in documents if self._strict else ():
            if value is not None:
                raise self._mistake(start, "a second document starts here. Delete the ---")
        return first

    def _documents(self) -> Iterator[tuple[Any, Json]]:
        for start in self._until(yaml.StreamEndEvent):
            yield start, self._value(self._next(), () if self._strict else None)
            self._next()

    def _until(self, end: type) -> Iterator[Any]:
        while type(event := self._next()) is not end:
            yield event

    def _value(self, event: Any, where: Location | None) -> Json:
        """Reads the value that starts at `event`. `where` is None below the depth to which lines are kept."""
        kind, before = type(event), self._size
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if self._strict and event.tag not in _TAGS:
            raise self._mistake(event, f"the tag {event.tag} is unknown. Use ${{NAME}} or ${{file:path}}, or quote it")
        self._size += _VALUE_BYTES
        if kind is yaml.ScalarEvent:
            value = self._scalar(event)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(where)
        else:
            items = enumerate(self._until(yaml.SequenceEndEvent))
            value = [self._value(item, self._beneath(where, index, item)) for index, item in items]
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _scalar(self, event: Any) -> Json:
        text = self._text(event)
        if not (event.tag in _TYPED_TAGS if event.tag else event.implicit[0]):
            return text
        if not (number := _NUMBER.fullmatch(text)):
            return _WORDS.get(text, text)
        try:
            return int(text) if number["whole"] else exact_number(text)
        except (ValueError, ArithmeticError):
            raise self._mistake(event, "this number is too large. Put quotes around it") from None

    def _text(self, event: Any) -> str:
        """Returns a scalar's text. Equal strings share one object, because a large file repeats few words."""
        self._size += len(event.value)
        return self._texts.setdefault(event.value, event.value)

    def _mapping(self, where: Location | None) -> JsonObject:
        own: JsonObject = {}
        inherited: JsonObject = {}
        lines: dict[str, int] = {}
        for event in self._until(yaml.MappingEndEvent):
            key = self._key(event)
            if self._strict and key in lines:
                raise self._mistake(event, f"'{key}' is already given on line {lines[key]}")
            lines[key] = event.start_mark.line + 1
            value = self._value(self._next(), self._beneath(where, key, event))
            if key != "<<" or getattr(event, "style", True):
                own[key] = value
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise self._mistake(event, "<< takes an alias of a mapping, or a list of them")
                inherited |= {name: item for name, item in merged.items() if name not in inherited}
        return inherited | own if inherited else own

    def _key(self, event: Any) -> str:
        if type(event) is not yaml.ScalarEvent:
            key = self._value(event, None)
            if self._strict and not isinstance(key, str):
                raise self._mistake(event, "a key must be text. Quote a value that starts with { or [")
            return str(key)
        if self._strict and not event.style and event.value.startswith(tuple(ODD_SPACES)):
            raise self._mistake(event, "this line is indented with no-break or full-width spaces. Use plain ones")
        if event.anchor:
            self._anchors[event.anchor] = event.value, len(event.value)
        return self._text(event)

    def _alias(self, event: Any) -> Json:
        if event.anchor not in self._anchors:
            problem = f"the alias *{event.anchor} is undefined or holds itself. Quote a value that starts with *"
            raise self._mistake(event, problem)
        value, size = self._anchors[event.anchor]
        self._size += size
        if self._size > self._most:
            raise self._mistake(event, f"aliases expand this file past {self._most:,} bytes. Use fewer")
        return value

    def _beneath(self, where: Location | None, step: str | int, start: Any) -> Location | None:
        if where is None or len(where) == _DEEPEST_LINE:
            return None
        here = (*where, step)
        self.lines[here] = start.start_mark.line + 1
        return here

    def _mistake(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self._name}:{event.start_mark.line + 1}: {message}.")
