"""Converts a description's schemas to JSON Schema 2020-12. Each named schema is converted once, and shared.

Each `input` is self-contained JSON Schema 2020-12, with recursive and large models under `$defs`.

- `nullable` admits null, also in an `enum`. `readOnly` fields are not arguments.
- `oneOf` becomes `anyOf`, since published branches often overlap.
- A `format` such as `uuid` or `uri` is left for the service to judge. Dates and the other normalised formats are still
  put in their normal form, or refused.
- `allOf` is read as inheritance: a closed object admits the properties of its fellow members and its subtypes. A body
  with a `discriminator` takes its subtypes' fields.
- A number's `enum` may be written as text. A path parameter whose `pattern` has a slash keeps its slashes.
- A malformed keyword, such as a pattern that does not compile, is dropped.
- `output` follows references only while it stays small, and at most six deep. An answer that departs from it is
  delivered as it is. The audit records the `departure`, and the log names the tool once.

A description on disk may refer to other files. One from a URL may refer only to its own origin and to `references`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import ClassVar, NamedTuple

from agentreach.adapters.openapi.document import Documents, Unsupported
from agentreach.adapters.openapi.keywords import as_object, is_pattern, or_null, plain_keywords, types_of
from agentreach.adapters.transport.response import media_type
from agentreach.adapters.transport.streaming import SPLITTERS
from agentreach.adapters.values import as_list
from agentreach.config.credentials import Envelope
from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.text.paths import parse_setting

_ONE = frozenset(
    {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else", "unevaluatedProperties"}
)
_MANY = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_BY_NAME = frozenset({"properties", "patternProperties", "dependentSchemas"})
_NESTING = _ONE | _MANY | _BY_NAME
_CHOICES = ("anyOf", "oneOf")
_COMPOSING = frozenset({"allOf", "discriminator", *_CHOICES})
_ANNOTATIONS = frozenset({"description", "title", "default", "examples", "deprecated"})

# Inlining every reference can grow a schema without bound, but small schemas read better inline.
_LARGEST_INLINE = 40
_DEEPEST = 10
_DEEPEST_INLINED = 4

FILE: JsonObject = {
    "description": "A file: its text, or an object with `text` or `base64`",
    "type": ["string", "object"],
    "properties": {name: {"type": "string"} for name in ("text", "base64", "filename", "media_type")},
    "additionalProperties": False,
}

_DEEPEST_OUTPUT = 6
_LARGEST = 400


class Converter(ABC):
    """The base for converting schemas in one direction, either for requests or for responses."""

    absent: ClassVar[str]
    """The flag that marks a property as not sent in this direction: `readOnly` or `writeOnly`."""
    dropped: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, documents: Documents) -> None:
        self.documents = documents
        self.size = 0
        """Counts the schemas written so far, a shared one as often as it is used."""
        self._inlined = 0

    @abstractmethod
    def referred(self, reference: str) -> JsonObject:
        """Returns the schema that takes the place of a `$ref`."""

    def convert(self, given: Json) -> JsonObject:
        """Converts a schema and the schemas inside it."""
        self.size += 1
        if not isinstance(given, dict):
            return {"not": {}} if given is False else {}
        if given.keys() & _COMPOSING and (reconciled := self._reconciled(given)):
            return self._convert_inlined(reconciled)
        return self._convert(given)

    def _convert_inlined(self, reconciled: JsonObject) -> JsonObject:
        """Converts a schema whose members were written in place. No reference is left to end a recursion there."""
        if self._inlined >= _DEEPEST_INLINED:
            return {}
        self._inlined += 1
        try:
            return self._convert(reconciled)
        finally:
            self._inlined -= 1

    def _reconciled(self, given: JsonObject) -> JsonObject | None:
        """Rewrites a composed schema that would refuse what its author meant. Returns None for any other schema.

        Authors use `allOf` as inheritance. In JSON Schema, though, a closed parent refuses its child's properties, a
        closed branch refuses the discriminator, and a child whose parent lists it under `oneOf` refers to itself.
        """
        *parents, own = self.members(given)
        is_cyclic = False
        for index, parent in enumerate(parents):
            if any(self.documents.resolve(branch) is given for branch in branches_of(parent)):
                parents[index], is_cyclic = _without(parent, "oneOf", "anyOf"), True
        members = [*parents, own]
        shared = [*_property_names(members), *discriminators(members)]
        variants = [*(branch for member in members for branch in branches_of(member)), *self.subtypes(given)]
        names = [*shared, *(name for variant in variants for name in _property_names(self.members(variant)))]

        def widened(branch: Json) -> Json:
            is_narrow = any(_refuses(member, shared) for member in self.members(branch))
            return {"allOf": [branch], "properties": dict.fromkeys(shared, True)} if is_narrow else branch

        def opened(member: JsonObject) -> JsonObject:
            changes: JsonObject = {key: [*map(widened, as_list(member[key]))] for key in _CHOICES if key in member}
            if _refuses(member, names):
                changes["properties"] = dict.fromkeys(names, True) | as_object(member.get("properties"))
            return member | changes

        if (rewritten := list(map(opened, members))) == members and not is_cyclic:
            return None
        inlined = [_without(parent, "allOf", "discriminator") for parent in rewritten[:-1]]
        return rewritten[-1] | ({"allOf": inlined} if inlined else {})

    def subtypes(self, base: JsonObject) -> list[Json]:
        """Returns the named schemas that extend a schema with a `discriminator` through `allOf`."""
        if "discriminator" not in base:
            return []
        root = self.documents.root
        named = as_object(root.get("definitions")) | as_object(as_object(root.get("components")).get("schemas"))
        found = []
        for schema in named.values():
            with suppress(Unsupported):
                if schema is not base and any(member is base for member in self.members(schema)):
                    found.append(schema)
        return found

    def _convert(self, given: JsonObject) -> JsonObject:
        converted = plain_keywords(given) | self._nested(given)
        if required := self._required(given):
            converted["required"] = required
        if "allOf" in converted:
            self._combine(converted, given)
        if self.dropped:
            converted = {key: value for key, value in converted.items() if key not in self.dropped}
        if isinstance(reference := given.get("$ref"), str):
            converted = _beside(self.referred(reference), converted)
        elif len(converted.get("allOf", ())) == 1:
            converted = _beside(converted.pop("allOf")[0], converted)
        nullable = True in (given.get("nullable"), given.get("x-nullable"))
        return or_null(converted) if nullable or ("enum" in converted and "null" in types_of(given)) else converted

    def members(self, given: Json, depth: int = 10) -> Iterator[JsonObject]:
        """Yields every schema that a schema's `allOf` brings in, and then the schema itself."""
        resolved = self.documents.resolve(given)
        for member in as_list(resolved.get("allOf")) if depth else ():
            yield from self.members(member, depth - 1)
        yield resolved

    def is_sent(self, given: Json) -> bool:
        """Tells whether a property with this schema is sent in this direction."""
        return not any(member.get(self.absent) is True for member in self.members(given))

    def required(self, members: list[JsonObject]) -> list[str]:
        """Returns the properties that these schemas together require, and that are sent in this direction."""
        declared = [entry for member in members for entry in as_object(member.get("properties")).items()]
        names = [name for member in members for name in as_list(member.get("required")) if isinstance(name, str)]
        # As in draft 3, which many descriptions still follow.
        names += [name for name, value in declared if as_object(value).get("required") is True]
        absent = {name for name, value in declared if name in names and not self.is_sent(value)}
        return [name for name in dict.fromkeys(names) if name not in absent]

    def _required(self, given: JsonObject) -> list[str]:
        return self.required([given]) if "required" in given or "properties" in given else []

    def _nested(self, given: JsonObject) -> JsonObject:
        nested: JsonObject = {}
        for key, value in given.items():
            if key not in _NESTING or key in self.dropped:
                continue
            if isinstance(value, list) and value and (key in _MANY or key == "items"):
                nested["prefixItems" if key == "items" else key] = [self.convert(item) for item in value]
            elif key in _BY_NAME:
                nested[key] = {
                    name: self.convert(item)
                    for name, item in as_object(value).items()
                    if (is_pattern(name) if key == "patternProperties" else self.is_sent(item))
                }
            elif key in _ONE and isinstance(value, dict | bool):
                nested[key] = value if isinstance(value, bool) else self.convert(value)
        # The branches of a published oneOf often overlap, or differ only by a discriminator, and then nothing passes.
        if choices := nested.pop("oneOf", None):
            if "anyOf" in nested:
                nested["allOf"] = [*nested.get("allOf", ()), {"anyOf": choices}]
            else:
                nested["anyOf"] = choices
        return nested

    def _combine(self, converted: JsonObject, given: JsonObject) -> None:
        """Drops from each member of an `allOf` the required names that another member marks as not sent."""
        required = self.required(list(self.members(given)))

        def narrowed(schema: JsonObject) -> JsonObject:
            names = schema.get("required")
            return {"required": [name for name in names if name in required]} if names else {}

        converted |= narrowed(converted)
        converted["allOf"] = [member | narrowed(member) for member in converted["allOf"]]


