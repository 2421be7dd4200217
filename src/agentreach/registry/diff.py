"""Definitions as a reviewer reads them."""

import difflib
import json
import unicodedata

from agentreach.core.codec import JsonObject
from agentreach.core.secrets import Secrets


def scrubbed(definition: JsonObject, secrets: Secrets) -> JsonObject:
    """An old version's keys may be in no config any more, so they are known again by where they stand."""
    own = Secrets()
    _note(definition.keys() - {"input", "output"}, definition, own)
    clean: JsonObject = own.redact(secrets.redact(definition))
    return clean


def diff(old: JsonObject | None, new: JsonObject, labels: tuple[str, str]) -> str:
    return "\n".join(difflib.unified_diff([] if old is None else _lines(old), _lines(new), *labels, lineterm=""))


def _note(keys: set[str], settings: JsonObject, secrets: Secrets) -> None:
    for key in keys:
        if isinstance(value := settings[key], dict):
            _note(set(value), value, secrets)
        elif isinstance(value, str) and key not in ("credential", "idempotency"):
            secrets.add_named(key, value)


def _lines(definition: JsonObject) -> list[str]:
    """Characters that a model reads and a person cannot see are spelt out."""
    text = json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False, default=str)
    return [line if line.isascii() else "".join(map(_visible, line)) for line in text.split("\n")]


def _visible(character: str) -> str:
    hidden = not character.isprintable() or "VARIATION SELECTOR" in unicodedata.name(character, "")
    return ascii(character)[1:-1] if hidden else character
