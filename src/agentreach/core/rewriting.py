"""Changing values inside JSON without breaking it."""

from collections.abc import Callable
from operator import is_

from agentreach.core.codec import Json


def rewritten(value: Json, change: Callable[[Json, str], Json], key: str = "") -> Json:
    """Gives `change` each value with its key, outermost first, and each key. Unchanged parts keep their identity."""
    changed = change(value, key)
    if changed is not value:
        return changed
    if isinstance(value, list | tuple):
        items = [rewritten(item, change, key) for item in value]
        return value if all(map(is_, items, value)) else items
    if isinstance(value, dict):
        entries: dict[Json, Json] = {}
        for name, item in value.items():
            shown = change(name, "")
            if shown in entries:
                # Two hidden keys would otherwise become one, and lose an entry.
                shown = f"{shown} {len(entries)}"
            entries[shown] = rewritten(item, change, str(name))
        return value if all(map(is_, entries, value)) and all(map(is_, entries.values(), value.values())) else entries
    return value
