"""Applies a tool's `keep` and `drop` settings, which choose the fields of its results that the model is shown."""

import math
from fnmatch import fnmatchcase
from functools import lru_cache

from agentreach.core.codec import Json
from agentreach.text.paths import parse_setting


class _Pattern:
    """One entry of `keep` or `drop`, which is a dotted path that may have wildcards."""

    def __init__(self, text: str) -> None:
        path = text.replace("[*]", "").replace("[]", "").removeprefix("$..")
        steps = parse_setting(path)
        # A pattern passes through lists, so digits in brackets are a choice of characters, as in any glob.
        if not any(isinstance(step, int) for step in steps):
            path = ".".join(step if isinstance(step, str) else "*" for step in steps)
        self._parts = path.removeprefix("$.").strip(".").split(".")
        self.depth = len(self._parts) if text.startswith("$.") and not text.startswith("$..") else math.inf
        """How many keys down the field is, for a pattern that starts at the top."""

    def names(self, keys: list[str]) -> bool:
        fits = len(keys) >= len(self._parts) if self.depth == math.inf else len(keys) == self.depth
        return fits and all(map(fnmatchcase, keys[-len(self._parts) :], self._parts))


_pattern = lru_cache(1024)(_Pattern)


def narrowed(data: Json, keep: list[str], drop: list[str]) -> tuple[Json, list[str]]:
    """Applies a tool's `keep` and `drop` settings to a result.

    A pattern names a field at any depth, such as `*_url` or `owner.login`, and applies to every item of a list.

    Args:
        data: The result.
        keep: The patterns of the only fields to show. If there are none, every field is kept.
        drop: The patterns of the fields to leave out.

    Returns:
        The data to show, and the names of the fields that were left out.
    """
    narrowing = _Narrowing([*map(_pattern, keep)], [*map(_pattern, drop)])
    return narrowing.walk(data, "", not keep), list(narrowing.left_out)


class _Narrowing:
    """One pass over a result, which collects the names of the fields that it leaves out."""

    def __init__(self, keeping: list[_Pattern], dropping: list[_Pattern]) -> None:
        self.left_out: dict[str, None] = {}
        self._keeping, self._dropping = keeping, dropping
        self._deepest_drop = max([pattern.depth for pattern in dropping], default=0)
        self._verdicts: dict[str, bool | None] = {}

    def walk(self, value: Json, path: str, kept: bool) -> Json:
        if kept and path.count(".") >= self._deepest_drop:
            return value
        if isinstance(value, (list, tuple)):
            return [self.walk(item, path, kept) for item in value]
        if not isinstance(value, dict):
            return value
        shown, verdicts = {}, self._verdicts
        for key, child in value.items():
            if (inner := f"{path}.{key}") not in verdicts:
                verdicts[inner] = self._verdict(inner)
            wanted = verdicts[inner]
            whole = kept or bool(wanted)
            if wanted is not False:
                child = self.walk(child, inner, whole)
            if wanted is not False and (whole or _holds_fields(child)):
                shown[key] = child
            else:
                self.left_out[key] = None
        return shown

    def _verdict(self, path: str) -> bool | None:
        keys = path.split(".")[1:]
        if any(pattern.names(keys) for pattern in self._dropping):
            return False
        return any(pattern.names(keys) for pattern in self._keeping) or None


def _holds_fields(value: Json) -> bool:
    return (
        any(map(_holds_fields, value)) if isinstance(value, list | tuple) else isinstance(value, dict) and bool(value)
    )
