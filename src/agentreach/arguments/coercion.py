"""Repairs arguments that their schema refuses, such as "42" where an integer is required.

A repair never loses or adds information, and is made only when the value has exactly one valid reading. A value that
passes validation is left alone, unless the tool's `normalize` setting names it.

Repairs apply at any depth, through `$ref` and unions. Arguments with 5,000 faults or more are refused unrepaired, and
those with over 20,000 values get at most eight repairs. A required argument that is left out gets its schema's
`default`, if there is one.

- For a number, `"7"`, `"７"` and `"7.0"` become `7`, exactly at any size. `"007"` and `"1,000"` are refused, as is
  `"7.5"` for an integer.
- For a boolean, `"True"` becomes `true`. `"yes"` and `1` are refused.
- For a string, `420` becomes `"420"`. `1.1` is refused, since it may have been `1.10`.
- For an object or array, JSON text is parsed, unless it is cut short or repeats a key.
- For an enum, `"open"` becomes `"OPEN"`, unless two options match.
- For a `pattern`, full-width characters become plain ones and outer spaces are removed.
- An optional field is left out if it is `null`, `""`, `"none"`, `"N/A"`, `"undefined"`, `[]` or `{}`. The same values
  are refused in a required field, and `[]` is refused where the list needs items.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Final

from agentreach.arguments.normalizers import Normalizer, following_examples
from agentreach.arguments.validation import MOST_FAULTS, Fault
from agentreach.core import codec, limits
from agentreach.core.codec import Json, JsonObject
from agentreach.core.model import Location
from agentreach.core.request_budget import checkpoint
from agentreach.text.reading import Locale, narrow
from agentreach.util.schema_paths import examples_at

_PLACEHOLDERS = {"", "null", "none", "nil", "undefined", "n/a"}
_TYPES = {bool: "boolean", int: "integer", float: "number", Decimal: "number", list: "array", dict: "object"}
_LONGEST_INTEGER = 100


def is_placeholder(value: Json) -> bool:
    """Returns whether the value is what models put in a field that they mean to leave out, such as "" or "N/A"."""
    return value.strip().lower() in _PLACEHOLDERS if isinstance(value, str) else value in (None, [], {})


def as_types(value: Json, types: list[str]) -> list[Json]:
    """Returns the value converted without loss to one of the JSON Schema `types`, as a list of one item or none."""
    # A number with a fraction is left alone: nobody can tell whether 1.1 was written 1.10.
    if type(value) is int:
        return [str(value)] if "string" in types else []
    for parsed in _parsed(value) if isinstance(value, str) else ():
        kind = _TYPES.get(type(parsed), "null")
        if kind in types or (kind == "integer" and "number" in types):
            return [parsed]
        if kind == "number" and "integer" in types:
            exact = Decimal(str(parsed))
            if exact.adjusted() < _LONGEST_INTEGER and exact == exact.to_integral_value():
                return [int(exact)]
    return []


def repeated_key(value: Json) -> str | None:
    """Returns a message that names the repeated key, if the value is JSON text that was refused for having one."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            codec.decode_unambiguous(value)
        except (ValueError, ArithmeticError, RecursionError) as error:
            return str(error) if isinstance(error, codec.RepeatedKey) else None
    return None


def as_options(value: Json, options: list[Json]) -> list[Json]:
    """Returns the enum options that equal the value when case, character width, padding and quoting are ignored."""
    if not isinstance(value, str | int):
        return []
    spelling = _spelling(value)
    return [option for option in options if not isinstance(option, dict | list) and _spelling(option) == spelling]


def as_plain_text(value: Json) -> list[Json]:
    """Returns the text with no padding or full-width characters, as a list that is empty if nothing changed."""
    plain = narrow(value).strip() if isinstance(value, str) else value
    return [plain] if plain != value else []


def _spelling(value: Json) -> str:
    return narrow(value).strip().casefold() if isinstance(value, str) else codec.as_json(value)


