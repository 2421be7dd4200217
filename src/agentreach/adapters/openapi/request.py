"""Builds an operation's HTTP request from a tool's arguments: its parameters, and its body in the best media type.

Every `style`, `explode`, `collectionFormat`, `allowReserved` and `content` is honoured, in paths, queries, headers and
cookies. Of a body's media types, the first in this list is sent:

1. JSON, `+json` and `*/*` are written as JSON. A merge patch is preferred to a JSON Patch.
2. A form has each field as its `encoding` says. Otherwise a list repeats its name, and an object is JSON.
3. Multipart has a part for each field, list item and file. A body that is one file is the part `file`.
4. XML has the elements and attributes that the schema's `xml` objects say.
5. YAML and text take a string as it is, in the declared charset, and other values as JSON.
6. Any other type takes a file's bytes. An object in such a type, as with protobuf, is reported at import.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element, tostring

from agentreach.adapters.http import request
from agentreach.adapters.http.request import BYTES, FORM, JSON, Escape, Field, Style
from agentreach.adapters.openapi.document import Unsupported
from agentreach.adapters.openapi.keywords import as_object, types_of
from agentreach.adapters.openapi.schemas import Converter, branches_of, is_binary
from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.response import media_type
from agentreach.adapters.transport.streaming import SPLITTERS
from agentreach.adapters.transport.urls import escaped, header_part, path_escape, path_part
from agentreach.adapters.values import as_json, as_list, as_text
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError

_DEFAULT_STYLES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}

# The media types that can carry structured values, best first. A JSON Patch is a list of edits, which is harder to
# write than the merge patch that usually comes with it.
_PREFERRED = (JSON, "merge-patch+json", "json", "*/*", FORM, "multipart/", "xml", "yaml", "text/plain")

PATH_VARIABLE = re.compile(r"\{([^{}]+)\}")


class Parameter(NamedTuple):
    """One parameter of an operation, and how its value is written."""

    name: str
    place: str
    style: Style
    escape: Escape
    is_json: bool

    @classmethod
    def of(cls, given: JsonObject, pattern: Json) -> Self:
        """Reads a parameter object and its schema's `pattern`. Raises Unsupported without a name or a valid `in`."""
        place = given.get("in")
        if place not in _DEFAULT_STYLES or given.get("name") is None:
            raise Unsupported(
                f"the parameter '{given.get('name')}' needs a name, and `in`: {', '.join(_DEFAULT_STYLES)}"
            )
        reserved = place == "query" and given.get("allowReserved") is True
        escape: Escape = as_text if place == "header" else _keeping_reserved if reserved else escaped
        if place == "path":
            escape = path_escape(pattern)
        is_json = "json" in next(iter(as_object(given.get("content"))), "")
        return cls(str(given["name"]), place, _style_of(given, _DEFAULT_STYLES[place]), escape, is_json)

    def text(self, value: Json) -> str:
        """Returns a value as text for a path or header."""
        return self.style.text(self.name, self._spelled(value), self.escape)

    def pairs(self, value: Json) -> Iterator[tuple[str, str]]:
        """Yields a value as names and values for a query or cookie."""
        return self.style.pairs(self.name, self._spelled(value), self.escape)

    def _spelled(self, value: Json) -> Json:
        return as_json(value).decode() if self.is_json else value


def _style_of(given: JsonObject, default: str = "form") -> Style:
    """Returns the style that a parameter or encoding object declares."""
    name = str(given.get("style") or default)
    return Style(name, bool(given.get("explode", name == "form")))


def schema_of(given: JsonObject) -> Json:
    """Returns the schema of a parameter object."""
    content = next(iter(as_object(given.get("content")).values()), given)
    # Some descriptions keep the Swagger way, with the type on the parameter itself.
    schema = as_object(content).get("schema", {key: given[key] for key in ("type", "enum", "items") if key in given})
    # The parameter's own example shows what form a date takes, as the schema's does.
    examples = [
        given.get("example"),
        *(as_object(each).get("value") for each in as_object(given.get("examples")).values()),
    ]
    example = next((each for each in examples if isinstance(each, str)), None)
    return {**schema, "example": example} if example and as_object(schema).get("format") else schema


