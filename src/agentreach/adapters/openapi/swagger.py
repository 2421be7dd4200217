"""The parts of Swagger 2.0 that differ, in the shapes of OpenAPI 3."""

from urllib.parse import urlsplit

from agentreach.adapters.http.bodies import FORM, JSON
from agentreach.adapters.openapi.keywords import listed, mapping
from agentreach.core.codec import JsonObject

_MULTIPART = "multipart/form-data"
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}


def upgraded(operation: JsonObject, root: JsonObject) -> JsonObject:
    """`operation` has its parameters resolved already."""
    inherited = root | operation
    consumes, produces = (listed(inherited.get(key)) or [JSON] for key in ("consumes", "produces"))
    parameters = operation["parameters"]
    changes: JsonObject = {
        "parameters": [_parameter(one) for one in parameters if one.get("in") not in ("body", "formData")],
        "responses": {
            status: {"content": dict.fromkeys(produces, _response(response))}
            for status, response in mapping(operation.get("responses")).items()
            if status.startswith("2")
        },
    }
    if fields := [one for one in parameters if one.get("in") == "formData"]:
        changes["requestBody"] = _form(fields, consumes)
    elif body := next((one for one in parameters if one.get("in") == "body"), None):
        changes["requestBody"] = {**body, "content": {kind: {"schema": body.get("schema")} for kind in consumes}}
    return operation | changes


def servers(root: JsonObject, spec_url: str) -> list[JsonObject]:
    schemes, own = listed(root.get("schemes")), urlsplit(spec_url).scheme
    scheme = "https" if "https" in schemes else "http" if "http" in schemes or own == "http" else "https"
    origin = f"{scheme}://{root['host']}" if root.get("host") else ""
    return [{"url": f"{origin}/{str(root.get('basePath') or '').lstrip('/')}"}]


def _response(response: JsonObject) -> JsonObject:
    """The schema stays a reference, so that a broken one costs the operation only its output schema."""
    reference = mapping(response).get("$ref")
    return {"schema": {"$ref": f"{reference}/schema"} if reference else mapping(response).get("schema")}


def _parameter(given: JsonObject) -> JsonObject:
    schema = given.get("schema") or {key: value for key, value in given.items() if key != "required"}
    layout = given.get("collectionFormat")
    style = {"style": _STYLES[layout]} if layout in _STYLES else {}
    return {**given, **style, "schema": schema, "explode": layout == "multi"}


def _form(fields: list[JsonObject], consumes: list[str]) -> JsonObject:
    has_file = any(field.get("type") == "file" for field in fields)
    kind = _MULTIPART if has_file or (_MULTIPART in consumes and FORM not in consumes) else FORM
    parameters = {str(field["name"]): _parameter(field) for field in fields}
    required = [name for name, field in parameters.items() if field.get("required")]
    schema = {"properties": {name: field["schema"] for name, field in parameters.items()}, "required": required}
    encoding = {name: field for name, field in parameters.items() if field.get("type") == "array"}
    return {"required": bool(required), "content": {kind: {"schema": schema, "encoding": encoding}}}
