"""Finds adapters through their entry points, and imports an adapter only when a tool uses it.

The JSON Schema of reach.yaml is also built here, because it includes the settings of every installed adapter.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import models_json_schema

from agentreach.config.origin import Misplaced
from agentreach.config.settings import Settings
from agentreach.core.adapter import Adapter, AdapterSettings, Environment, Source
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError
from agentreach.core.model import Model, mistakes, suggest


@cache
def installed() -> Mapping[str, EntryPoint]:
    """Returns the entry point of each installed adapter, by the adapter's key in the config."""
    return {point.name: point for point in entry_points(group="agentreach.adapters")}


@cache
def adapter_class(kind: str, source: bool = False) -> type[Adapter[Any]]:
    """Imports and returns the adapter class for a config key, such as `http`, under `sources` or `tools`."""
    loaded: type[Adapter[Any]] = installed()[kind].load()
    return loaded.as_source if source and loaded.as_source else loaded


def adapter_settings(entry: Model, environment: Environment, *, source: bool) -> tuple[str, AdapterSettings]:
    """Returns the adapter key of a tool or source, and the validated settings under that key."""
    kind, given = _adapter_key(entry, source)
    with _under(kind):
        adapter = adapter_class(kind, source)
        if issubclass(adapter, Source) != source:
            raise ConfigError(f"'{kind}' belongs under `{'tools' if source else 'sources'}`")
        return kind, adapter.Settings.model_validate(given, context={"base": environment.base})


def build_adapter(entry: Model, environment: Environment, *, source: bool) -> Adapter[Any]:
    """Builds the adapter that a tool's or source's definition names."""
    kind, settings = adapter_settings(entry, environment, source=source)
    with _under(kind):
        return adapter_class(kind, source)(settings, environment)


@contextmanager
def _under(kind: str) -> Iterator[None]:
    """Locates any config error in the block under the adapter's key."""
    try:
        yield
    except ValidationError as error:
        where, message = mistakes(error)[0]
        raise Misplaced(message, kind, *where) from None
    except ConfigError as error:
        raise Misplaced(str(error), kind, *getattr(error, "where", ())) from None


def _adapter_key(entry: Model, source: bool) -> tuple[str, Any]:
    extra = entry.model_extra or {}
    for key in extra:
        if key not in installed():
            for kind in extra.keys() & installed().keys():
                with _under(kind):
                    fields = adapter_class(kind, source).Settings.model_fields
                if key in fields:
                    raise Misplaced(f"'{key}' belongs under `{kind}`", key)
            raise Misplaced(f"unknown key '{key}'. {suggest(key, [*installed(), *type(entry).model_fields])}", key)
    if len(extra) != 1:
        found = f"found {' and '.join(extra)}" if extra else f"one of {', '.join(sorted(installed()))}"
        raise Misplaced(f"needs exactly one adapter key: {found}")
    kind, settings = next(iter(extra.items()))
    return kind, {} if settings is None else settings


def config_schema() -> JsonObject:
    """Returns the JSON Schema of reach.yaml, for editors. It imports every installed adapter."""
    adapters = {adapter_class(kind, source): kind for kind in sorted(installed()) for source in (False, True)}
    models: list[type[Model]] = [Settings, *(adapter.Settings for adapter in adapters)]
    references, document = models_json_schema([(model, "validation") for model in dict.fromkeys(models)])
    definitions = document["$defs"]
    for adapter, kind in adapters.items():
        entry = definitions["SourceEntry" if issubclass(adapter, Source) else "ToolEntry"]
        entry["properties"][kind] = references[adapter.Settings, "validation"]
        entry["additionalProperties"] = False
        entry.setdefault("oneOf", []).append({"required": [kind]})
    root = definitions.pop("Settings")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **root,
        "title": "reach.yaml",
        "$defs": definitions,
    }
