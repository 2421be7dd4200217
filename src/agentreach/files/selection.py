"""Follows a path into a result that may hold base64, to read it as text or to pass it on as a file."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from agentreach.core.codec import Json, JsonObject
from agentreach.core.file import File
from agentreach.core.outcome import Outcome
from agentreach.files.content import decoded, encoded
from agentreach.files.fields import content_at, described, only_content
from agentreach.text.paths import Step, at


class Found(NamedTuple):
    """A base64 field that a path leads to."""

    steps: list[Step]
    holder: JsonObject
    content: bytes
    wants_text: bool = False
    """Whether the path ends in the `text` that a model is shown in the field's place."""


def base64_at(value: Json, steps: Sequence[Step], declared: Collection[str], *, inside: bool) -> Found | None:
    """Finds the base64 field that a path leads to.

    Args:
        value: The whole result.
        steps: The path.
        declared: The names of the fields that are known to hold base64.
        inside: Whether a path to an object with one base64 field leads to that field.
    """
    if any(isinstance(step, slice) for step in steps):
        return None
    if inside and (only := only_content(holder := at(value, steps), declared)):
        return Found([*steps, only[0]], holder, only[1])
    if not (steps and isinstance(key := steps[-1], str)):
        return None
    holder = at(value, steps[:-1])
    if isinstance(holder, dict) and (content := content_at(holder, key, declared)) is not None:
        return Found(list(steps), holder, content)
    if key != "text":
        return None
    if isinstance(holder, dict) and "text" not in holder and (content := content_at(holder, "base64")) is not None:
        return Found(list(steps), holder, content, wants_text=True)
    if isinstance(holder, str) and len(steps) > 1 and (content := decoded(holder)) is not None:
        outer = at(value, steps[:-2])
        return Found(list(steps), outer if isinstance(outer, dict) else {}, content, wants_text=True)
    return None


def as_file(value: Json, steps: Sequence[Step], file: File | None, declared: Collection[str]) -> JsonObject | None:
    """Returns the file that a path leads to, as an object for a file argument, or None if the path leads to no file."""
    about = {"filename": file.name, "media_type": file.media_type} if file else {}
    if file and not steps and file.base64 is not None:
        return about | {"base64": file.base64}
    if found := base64_at(value, steps, declared, inside=True):
        is_download = len(found.steps) == 1 and found.steps[0] in ("base64", "text")
        return described(found.holder) | (about if is_download else {}) | {"base64": encoded(found.content)}
    return about | {"text": value} if file and not steps and isinstance(value, str) else None


def file_to_keep(outcome: Outcome) -> File | None:
    """Returns an outcome's file for storing beside its data. An image's bytes are taken from the outcome's media."""
    file = outcome.file
    if file and len(outcome.media) == 1 and isinstance(content := outcome.media[0].get("data"), str):
        return File(file.name, file.media_type, file.size, file.is_attachment, content)
    return file
