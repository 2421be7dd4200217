"""What an operation answers: the types to ask for, and the schema of its result."""

from agentreach.adapters.http.frames import SPLITTERS
from agentreach.adapters.http.reply import media_type
from agentreach.adapters.openapi.documents import Unsupported
from agentreach.adapters.openapi.keywords import mapping
from agentreach.adapters.openapi.outputs import Outputs
from agentreach.config.services import Envelope
from agentreach.core.codec import Json, JsonObject


def expected(operation: JsonObject, outputs: Outputs, envelope: Envelope | None) -> tuple[str, JsonObject | None]:
    """The Accept header and the output schema. A fault in either costs the operation nothing else."""
    try:
        contents = [
            mapping(outputs.documents.resolve(response).get("content"))
            for status, response in mapping(operation.get("responses")).items()
            if status.startswith("2")
        ]
    except Unsupported:
        return "*/*", None
    offered = list(dict.fromkeys(kind for content in contents for kind in content))
    json = [kind for kind in offered if media_type(kind)[0].endswith("/json")] or list(filter(_is_json, offered))
    streams = [kind for kind in offered if media_type(kind)[0] in SPLITTERS]
    accept = ", ".join(json[:1] + streams if json else offered) or "*/*"
    schemas = [_json_schema(content) for content in contents]
    if streams or not schemas or not all(schemas):
        return accept, None
    try:
        if envelope:
            schemas = [_inside(schema, envelope.data, outputs) for schema in schemas]
        distinct = [schema for index, schema in enumerate(schemas) if schema not in schemas[:index]]
        return accept, outputs.outline(distinct[0] if len(distinct) == 1 else {"anyOf": distinct}) or None
    except (Unsupported, RecursionError):
        return accept, None


def _is_json(content_type: str) -> bool:
    kind = media_type(content_type)[0]
    return kind.endswith("json") and kind not in SPLITTERS


def _json_schema(content: JsonObject) -> Json:
    return next((mapping(entry).get("schema") for kind, entry in content.items() if _is_json(kind)), None)


def _inside(schema: Json, path: str, outputs: Outputs) -> Json:
    for key in path.split("."):
        found = [mapping(member.get("properties")).get(key) for member in outputs.members(schema)]
        schema = next(filter(None, reversed(found)), {})
    return schema
