"""Writes the messages that tell a model why its arguments were refused, or how they were repaired."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from agentreach.arguments.coercion import OMITTED, Repair, repeated_key
from agentreach.arguments.validation import Fault, names_in
from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.model import Location, nearest
from agentreach.core.spec import field_key
from agentreach.text.plurals import counted

_MOST_SENTENCES = 10
_MOST_CHOICES = 30
_LONGEST_VALUE = 80

_TYPES = {
    "integer": "an integer",
    "object": "an object",
    "array": "an array",
    "boolean": "true or false",
    "null": "null",
}
_DEMANDS = {
    "const": "be {}",
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "multipleOf": "be a multiple of {}",
    "uniqueItems": "have no item twice",
    "pattern": "match the pattern {}",
    "format": "be in the format {}",
    "falseSchema": "be left out",
    "oneOf": "fit only one of its schema's alternatives",
}
_SIZES = {
    "minLength": ("at least", "character", "characters"),
    "maxLength": ("at most", "character", "characters"),
    "minItems": ("at least", "item", "items"),
    "maxItems": ("at most", "item", "items"),
    "additionalItems": ("at most", "item", "items"),
    "minProperties": ("at least", "entry", "entries"),
    "maxProperties": ("at most", "entry", "entries"),
}


@dataclass(slots=True)
class ArgumentMessages:
    """Writes the messages about one call's arguments, without quoting masked values or values that the host set."""

    root: JsonObject
    repair: Repair
    offered: Callable[[str], bool]
    """Says whether the model is shown an argument. Only such arguments are suggested to the model."""
    masked: set[str]
    """The keys of the masked fields, whose values are never quoted."""

    def refusal(self, faults: list[Fault]) -> str:
        """Returns the error message for a call with these faults, which says how to correct each fault."""
        # A misspelt name is reported first, since it often explains why a required argument is missing.
        faults = sorted(faults, key=lambda fault: fault.keyword != "additionalProperties")
        return " ".join([*_first(self._sentences(faults), "problems"), "Nothing ran. Correct this and call again."])

    def warnings(self) -> list[str]:
        """Returns a sentence for each value that was repaired, up to a limit."""
        changed = (path for path, change in self.repair.changes.items() if repr(change.before) != repr(change.after))
        return _first(map(self._change, changed), "repairs")

    def _change(self, path: Location) -> str:
        change, name = self.repair.changes[path], _name(path)
        if change.after is OMITTED:
            return f"{name} was left out, since {_shown(change.before)} stands for no value."
        if self._is_private(path):
            return f"{name} was converted to the form that the tool takes."
        zone = (
            f" (time zone {self.repair.locale.context.get('timezone') or 'UTC'})" if path in self.repair.dated else ""
        )
        return f"{name} was given as {_shown(change.before)} and read as {_shown(change.after)}{zone}."

    def _sentences(self, faults: list[Fault]) -> Iterator[str]:
        for fault in faults:
            if fault.path and fault.path[0] in self.repair.bound:
                yield f"The host's value for {_name(fault.path[:1])} does not fit this tool. Tell the user."
            elif fault.keyword in ("additionalProperties", "unevaluatedProperties"):
                yield from self._unknown_names(fault)
            elif fault.keyword == "required":
                yield f"{_name((*fault.path, fault.limit))} is required{_expected(fault)}."
            elif fault.path in self.repair.reasons and not self._is_private(fault.path):
                reason = self.repair.reasons[fault.path].rstrip(".")[:300]
                yield f"{_name(fault.path)} cannot be {_shown(fault.value)}: {reason}."
            elif fault.branches:
                yield from self._union(fault)
            else:
                yield self._must(fault, [fault])

    def _union(self, fault: Fault) -> Iterator[str]:
        """Explains why a value fits no member of a union, by the nearest member or else by what each member takes."""
        plain = [
            [each for each in branch if each.path == fault.path and each.keyword in ("type", "enum", "const")]
            for branch in fault.branches
        ]
        near = [branch for branch, misfits in zip(fault.branches, plain, strict=True) if not misfits]
        if not near:
            yield self._must(fault, [misfits[0] for misfits in plain])
        elif len(near) > 1 and all(len(branch) == 1 and branch[0].keyword == "required" for branch in near):
            yield f"One of {', '.join(_name((*branch[0].path, branch[0].limit)) for branch in near)} is required."
        else:
            yield from self._sentences(min(near, key=_distance))

    def _must(self, fault: Fault, alternatives: list[Fault]) -> str:
        given = "" if self._is_private(fault.path) else f", but is {_shown(fault.value)}"
        if given and (repeated := repeated_key(fault.value)):
            given += f" where {repeated}"
        return f"{_name(fault.path)} must {' or '.join(dict.fromkeys(map(_demand, alternatives)))}{given}."

    def _unknown_names(self, fault: Fault) -> Iterator[str]:
        """Yields a sentence for each unknown argument, with the name that was probably meant."""
        names = [name for name in names_in(fault.schema, self.root) if fault.path or self.offered(name)]
        free = {field_key(name): name for name in names if name not in fault.value}
        for name in fault.limit[: _MOST_SENTENCES + 1]:
            key = field_key(name[:_LONGEST_VALUE])
            match = nearest(key, free) or next(
                (known for known in free if key and (key in known or known in key)), None
            )
            hint = f"Did you mean '{free[match]}'?" if match else f"It takes {_choices(names) or 'none'}."
            yield f"The tool has no argument {_name((*fault.path, name))}. {hint}"

    def _is_private(self, path: Location) -> bool:
        return not path or path[0] in self.repair.bound or any(field_key(str(step)) in self.masked for step in path)


