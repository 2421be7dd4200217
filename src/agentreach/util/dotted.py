"""A field of JSON, by its names joined with dots."""

from collections.abc import Mapping
from typing import Any

from agentreach.core.codec import Json


def at(value: Json, path: str, absent: Any = None) -> Json:
    """`.` is the whole value."""
    for name in filter(None, path.split(".")):
        if not (isinstance(value, Mapping) and name in value):
            return absent
        value = value[name]
    return value
