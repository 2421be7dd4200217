"""Finds references such as `{"$from": "name.path"}` in arguments, and replaces them with the values they name."""

import re
from collections.abc import Awaitable, Callable

from agentreach.core import codec
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.util.threads import run_in_thread

KEY = "$from"

_MOST = 1000
_NAME = re.compile(r"[^.\[]*")


def may_refer(arguments: JsonObject) -> bool:
    """Returns whether the arguments may hold a reference. The test is quick, and never misses a reference."""
    for value in arguments.values():
        if type(value) is dict or type(value) is list:
            return b'"$from":' in codec.encode(arguments)
    return KEY in arguments


def split(reference: str) -> tuple[str, str]:
    """Splits a reference such as `orders_1.items[0]` into the name `orders_1` and the path `items[0]`."""
    name = _NAME.match(reference)
    assert name
    return name[0], reference[name.end() :].removeprefix(".")


def label(reference: str | JsonObject) -> str:
    """Names the result that a reference starts from, as the source of the caveats that its value brings."""
    return f"Input '{split(reference if isinstance(reference, str) else reference[KEY])[0]}'"


def found_in(value: Json) -> list[JsonObject]:
    """Returns every reference in a value, in order. Each is the object that holds `$from` and any options."""
    found: list[JsonObject] = []
    for part in value.values() if isinstance(value, dict) and KEY not in value else [value]:
        # Most arguments have none, and encoding a value is far quicker than walking it.
        if isinstance(part, (dict, list)) and (KEY in part or b'"$from":' in codec.encode(part)):
            found += _found_in(part)
    return found


def _found_in(value: Json) -> list[JsonObject]:
    if isinstance(value, dict) and KEY in value:
        if not isinstance(value[KEY], str):
            raise CallError("invalid_params", '$from takes a text, as in {"$from": "query_order_1.items[0].sku"}.')
        return [value]
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [reference for child in children if isinstance(child, dict | list) for reference in _found_in(child)]


async def within_limit(value: Json, *, is_large: bool) -> list[JsonObject]:
    """Returns a value's references, or raises `too_large` if one call may not have so many."""
    references = await run_in_thread(found_in, value, heavy=True) if is_large else found_in(value)
    if len(references) > _MOST:
        raise CallError("too_large", f"One call may have {_MOST} references. Refer to a whole list instead.")
    return references


async def resolve(value: Json, fetch: Callable[[JsonObject], Awaitable[Json]], *, is_large: bool) -> Json:
    """Returns the value with each reference replaced by what `fetch` returns for it. The given value is not changed.

    Fetched values are treated as data, so a `$from` inside them is not followed. A value that `is_large` is walked in a
    thread.
    """
    fetched = {id(reference): await fetch(reference) for reference in await within_limit(value, is_large=is_large)}
    if not fetched:
        return value
    return await run_in_thread(_replaced, value, fetched, heavy=True) if is_large else _replaced(value, fetched)


def _replaced(part: Json, fetched: dict[int, Json]) -> Json:
    if isinstance(part, dict):
        return fetched[id(part)] if KEY in part else {key: _replaced(child, fetched) for key, child in part.items()}
    return [_replaced(child, fetched) for child in part] if isinstance(part, list) else part
