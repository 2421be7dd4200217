"""Parses and follows paths into JSON, such as `orders[0].items[*].sku`.

Reading, references, plans and the settings that name a part of a result all use this syntax.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.model import suggest
from agentreach.text.parsing import structure
from agentreach.text.plurals import counted

Step = str | int | slice

EVERY = slice(None)

_PLAIN_KEY = re.compile(r"""[^\s.\[\]"'*$][^\s.\[\]"']*""")
_STEP = re.compile(
    r"""\.?(?:\[(?:(?P<index>-?\d{1,18})|(?P<slice>-?\d{0,18}:-?\d{0,18})|(?P<json>"(?:[^"\\]|\\.)*")|'(?P<quoted>[^']*)'|\*?)\]"""
    r"""|\*(?![^.\[\]])|(?P<key>[^.\[\]]+))"""
)
_POSITION = re.compile(r"\d{1,18}")
_SHORT_PATH = 100
_MISSING = object()


def parse(path: str) -> list[Step]:
    """Splits a path into keys, indexes and slices. Raises CallError if the path is malformed."""
    steps: list[Step] = []
    position = 1 if re.match(r"\$(?:$|[.\[])", path) else 0
    while position < len(path):
        try:
            found = _STEP.match(path, position)
            if found is None:
                raise ValueError(path)
            steps.append(_step(found))
        except ValueError:
            message = f"'{path[:200]}' is not a path. Write one like items[0].name, items[*].id or [\"odd.key\"]."
            raise CallError("invalid_params", message) from None
        position = found.end()
    return steps


def parse_setting(path: str) -> list[Step]:
    """Parses a path from a setting, where `.` is the whole value and a name may have brackets, like `page[size]`."""
    try:
        return parse(path)
    except CallError:
        return [name for name in path.split(".") if name]


def _step(found: re.Match[str]) -> Step:
    match found.lastgroup:
        case "index":
            return int(found["index"])
        case "slice":
            return slice(*(int(bound) if bound else None for bound in found["slice"].split(":")))
        case "json":
            return str(codec.decode(found["json"]))
        case None:
            return EVERY
        case group:
            return found[group]


def join(first: str, second: str) -> str:
    """Appends one path to another."""
    second = re.sub(r"^\$(?=$|[.\[])", "", second).removeprefix(".")
    return f"{first}.{second}" if second and not second.startswith("[") else first + second


def render(steps: Iterable[Step]) -> str:
    """Writes steps as a path, with quotes around any key that needs them."""
    return "".join(map(_rendered, steps)).removeprefix(".")


def _rendered(step: Step) -> str:
    if type(step) is int:
        return f"[{step}]"
    if isinstance(step, str) and _PLAIN_KEY.fullmatch(step):
        return f".{step}"
    return "[*]" if isinstance(step, slice) else f"[{codec.as_json(step)}]"


def follow(value: Json, steps: Sequence[Step], origin: str = "The result", notes: list[str] | None = None) -> Json:
    """Returns what is at the end of `steps`. A text that holds JSON, CSV or XML is entered as that data.

    Args:
        value: The value to start from.
        steps: The parsed path.
        origin: What to call the value in an error message.
        notes: A list that receives a sentence for each kind of row that was left out of such a text.

    Raises:
        CallError: There is nothing at the path.
    """
    for done, step in enumerate(steps):
        if isinstance(value, str):
            value = structure(value, notes) or value
        if _spreads(value, step):
            found = _gathered(value, steps[done:])
            if found or isinstance(step, slice) or not value:
                return found
        elif (child := _child(value, step)) is not _MISSING:
            value = child
            continue
        raise CallError(
            "invalid_params", f"{origin} has nothing at '{render(steps[: done + 1])}'. {_offer(value, step)}"
        )
    return value


def directly(value: Json, path: str) -> Json:
    """Follows a short path of keys and indexes, which is quick enough for the event loop.

    Returns None for any other path, and where there is nothing. `follow` then gives the value or the error.
    """
    if len(path) > _SHORT_PATH:
        return None
    for step in parse(path):
        if isinstance(step, slice) or _spreads(value, step):
            return None
        value = _child(value, step)
    return None if value is _MISSING else value


def pluck(value: Json, steps: Sequence[Step]) -> Json:
    """Follows a path in one record among many, and returns None if the record has nothing there."""
    found = _lookup(value, steps)
    return None if found is _MISSING else found


def reaches(value: Json, steps: Sequence[Step]) -> bool:
    """Returns whether a value has anything at the end of `steps`."""
    return _lookup(value, steps) is not _MISSING


def at(value: Json, steps: Sequence[Step], absent: Any = None) -> Json:
    """Returns what is at the end of `steps`, or `absent`.

    This is stricter than `pluck`: a name never reaches into a list, so only an index or a slice does.
    """
    for done, step in enumerate(steps):
        if isinstance(step, slice):
            return _gathered(value, steps[done:]) if _spreads(value, step) else absent
        value = value.get(step, _MISSING) if isinstance(value, Mapping) else _item(value, step)
        if value is _MISSING:
            return absent
    return value


def _item(value: Json, step: str | int) -> Json:
    return _MISSING if isinstance(step, str) else _child(value, step)


def _lookup(value: Json, steps: Sequence[Step]) -> Json:
    for done, step in enumerate(steps):
        if _spreads(value, step):
            return _gathered(value, steps[done:])
        value = _child(value, step)
    return value


def _spreads(value: Json, step: Step) -> bool:
    """Returns whether a step applies to many items. A field of a list means that field of each item."""
    if isinstance(step, slice):
        return isinstance(value, list | dict)
    return isinstance(value, list) and isinstance(step, str) and not _POSITION.fullmatch(step)


def _gathered(value: Json, steps: Sequence[Step]) -> list[Json]:
    items = list(value.values()) if isinstance(value, dict) else value
    if isinstance(steps[0], slice):
        items, steps = items[steps[0]], steps[1:]
    gathered = []
    for item in items:
        found = _lookup(item, steps)
        if steps and isinstance(found, list):
            gathered += found
        elif found is not _MISSING:
            gathered.append(found)
    return gathered


def _child(value: Json, step: Step) -> Json:
    if isinstance(value, dict):
        return value.get(str(step), _MISSING)
    if isinstance(value, list) and not isinstance(step, slice) and -len(value) <= int(step) < len(value):
        return value[int(step)]
    return _MISSING


def _offer(value: Json, step: Step) -> str:
    if isinstance(value, list) and _spreads(value, step):
        value = value[0]
    if isinstance(value, dict):
        return suggest(str(step), islice(value, 1000))
    if isinstance(value, list):
        return f"The list there has {counted(len(value), 'item')}."
    return "The value there has no parts."
