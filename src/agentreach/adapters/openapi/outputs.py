"""Schemas of results, cut to a depth: whole, each of a large API's can reach all the others."""

from agentreach.adapters.openapi.documents import Documents
from agentreach.adapters.openapi.schemas import Converter
from agentreach.core.codec import Json, JsonObject

_DEEPEST = 6
_LARGEST = 400


class Outputs(Converter):
    absent = "writeOnly"
    # The last five would turn a part that is cut, which allows anything, into a reason to object.
    dropped = frozenset(
        {"description", "title", "default", "examples", "not", "if", "then", "else", "unevaluatedProperties"}
    )

    def __init__(self, documents: Documents) -> None:
        super().__init__(documents)
        self._depth = 0
        self._outlines: dict[tuple[str, int], tuple[JsonObject, int]] = {}

    def outline(self, given: Json) -> JsonObject:
        """`given`, with its references followed as deep as stays small. What lies deeper may be anything."""
        best: JsonObject = {}
        size = 0
        for depth in range(1, _DEEPEST + 1):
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