def branches_of(schema: JsonObject) -> list[Json]:
    """Returns the schemas under a schema's `anyOf` and `oneOf`."""
    return [branch for key in _CHOICES for branch in as_list(schema.get(key))]


def discriminators(members: Iterable[JsonObject]) -> list[str]:
    """Returns the properties that say which subtype an object is. Swagger 2.0 writes the bare name."""
    written = (member.get("discriminator") for member in members)
    return [name for each in written if isinstance(name := as_object(each).get("propertyName", each), str)]


def _property_names(members: Iterable[JsonObject]) -> list[str]:
    return [name for member in members for name in as_object(member.get("properties"))]


def _refuses(schema: JsonObject, names: Iterable[str]) -> bool:
    """Tells whether a schema is a closed object that lacks any of these properties."""
    return schema.get("additionalProperties") is False and not as_object(schema.get("properties")).keys() >= {*names}


def _without(schema: JsonObject, *keys: str) -> JsonObject:
    return {key: value for key, value in schema.items() if key not in keys}


def _beside(inner: JsonObject, outer: JsonObject) -> JsonObject:
    if not outer:
        return inner
    if outer.keys() - _ANNOTATIONS and any(
        inner[key] != outer[key] for key in inner.keys() & outer.keys() - _ANNOTATIONS
    ):
        return {**outer, "allOf": [inner, *outer.get("allOf", ())]}
    return inner | outer


