"""An operation's request body: which of its media types is sent, and how."""

from agentreach.adapters.http import bodies
from agentreach.adapters.http.bodies import BYTES, FORM, JSON, Field
from agentreach.adapters.http.frames import SPLITTERS
from agentreach.adapters.http.reply import media_type
from agentreach.adapters.http.styles import Style
from agentreach.adapters.http.urls import header_part
from agentreach.adapters.openapi.documents import Unsupported
from agentreach.adapters.openapi.inputs import is_binary
from agentreach.adapters.openapi.keywords import listed, mapping, types_of
from agentreach.adapters.openapi.parameters import style_of
from agentreach.adapters.openapi.schemas import Converter
from agentreach.adapters.openapi.xml import as_xml
from agentreach.core.codec import Json, JsonObject

# The media types that can carry structured values, best first. A JSON Patch is a list of edits, which is harder to
# write than the merge patch that usually comes with it.
_PREFERRED = (JSON, "merge-patch+json", "json", "*/*", FORM, "multipart/", "xml", "yaml", "text/plain")


class Payload:
    def __init__(self, content: JsonObject, schemas: Converter) -> None:
        self.content_type = min(content, key=_rank)
        chosen = mapping(content[self.content_type])
        self.schema: Json = chosen.get("schema") or {}
        members = list(schemas.members(self.schema))
        branches = [inner for member in members for branch in _branches(member) for inner in schemas.members(branch)]
        self.properties = {
            name: schema for member in members + branches for name, schema in mapping(member.get("properties")).items()
        }
        """Every field that the body may have, in any of its alternatives."""
        kind = media_type(self.content_type)[0]
        self.multipart = kind.startswith("multipart/")
        structured = any(
            member.keys() & {"properties", "items"} or {"object", "array"} & {*types_of(member)} for member in members
        )
        known = _rank(kind) < len(_PREFERRED) or kind in SPLITTERS
        if structured and not known:
            raise Unsupported(f"its body is {kind}, and Reach cannot write structured values in that type")
        self.raw = not structured and (any(map(is_binary, members)) or not (known or kind.startswith("text/")))
        """Whether the body is one file."""
        if "*" in kind:
            self.content_type = BYTES if self.raw else "text/plain" if kind == "text/*" else JSON
        self._any_type = "*" in kind or kind == BYTES
        self._xml = schemas if kind.endswith("xml") and structured else None
        self._fields = (
            _fields(self.properties, chosen, schemas, self.multipart) if self.multipart or kind == FORM else None
        )

    def encode(self, value: Json) -> tuple[str, bytes]:
        if self.raw and self.multipart:
            # The description gives the part no name, so it gets the usual one.
            return bodies.encode(self.content_type, {"file": value}, {"file": Field(file=True)})
        if self.raw:
            given = mapping(value).get("media_type") if self._any_type else None
            return header_part("media_type", given or self.content_type), bodies.file_bytes("body", value)
        if self._xml:
            value = as_xml(value, self.schema, self._xml)
        return bodies.encode(self.content_type, value, self._fields)


def _rank(content_type: str) -> int:
    kind = media_type(content_type)[0]
    matches = (
        rank
        for rank, part in enumerate(_PREFERRED)
        if (kind.startswith(part) if part.endswith("/") else kind.endswith(part))
    )
    return next(matches, len(_PREFERRED))


def _fields(properties: JsonObject, content: JsonObject, schemas: Converter, multipart: bool) -> dict[str, Field]:
    fields = {}
    for name, schema in properties.items():
        encoding = mapping(mapping(content.get("encoding")).get(name))
        declared = str(encoding.get("contentType") or "")
        # A list or a wildcard leaves the choice to the file's own name.
        content_type = declared if declared and not {*declared} & {*",*"} else None
        style = style_of(encoding) if encoding.keys() & {"style", "explode"} else None
        if not (multipart or style or content_type):
            is_object = any("object" in types_of(part) for part in schemas.members(schema))
            style, content_type = (None, JSON) if is_object else (Style(), None)
        fields[name] = Field(style, content_type, multipart and _is_file(schema, schemas))
    return fields


def _is_file(schema: Json, schemas: Converter, depth: int = 4) -> bool:
    """Whether it is a file, a list of files, or a choice between those."""
    for member in schemas.members(schema) if depth else ():
        inner = _branches(member) or listed(member.get("items"))
        inner = [one for one in inner if types_of(mapping(one)) != ["null"]]
        if is_binary(member) or (inner and all(_is_file(one, schemas, depth - 1) for one in inner)):
            return True
    return False


def _branches(schema: JsonObject) -> list[Json]:
    return listed(schema.get("anyOf")) + listed(schema.get("oneOf"))
