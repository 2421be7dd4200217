"""A tool's `keep` and `drop`: which fields of its results the model is shown."""

from fnmatch import fnmatchcase
from functools import cache

from agentreach.core.codec import Json


def narrowed(data: Json, keep: list[str], drop: list[str]) -> tuple[Json, list[str]]:
    """The data to show, and the names of the fields left out.

    A pattern names a field at any depth, such as `*_url` or `owner.login`. Lists are passed through.
    """
    left_out: dict[str, None] = {}

    @cache
    def verdict(path: str) -> bool | None:
        return False if _named(path, drop) else True if _named(path, keep) else None

    def walk(value: Json, path: str, kept: bool) -> Json:
        if isinstance(value, list | tuple):
            return [walk(item, path, kept) for item in value]
        if not isinstance(value, dict):
            return value
        shown = {}
        for key, child in value.items():
            wanted = verdict(f"{path}.{key}")
            whole = kept or bool(wanted)
            if wanted is not False:
                child = walk(child, f"{path}.{key}", whole)
            if wanted is not False and (whole or _holds_fields(child)):
                shown[key] = child
            else:
                left_out[key] = None
        return shown

    return walk(data, "", not keep), list(left_out)


def _named(path: str, patterns: list[str]) -> bool:
    keys = path.split(".")
    for pattern in patterns:
        parts = pattern.removeprefix("$").replace("[*]", "").replace("[]", "").strip(".").split(".")
        top_level = pattern.startswith("$.") and not pattern.startswith("$..")
        fits = len(parts) == len(keys) - 1 if top_level else len(parts) < len(keys)
        if fits and all(map(fnmatchcase, keys[-len(parts) :], parts)):
            return True
    return False


def _holds_fields(value: Json) -> bool:
    return (
        any(map(_holds_fields, value)) if isinstance(value, list | tuple) else isinstance(value, dict) and bool(value)
    )
