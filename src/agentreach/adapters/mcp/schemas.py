"""Corrects the slips in a JSON Schema that have only one reading, and keeps its references and extensions."""

from agentreach.adapters.openapi.keywords import as_object, plain_keywords
from agentreach.core.codec import Json, JsonObject

_ONE = frozenset({"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"})
_MANY = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_BY_NAME = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})


def mend(given: Json) -> Json:
    """Returns a schema with its slips corrected. What has no clear reading is kept, for the validator to report."""
    if not isinstance(given, dict):
        # PHP writes an empty object as an empty list.
        return {} if given == [] else given
    mended: JsonObject = plain_keywords(given)
    for key, value in given.items():
        if key in _BY_NAME and isinstance(value or {}, dict):
            mended[key] = {name: mend(inner) for name, inner in as_object(value).items()}
        elif key in _MANY and isinstance(value, list):
            mended[key] = list(map(mend, value))
        elif key in _ONE | _MANY | _BY_NAME or key == "$ref" or key.startswith("x-"):
            mended[key] = mend(value) if key in _ONE else value
    if "type" in given and "type" not in mended:
        mended["type"] = given["type"]
    names = given["required"] if isinstance(given.get("required"), list) else []
    # As in draft 3, a property may say for itself that it is required.
    flagged = [
        name for name, inner in as_object(given.get("properties")).items() if as_object(inner).get("required") is True
    ]
    if required := list(dict.fromkeys(name for name in [*names, *flagged] if isinstance(name, str))):
        mended["required"] = required
    return mended