def _parsed(text: str) -> list[Json]:
    text = text.strip()
    try:
        value = codec.decode_unambiguous(text if text.startswith(("{", "[")) else narrow(text).lower())
    except (ValueError, ArithmeticError, RecursionError):
        return []
    return [] if isinstance(value, str) or codec.nests_deeper(value, limits.NESTING) else [value]


OMITTED: Final = object()
"""The replacement that stands for removing a property from the arguments."""

Edits = dict[Location, Json]

# Each round uncovers one more layer, such as a quoted number inside JSON inside a string.
_ROUNDS = 8


@dataclass(slots=True)
class Change:
    """A value as the caller gave it, and as it is after repair."""

    before: Json
    after: Json


@dataclass(slots=True)
class Repair:
    """The state of repairing one call's arguments. The arguments are copied before the first change."""

    arguments: JsonObject
    normalizers: Mapping[str, Normalizer]
    locale: Locale
    bound: Collection[str]
    """The names of the arguments that the host sets. A repair may change the type of such a value, but nothing else."""
    root: JsonObject
    """The tool's input schema."""
    changes: dict[Location, Change] = field(default_factory=dict)
    reasons: dict[Location, str] = field(default_factory=dict)
    """Why a normaliser refused a value."""
    dated: set[Location] = field(default_factory=set)
    """The values that were read in the session's time zone."""
    _normal: set[tuple[str, str]] = field(default_factory=set)
    _chosen: dict[Location, Fault | None] = field(default_factory=dict)
    """The paths that `normalize` has been applied to, each with a fault if its value could not be read."""
    _copied: bool = False

    def run(self, find: Callable[[JsonObject], list[Fault]], normalize: Mapping[str, str]) -> list[Fault]:
        """Normalises and repairs `arguments` in rounds, and returns the faults that remain.

        Args:
            find: Validates arguments and returns their faults.
            normalize: The tool's `normalize` setting, which maps a dotted path to a normaliser's name.
        """
        for _ in range(_ROUNDS):
            checkpoint()
            self._normalize(normalize)
            faults = find(self.arguments)
            # What could not be normalised may be a list written as a string, whose items come in the next round.
            repairable = [fault for fault in faults if not self._chosen.get(fault.path) or "array" in str(fault.limit)]
            edits = self._edits(repairable, None)[0] if len(faults) < MOST_FAULTS else {}
            if not self._apply(edits):
                break
            self._chosen = {path: fault for path, fault in self._chosen.items() if not (fault and path in edits)}
        else:
            faults = find(self.arguments)
        return [*filter(None, self._chosen.values()), *faults]

    def is_normal(self, fault: Fault) -> bool:
        """Returns whether the format's normaliser itself produced the text that the fault is about."""
        return (fault.limit, fault.value) in self._normal

    def _normalize(self, normalize: Mapping[str, str]) -> None:
        edits: Edits = {}
        for dotted, name in normalize.items():
            for path, value in _values_at(self.arguments, dotted.split("."), ()):
                if path in self._chosen or path[:-1] in self._chosen or path[0] in self.bound:
                    continue
                self._chosen[path] = None
                if readings := self._normalized(name, path, value):
                    edits[path] = readings[0]
                elif isinstance(path[-1], str) and is_placeholder(value):
                    edits[path] = OMITTED
                else:
                    self._chosen[path] = Fault(path, "format", name, value)
        self._apply(edits)

    def _edits(self, faults: list[Fault], format: str | None) -> tuple[Edits, bool]:
        """Returns the edits that repair these faults, and whether every fault is covered."""
        each = [self._edits_for(fault, fault.schema.get("format", format)) for fault in faults]
        edits = {path: reading for proposed in each for path, reading in proposed.items()}
        # A value that fails two keywords is dropped only if neither can read it.
        edits |= {path: kept for proposed in each for path, kept in proposed.items() if kept is not OMITTED}
        return edits, all(proposed or fault.path in edits for fault, proposed in zip(faults, each, strict=True))

    def _edits_for(self, fault: Fault, format: str | None) -> Edits:
        """Returns the edits that repair one fault, or no edits if there is no repair or more than one."""
        checkpoint()
        if fault.branches:
            tried = (self._edits(branch, format) for branch in fault.branches)
            ways = [edits for edits, whole in tried if whole]
            # A member that can read the value outranks one that could only drop it.
            ways = [edits for edits in ways if edits.get(fault.path) is not OMITTED] or ways
        else:
            ways = [{fault.path: reading} for reading in self._readings(fault, format)] if fault.path else []
        # A list that is too short says "none of them", and leaving it out would usually say "all of them".
        if not ways and fault.is_property and is_placeholder(fault.value) and not _is_too_short(fault):
            return {fault.path: OMITTED}
        # The repairs are compared by their text, since 1 and true are equal in Python.
        return ways[0] if len(set(map(repr, ways))) == 1 else {}

    def _readings(self, fault: Fault, format: str | None) -> list[Json]:
        """Returns each value that the faulty value could have meant."""
        value = fault.value
        # A normaliser knows its format and its type, but not what a pattern or a list of options wants.
        wanted = fault.keyword == "format" or (fault.keyword == "type" and fault.limit != ["null"])
        if wanted and format in self.normalizers and isinstance(value, str) and not is_placeholder(value):
            normal = self._normalized(str(format), fault.path, value)
            if fault.keyword == "format" or normal != [value]:
                return normal
        match fault.keyword:
            case "type":
                return as_types(value, fault.limit)
            case "enum":
                return as_options(value, fault.limit)
            case "const":
                return as_options(value, [fault.limit])
            case "pattern" | "format":
                return as_plain_text(value)
        return []

    def _normalized(self, name: str, path: Location, value: Json) -> list[Json]:
        checkpoint()
        normalizer = following_examples(name, self.normalizers[name], examples_at(self.root, path))
        try:
            normal = codec.decode(codec.encode(normalizer(value, self.locale)))
        except ValueError as error:
            self.reasons[path] = str(error)
            return []
        if isinstance(normal, str):
            self._normal.add((name, normal))
        if name in ("date", "date-time"):
            self.dated.add(path)
        return [normal]

    def _apply(self, edits: Edits) -> bool:
        """Makes the edits and records each in `changes`. Returns whether any edit was allowed."""
        if edits and not self._copied:
            self.arguments, self._copied = codec.decode(codec.encode(self.arguments)), True
        applied = False
        # The deepest edits are made first, so that no edit removes the path of a later edit.
        for path in sorted(edits, key=len, reverse=True):
            holder: Json = self.arguments
            for step in path[:-1]:
                holder = holder[step]
            before, after = holder[path[-1]], edits[path]
            # The host's value may change its type, as 42 to "42", and nothing else.
            if path[0] in self.bound and (len(path) > 1 or str(before) != str(after)):
                continue
            applied = True
            if repr(before) == repr(after):
                continue
            self.changes.setdefault(path, Change(before, after)).after = after
            if after is OMITTED:
                del holder[path[-1]]
            else:
                holder[path[-1]] = codec.decode(codec.encode(after))
        return applied


def _is_too_short(fault: Fault) -> bool:
    return fault.keyword == "minItems" or any(_is_too_short(each) for branch in fault.branches for each in branch)


def _values_at(value: Json, names: list[str], path: Location) -> Iterator[tuple[Location, Json]]:
    """Yields the path and value of everything at a dotted path. A list on the way stands for each of its items."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _values_at(item, names, (*path, index))
    elif not names:
        if value is not None:
            yield path, value
    elif isinstance(value, dict) and names[0] in value:
        yield from _values_at(value[names[0]], names[1:], (*path, names[0]))
