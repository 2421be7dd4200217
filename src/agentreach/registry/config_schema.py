"""The JSON Schema of reach.yaml, for editors. It knows the adapters that are installed."""

from pydantic.json_schema import models_json_schema

from agentreach.config.settings import Settings
from agentreach.core.adapter import Source
from agentreach.core.codec import JsonObject
from agentreach.core.model import Model
from agentreach.registry.plugins import adapter_class, installed


def config_schema() -> JsonObject:
    adapters = {kind: adapter_class(kind) for kind in sorted(installed())}
    models: list[type[Model]] = [Settings, *(adapter.Settings for adapter in adapters.values())]
    references, document = models_json_schema([(model, "validation") for model in dict.fromkeys(models)])
    definitions = document["$defs"]
    for kind, adapter in adapters.items():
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