class _Named(NamedTuple):
    schema: JsonObject
    size: int
    needs: set[str]


class Inputs(Converter):
    """Converts the schemas of arguments, which are exact, and self-contained through `$defs`."""

    absent = "readOnly"

    def __init__(self, documents: Documents, *, files: bool = False) -> None:
        """Creates the converter. With `files`, a binary string is a file, as in a multipart body."""
        super().__init__(documents)
        self._files = files
        self._named: dict[str, _Named] = {}
        self._open: list[str] = []
        self._needs: set[str] = set()
        self._labels: dict[str, str] = {}

    def convert(self, given: Json) -> JsonObject:
        if self._files and isinstance(given, dict) and is_binary(given):
            return described(FILE, given.get("description"))
        return super().convert(given)

    def referred(self, reference: str) -> JsonObject:
        if reference not in self._open and len(self._open) < _DEEPEST:
            named = self._definition(reference)
            if named.size <= _LARGEST_INLINE and reference not in named.needs:
                self.size += named.size
                self._needs |= named.needs
                return named.schema
        self._needs.add(reference)
        return {"$ref": f"#/$defs/{self._label(reference)}"}

    def definitions(self) -> JsonObject:
        """Returns the `$defs` that the schemas converted since the last call need."""
        waiting, self._needs = self._needs, set()
        found: dict[str, _Named] = {}
        while waiting:
            reference = min(waiting)
            found[reference] = self._definition(reference)
            waiting = {name for name in waiting | found[reference].needs if name not in found}
        return {self._label(reference): named.schema for reference, named in found.items()}

    def forget(self) -> None:
        """Forgets which `$defs` are needed, before the next operation is converted."""
        self._needs = set()

    def _definition(self, reference: str) -> _Named:
        if reference not in self._named:
            outer = self.size, self._needs
            self.size, self._needs = 0, set()
            self._open.append(reference)
            try:
                self.documents.resolve({"$ref": reference})  # Refuses a loop of bare references.
                schema = self.convert(self.documents.target(reference))
                self._named[reference] = _Named(schema, self.size, self._needs)
            finally:
                self._open.pop()
                self.size, self._needs = outer
        return self._named[reference]

    def _label(self, reference: str) -> str:
        if reference not in self._labels:
            label = re.sub(r"[^\w.-]+", "_", reference.rstrip("#").rpartition("/")[2], flags=re.ASCII)
            label += "_form" if self._files else ""
            taken = label in self._labels.values()
            self._labels[reference] = f"{label}_{codec.digest(reference)[:6]}" if taken else label
        return self._labels[reference]