def _keeping_reserved(value: Json) -> str:
    """Escapes a value for `allowReserved`. `&`, `=`, `+` and `#` are still escaped, so it cannot add a parameter."""
    return quote(as_text(value), safe=":/?@!$'()*,;[]")


def _as_xml(value: Json, schema: Json, schemas: Converter) -> str:
    """Writes a value as XML, laid out as the `xml` objects in its schema say."""
    name = str(as_object(schema).get("$ref", "root")).rstrip("#").rpartition("/")[2]
    return tostring(next(_elements(name, value, schema, schemas, root=True)), encoding="unicode")


def _elements(name: str, value: Json, schema: Json, schemas: Converter, root: bool = False) -> Iterator[Element]:
    layout, properties, items = _shape(schema, schemas)
    if isinstance(value, list) and not (root or layout.get("wrapped")):
        for item in value:
            yield from _elements(name, item, items, schemas)
        return
    element = Element("")
    element.tag = _qualified(name, layout, element)
    if isinstance(value, list):
        element.extend([child for item in value for child in _elements(layout.get("name", name), item, items, schemas)])
    elif isinstance(value, dict):
        for key, item in value.items():
            if item is None:
                continue
            if (inner := _shape(properties.get(key), schemas)[0]).get("attribute"):
                element.set(_qualified(key, inner, element), as_text(item))
            else:
                element.extend(list(_elements(key, item, properties.get(key), schemas)))
    elif value is not None:
        element.text = as_text(value)
    yield element


def _shape(schema: Json, schemas: Converter) -> tuple[JsonObject, JsonObject, Json]:
    layout: JsonObject = {}
    properties: JsonObject = {}
    items = None
    for member in schemas.members(schema):
        layout |= as_object(member.get("xml"))
        properties |= as_object(member.get("properties"))
        items = member.get("items", items)
    return layout, properties, items


def _qualified(name: str, layout: JsonObject, owner: Element) -> str:
    """Returns an XML name with its prefix, and declares the name's namespace on `owner`."""
    name, prefix = str(layout.get("name", name)), layout.get("prefix")
    if not re.fullmatch(r"[^\W\d][\w.:-]*", name):
        raise CallError("invalid_params", f"'{name}' cannot be the name of an XML element.")
    if namespace := layout.get("namespace"):
        owner.set(f"xmlns:{prefix}" if prefix else "xmlns", str(namespace))
    return f"{prefix}:{name}" if prefix else name


