"""Schemas of arguments: exact, and self-contained through `$defs`."""

import re
from typing import NamedTuple

from agentreach.adapters.openapi.documents import Documents
from agentreach.adapters.openapi.schemas import Converter
from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject

# Writing every reference out in place can grow without bound; small ones read better there.
_LARGEST_INLINE = 40
_DEEPEST = 10

FILE: JsonObject = {
    "description": "A file: its text, or an object with `text` or `base64`",
    "type": ["string", "object"],
    "properties": {name: {"type": "string"} for name in ("text", "base64", "filename", "media_type")},
    "additionalProperties": False,
}


class _Named(NamedTuple):
    schema: JsonObject
    size: int
    needs: set[str]


class Inputs(Converter):
    absent = "readOnly"

    def __init__(self, documents: Documents, *, files: bool = False) -> None:
        """With `files`, a binary string is a file, as in a multipart body."""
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
        """The `$defs` for all that was converted since the last time."""
        waiting, self._needs = self._needs, set()
        found: dict[str, _Named] = {}
        while waiting:
            reference = min(waiting)
            found[reference] = self._definition(reference)
            waiting = {name for name in waiting | found[reference].needs if name not in found}
        return {self._label(reference): named.schema for reference, named in found.items()}

    def forget(self) -> None:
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
    raw = "contentMediaType" in schema and "contentEncoding" not in schema and "contentSchema" not in schema
    return schema.get("type") == "file" or (schema.get("type") != "array" and (schema.get("format") == "binary" or raw))


def described(schema: JsonObject, description: Json) -> JsonObject:
    if not (isinstance(description, str) and description.strip()):
        return schema
    own = f" ({FILE['description']})" if schema is FILE else ""
    return schema | {"description": description.strip() + own}
