"""From a description's bytes to plain values."""

import gzip
import io
import zlib
from contextlib import suppress
from typing import Any

import yaml

from agentreach.config.yaml import Loader, parse
from agentreach.core import codec, limits
from agentreach.core.codec import Json
from agentreach.core.errors import ConfigError

_MOST_VALUES = 20_000_000


def read(content: bytes, name: str) -> Json:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.RESULT_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise ConfigError(f"{name} is not a whole gzip file: {error}") from None
    if len(content) > limits.RESULT_BYTES:
        raise ConfigError(f"{name} is larger than the limit of {limits.RESULT_BYTES:,} bytes")
    try:
        with suppress(ValueError):
            return codec.decode(content.removeprefix(b"\xef\xbb\xbf"))
        return _Builder(content, name).document()
    except RecursionError:
        raise ConfigError(f"{name} is nested too deeply") from None
    except yaml.YAMLError as error:
        parse(content, name, unique_keys=False)  # Raises the same mistake, worded and with its line.
        raise ConfigError(f"{name}: not valid YAML: {error}") from None


class _Builder:
    """Builds values straight from the parser's events. A tree of nodes would take several times the memory."""

    def __init__(self, content: bytes, name: str) -> None:
        self._name = name
        self._loader: Any = Loader(content)
        self._next = self._loader.get_event
        self._anchors: dict[str, tuple[Json, int]] = {}
        self._scalars: dict[str, Json] = {}
        self._count = 0

    def document(self) -> Json:
        self._next()
        return self._value(self._next()) if isinstance(self._next(), yaml.DocumentStartEvent) else None

    def _value(self, event: Any) -> Json:
        kind, before = type(event), self._count
        self._count += 1
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if kind is yaml.ScalarEvent:
            value = self._plain(event.value) if event.implicit[0] else event.value
        elif kind is yaml.MappingStartEvent:
            value = self._mapping()
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item))
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _mapping(self) -> dict[str, Json]:
        mapping: dict[str, Json] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, value = self._value(event), self._value(self._next())
            if key == "<<" and isinstance(value, dict | list):
                for merged in value if isinstance(value, list) else [value]:
                    mapping = {**merged, **mapping} if isinstance(merged, dict) else mapping
            else:
                mapping[key if type(key) is str else getattr(event, "value", str(key))] = value
        return mapping

    def _plain(self, text: str) -> Json:
        if text not in self._scalars:
            tag = self._loader.resolve(yaml.ScalarNode, text, (True, False))
            typed = not tag.endswith(("str", "merge"))
            self._scalars[text] = self._loader.construct_object(yaml.ScalarNode(tag, text)) if typed else text
        return self._scalars[text]

    def _alias(self, event: Any) -> Json:
        where = f"{self._name}:{event.start_mark.line + 1}"
        if event.anchor not in self._anchors:
            raise ConfigError(f"{where}: the alias *{event.anchor} is undefined or holds itself")
        value, count = self._anchors[event.anchor]
        self._count += count
        if self._count > _MOST_VALUES:
            raise ConfigError(f"{where}: aliases expand to more than {_MOST_VALUES:,} values")
        return value