def _distance(branch: list[Fault]) -> tuple[int, int]:
    """Ranks how far a value is from a union's member. A wrong constant usually means that another member was meant."""
    return sum(fault.keyword in ("const", "enum") for fault in branch), len(branch)


def _demand(fault: Fault) -> str:
    if fault.keyword == "type":
        return "be " + " or ".join(_TYPES.get(name, f"a {name}") for name in fault.limit)
    if fault.keyword == "enum":
        return f"be one of {_choices(fault.limit)}"
    if fault.keyword in _SIZES:
        bound, noun, plural = _SIZES[fault.keyword]
        return f"have {bound} {counted(fault.limit, noun, plural)}"
    if fault.keyword in _DEMANDS:
        return _DEMANDS[fault.keyword].format(_shown(fault.limit, 300))
    return f"satisfy its schema's `{fault.keyword}`"


def _expected(fault: Fault) -> str:
    wanted = fault.schema.get("properties", {}).get(fault.limit)
    notes = [wanted.get(key) for key in ("type", "description")] if isinstance(wanted, dict) else []
    said = ": ".join(note[:200].rstrip(".") for note in notes if note and isinstance(note, str))
    return f" ({said})" if said else ""


def _choices(options: list[Json]) -> str:
    more = f" and {len(options) - _MOST_CHOICES} more" if len(options) > _MOST_CHOICES else ""
    return ", ".join(map(_shown, options[:_MOST_CHOICES])) + more


def _name(path: Location) -> str:
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step if len(step) <= _LONGEST_VALUE else '…'}" for step in path
    )
    return f"'{''.join(steps)[1:]}'" if path else "The arguments"


def _shown(value: Json, longest: int = _LONGEST_VALUE) -> str:
    """Quotes a value whole, or else describes it. Masks and secrets would not match a value that was cut short."""
    if isinstance(value, dict | list) and value:
        return "an object" if isinstance(value, dict) else f"an array of {len(value):,}"
    text = codec.as_json(value)
    if not isinstance(value, str):
        return text if len(text) <= longest else "a very long number"
    holds_fields = value.lstrip().startswith(("{", "[")) and ":" in value and longest == _LONGEST_VALUE
    return text if len(value) <= longest and not holds_fields else f"a text of {len(value):,} characters"


def _first(sentences: Iterable[str], what: str) -> list[str]:
    """Returns the first few distinct sentences, followed by a note if there are more."""
    said: dict[str, None] = {}
    for sentence in sentences:
        if len(said) == _MOST_SENTENCES and sentence not in said:
            return [*said, f"There are more such {what}."]
        said[sentence] = None
    return list(said)