def is_binary(schema: JsonObject) -> bool:
    """Tells whether a schema describes the raw content of a file."""
    raw = "contentMediaType" in schema and "contentEncoding" not in schema and "contentSchema" not in schema
    return schema.get("type") == "file" or (schema.get("type") != "array" and (schema.get("format") == "binary" or raw))


def described(schema: JsonObject, description: Json) -> JsonObject:
    """Returns a schema with a description added, if that description is text and is not blank."""
    if not (isinstance(description, str) and description.strip()):
        return schema
    own = f" ({FILE['description']})" if schema is FILE else ""
    return schema | {"description": description.strip() + own}


class Outputs(Converter):
    """Converts the schemas of results, and cuts them at a depth.

    In a large API, each whole schema can refer to all the others.
    """

    absent = "writeOnly"
    # A part that was cut allows anything. Under the last five keywords, that would make a valid result fail.
    dropped = frozenset(
        {"description", "title", "default", "examples", "not", "if", "then", "else", "unevaluatedProperties"}
    )

    def __init__(self, documents: Documents) -> None:
        super().__init__(documents)
        self._depth = 0
        self._outlines: dict[tuple[str, int], tuple[JsonObject, int]] = {}

    def outline(self, given: Json) -> JsonObject:
        """Converts a schema, following references as deep as the result stays small. Deeper parts allow any value."""
        best: JsonObject = {}
        size = 0
        for depth in range(1, _DEEPEST_OUTPUT + 1):
            self.size, self._depth = 0, depth
            deeper = self.convert(given)
            if best and not size < self.size <= _LARGEST:
                break
            best, size = deeper, self.size
        return best

    def referred(self, reference: str) -> JsonObject:
        if not self._depth:
            return {}
        key = reference, self._depth
        if key in self._outlines:
            self.size += self._outlines[key][1]
        else:
            before = self.size
            self._depth -= 1
            schema = self.convert(self.documents.target(reference))
            self._depth += 1
            self._outlines[key] = schema, self.size - before
        return self._outlines[key][0]


def expected(operation: JsonObject, outputs: Outputs, envelope: Envelope | None) -> tuple[str, JsonObject | None]:
    """Returns an operation's Accept header and its output schema. A fault in either does not lose the operation."""
    try:
        contents = [
            as_object(outputs.documents.resolve(response).get("content"))
            for status, response in as_object(operation.get("responses")).items()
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
    return next((as_object(entry).get("schema") for kind, entry in content.items() if _is_json(kind)), None)


def _inside(schema: Json, path: str, outputs: Outputs) -> Json:
    for step in parse_setting(path):
        if isinstance(step, slice):
            return {}
        found = [
            as_object(member.get("properties")).get(step) if isinstance(step, str) else member.get("items")
            for member in outputs.members(schema)
        ]
        schema = next(filter(None, reversed(found)), {})
    return schema