class Payload:
    """An operation's request body, in the media type that is easiest to write among those that it accepts.

    Args:
        content: The `content` of the description's request body.
        schemas: Resolves the body's schemas.
    """

    def __init__(self, content: JsonObject, schemas: Converter) -> None:
        self.content_type = min(content, key=_rank)
        chosen = as_object(content[self.content_type])
        self.schema: Json = chosen.get("schema") or {}
        members = list(schemas.members(self.schema))
        branches = [inner for member in members for branch in branches_of(member) for inner in schemas.members(branch)]
        self.properties = {
            name: schema
            for member in members + branches
            for name, schema in as_object(member.get("properties")).items()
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
        """Returns the Content-Type header and the body for a value."""
        if self.raw and self.multipart:
            # The description gives the part no name, so it gets the usual one.
            return request.encode(self.content_type, {"file": value}, {"file": Field(file=True)})
        if self.raw:
            given = as_object(value).get("media_type") if self._any_type else None
            return header_part("media_type", given or self.content_type), request.file_bytes("body", value)
        if self._xml:
            value = _as_xml(value, self.schema, self._xml)
        return request.encode(self.content_type, value, self._fields)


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
        encoding = as_object(as_object(content.get("encoding")).get(name))
        declared = str(encoding.get("contentType") or "")
        # A list or a wildcard leaves the choice to the file's own name.
        content_type = declared if declared and not {*declared} & {*",*"} else None
        style = _style_of(encoding) if encoding.keys() & {"style", "explode"} else None
        if not (multipart or style or content_type):
            is_object = any("object" in types_of(part) for part in schemas.members(schema))
            style, content_type = (None, JSON) if is_object else (Style(), None)
        fields[name] = Field(style, content_type, multipart and _is_file(schema, schemas))
    return fields


def _is_file(schema: Json, schemas: Converter, depth: int = 4) -> bool:
    """Tells whether a schema describes a file, a list of files, or a choice between those."""
    for member in schemas.members(schema) if depth else ():
        inner = branches_of(member) or as_list(member.get("items"))
        inner = [one for one in inner if types_of(as_object(one)) != ["null"]]
        if is_binary(member) or (inner and all(_is_file(one, schemas, depth - 1) for one in inner)):
            return True
    return False


@dataclass(slots=True)
class Route:
    """Where each of a tool's arguments goes in the operation's request."""

    method: str
    path: str
    """The path with its variables. It may end in a query of its own."""
    headers: dict[str, str]
    parameters: dict[str, Parameter] = field(default_factory=dict)
    """The parameters, by the name of their argument."""
    fixed: JsonObject = field(default_factory=dict)
    """The arguments that the operator set."""
    payload: Payload | None = None
    body_required: bool = False
    body_argument: str | None = None
    """The argument that is the whole body. If None, every argument that is not a parameter is a field of the body."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The body field for each argument whose name differs from its field's."""
    meanings: dict[str, str] = field(default_factory=dict)
    """What each successful status means, by the description's key for that status."""

    def meaning(self, status: int) -> str | None:
        """Returns the description's words for a successful status, if it has any."""
        return self.meanings.get(str(status)) or self.meanings.get("2XX")

    def request(self, base_url: str, arguments: JsonObject) -> Request:
        """Builds the request for a call's arguments, to the server at `base_url`."""
        arguments = arguments | self.fixed
        request = Request(self.method, "", self.headers.copy())
        parts: dict[str, str] = {}
        pairs: dict[str, list[str]] = {"query": [], "cookie": []}
        for argument, parameter in self.parameters.items():
            value = arguments.pop(argument, None)
            if parameter.place == "path":
                parts[parameter.name] = path_part(argument, "" if value in (None, "") else parameter.text(value))
            elif value is not None and parameter.place == "header":
                request.headers[parameter.name.lower()] = header_part(argument, parameter.text(value))
            elif value is not None:
                pairs[parameter.place] += self._pairs(argument, parameter, value)
        path, _, written = PATH_VARIABLE.sub(lambda match: parts[match[1]], self.path).partition("?")
        query = "&".join(filter(None, [written, *pairs["query"]]))
        request.url = f"{base_url}{path}?{query}" if query else base_url + path
        if pairs["cookie"]:
            request.headers["cookie"] = "; ".join(filter(None, [request.headers.get("cookie"), *pairs["cookie"]]))
        if self.payload and (arguments or self.body_required):
            content_type, request.body = self.payload.encode(self._body(arguments))
            request.headers.setdefault("content-type", content_type)
        return request

    def _pairs(self, argument: str, parameter: Parameter, value: Json) -> list[str]:
        pairs = list(parameter.pairs(value))
        if isinstance(value, dict):
            # An exploded object's keys become parameters, and must not stand in for one that a grant constrains.
            others = {one.name for one in self.parameters.values() if one.place == parameter.place} - {parameter.name}
            if taken := others.intersection(unquote(name) for name, _ in pairs):
                raise CallError(
                    "invalid_params", f"'{min(taken)}' is a parameter of its own, not a key of '{argument}'."
                )
        return list(map("=".join, pairs))

    def _body(self, arguments: JsonObject) -> Json:
        if self.body_argument:
            return arguments.get(self.body_argument)
        return {self.renamed.get(name, name): value for name, value in arguments.items()}
