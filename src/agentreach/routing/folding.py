"""Shortens a large input schema so that it fits a model's context.

Each part that is left out is marked `[folded: path]`, and the model can ask for that part by its path.

A nested object is folded when it is too deep to fit or contains itself. If even one level does not fit, long
descriptions and enums are folded, and then the last optional arguments. In `describe_tool`, an optional argument is
folded when under 5% of the agent's latest successful calls to the tool gave it, out of 20 to 100 calls.

`describe_tool`, pinned tools and filled tools show about 1,000 tokens of a schema, at most four levels deep. Calls are
always validated against the whole schema.

Each fold is marked, as in `[folded: spec.template]`, and `describe_tool` opens it with `path: spec.template`. Paths
step through lists without an index. Programs get the whole schema from `session.describe(name)`.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.json_schema import without_properties
from agentreach.core.model import suggest
from agentreach.routing.cards import shorten
from agentreach.text.tokens import estimate
from agentreach.util.schema_outline import flatten, members

SCHEMA_TOKENS = 1000
DEEPEST = 4

_FEWEST_CALLS = 20
_RARE = 0.05
_LONGEST_ENUM = 30
_MOST_REFERENCES = 1000
"""The most references that are expanded. Unions that refer to each other could otherwise grow exponentially."""
_UNSHOWN = frozenset({"$defs", "definitions", "$schema", "$id", "discriminator"})
_WITH_SCHEMAS = frozenset(
    {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames"}
)


def optional_arguments(schema: JsonObject) -> list[str]:
    """Returns the names of the arguments that a call may leave out."""
    return _optional(flatten(schema, schema))


def rarely_used(optional: Sequence[str], calls: Sequence[Collection[str]]) -> list[str]:
    """Returns the optional arguments that few calls gave, or nothing until there are enough calls to tell.

    Args:
        optional: The names of the tool's optional arguments.
        calls: The argument names of each recent call.
    """
    if len(calls) < _FEWEST_CALLS:
        return []
    return [name for name in optional if sum(name in call for call in calls) < _RARE * len(calls)]


def fold(schema: JsonObject, path: str = "", *, rare: Sequence[str] = (), budget: int = SCHEMA_TOKENS) -> JsonObject:
    """Returns part of a schema with its references expanded, to the greatest depth that fits the budget.

    Required arguments are always shown, even if they exceed the budget.

    Args:
        schema: The tool's input schema.
        path: The dotted path of the part to show. The default is the whole schema.
        rare: Optional arguments to show by name only.
        budget: The number of tokens that the result should fit in.

    Raises:
        CallError: The schema has nothing at `path`.
    """
    node = flatten(_at(schema, path), schema)
    for terse in (False, True):
        fitting: JsonObject | None = None
        for depth in range(1, DEEPEST + 1):
            shown = _Folder(schema, terse).top(_without(node, rare), path, depth)
            text = codec.encode(shown)
            # No token is shorter than a byte.
            if len(text) > budget and estimate(text.decode()) > budget:
                break
            fitting = shown
            if b"[folded: " not in text:
                break
        if fitting is not None:
            return fitting
    # Even one level is too much, so the optional arguments that do not fit are only named.
    room, hidden = budget - _tokens(without_properties(shown, _optional(shown))), list(rare)
    for name in _optional(shown):
        room -= _tokens(shown["properties"][name]) + estimate(name)
        if room < 0:
            hidden.append(name)
    return _Folder(schema, terse=True).top(_without(node, hidden), path, 1)


@dataclass(frozen=True)
class _Folder:
    root: JsonObject
    terse: bool
    """Whether descriptions and long enums are cut too."""
    references: Iterator[int] = field(default_factory=count)

    def top(self, node: JsonObject, path: str, depth: int) -> JsonObject:
        """Folds the requested part of the schema, whose own description and enum are kept whole."""
        return {**self._show(node, path, depth), **{key: node[key] for key in ("description", "enum") if key in node}}

    def _show(self, given: Json, path: str, depth: int, within: tuple[object, ...] = ()) -> Json:
        if isinstance(given, list):
            return [self._show(item, path, depth, within) for item in given]
        if not isinstance(given, dict):
            return given
        node, reference = flatten(given, self.root), given.get("$ref") or ("allOf" in given and id(given))
        if reference and next(self.references) > _MOST_REFERENCES:
            return _folded(node, path)
        if reference in within or (not depth and any(members(node, self.root))):
            return _folded(node, path)
        if self.terse and len(node.get("enum", ())) > _LONGEST_ENUM:
            return _folded(node, path)
        within = (*within, reference) if reference else within
        shown: JsonObject = {}
        for key, value in node.items():
            if key == "properties":
                shown[key] = {
                    name: self._show(inner, f"{path}.{name}" if path else name, depth - 1, within)
                    for name, inner in value.items()
                }
            elif key in _WITH_SCHEMAS:
                shown[key] = self._show(value, path, depth, within)
            elif key == "description" and self.terse:
                shown[key] = shorten(value)
            elif key not in _UNSHOWN and not key.startswith("x-") and b'"$ref"' not in codec.encode(value):
                shown[key] = value
        return shown


def _at(schema: JsonObject, path: str) -> Json:
    node: Json = schema
    rest = path
    while rest:
        beneath = dict(members(node, schema))
        # A name may itself hold dots or brackets.
        fitting = (name for name in beneath if f"{rest}.".startswith((f"{name}.", f"{name}[")))
        name = max(filter(None, fitting), key=len, default=None)
        if name is None:
            step = rest.partition(".")[0][:100]
            raise CallError("invalid_params", f"There is no argument '{step}' on that path. {suggest(step, beneath)}")
        node, rest = beneath[name], re.sub(r"^(\[[\d*]*\])*\.?", "", rest[len(name) :])
    return node


def _folded(node: JsonObject, path: str) -> JsonObject:
    kind = {"type": node["type"]} if "type" in node else {}
    return kind | {"description": f"{shorten(node.get('description', ''))} [folded: {path}]".lstrip()}


def _without(node: JsonObject, names: Sequence[str]) -> JsonObject:
    if not names:
        return node
    note = f"{node.get('description', '')} [folded: {', '.join(names)}]".lstrip()
    rest = without_properties(node, names) | {"description": note}
    # A client that checks arguments against what it was shown must still let the folded ones through.
    return {key: value for key, value in rest.items() if key != "additionalProperties"}


def _optional(node: JsonObject) -> list[str]:
    return [name for name in node.get("properties", ()) if name not in node.get("required", ())]


def _tokens(schema: Json) -> int:
    return estimate(codec.as_json(schema))
