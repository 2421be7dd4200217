"""Editing a stored tool from the definition that an operator was shown, in which secrets are hidden."""

from agentreach.core.codec import Json, JsonObject
from agentreach.core.tool import Tool
from agentreach.registry.versions import definition_of


def as_written(tool: Tool) -> JsonObject:
    """Returns a tool's whole definition. An inferred effect is left out, so that an edit infers it again."""
    definition = definition_of(tool)
    if tool.inferred:
        definition.pop("effect", None)
    if tool.spec.rollout:
        definition["rollout"] = tool.spec.rollout.model_dump(exclude_unset=True)
    return definition


def with_secrets(edited: Json, shown: Json, real: Json) -> Json:
    """Returns `edited` with the real value wherever it still has the value that was shown.

    A secret comes back only in its own place, so an edit cannot move it to where it could be read.
    """
    if edited == shown:
        return edited if shown == real else real
    if isinstance(edited, dict) and isinstance(shown, dict) and isinstance(real, dict):
        return {key: with_secrets(value, shown.get(key), real.get(key)) for key, value in edited.items()}
    if isinstance(edited, list) and isinstance(shown, list) and isinstance(real, list):
        return [*map(with_secrets, edited, shown, real), *edited[len(real) :]]
    return edited
