"""Finds and names the operations of a description, and converts those of Swagger 2.0 to the shape of OpenAPI 3.

The description may be gzipped, and is read once, at start. To be imported, an operation must match each of `tags`,
`paths` and `methods` that is given, and none under `exclude`.

A missing or broken file is a config error; a URL that fails is tried again. An operation that cannot be imported is
logged, listed by `reach check`, and spoils no other. Webhooks and callbacks are not imported.

A tool is `<source>_<operationId>`, with `_` for punctuation. Without an id it is the path and then the method:
`billing_invoices_id_get`. Operations whose names clash each get a suffix made from their method and path, so neither
order nor filters change a name. Models are shown a shortened form of a name that is too long or not ASCII.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from agentreach.adapters.http.request import FORM, JSON
from agentreach.adapters.openapi.document import Documents, Unsupported
from agentreach.adapters.openapi.keywords import as_object
from agentreach.adapters.values import as_list
from agentreach.core import codec
from agentreach.core.codec import JsonObject
from agentreach.routing.cards import shorten

_LONGEST_MEANING = 200
_MULTIPART = "multipart/form-data"
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")

_HTML = re.compile(r"</?(?:p|a|br|b|i|em|strong|code|ul|ol|li|div|span)(?:\s[^<>]*)?/?>")


def _upgraded(operation: JsonObject, root: JsonObject) -> JsonObject:
    """Converts a Swagger 2.0 operation, whose parameters are already resolved, to the shape of OpenAPI 3."""
    inherited = root | operation
    consumes, produces = (as_list(inherited.get(key)) or [JSON] for key in ("consumes", "produces"))
    parameters = operation["parameters"]
    changes: JsonObject = {
        "parameters": [_parameter(one) for one in parameters if one.get("in") not in ("body", "formData")],
        "responses": {
            status: {"content": dict.fromkeys(produces, _response(response))}
            for status, response in as_object(operation.get("responses")).items()
            if status.startswith("2")
        },
    }
    if fields := [one for one in parameters if one.get("in") == "formData"]:
        changes["requestBody"] = _form(fields, consumes)
    elif body := next((one for one in parameters if one.get("in") == "body"), None):
        changes["requestBody"] = {**body, "content": {kind: {"schema": body.get("schema")} for kind in consumes}}
    return operation | changes


def servers(root: JsonObject, spec_url: str) -> list[JsonObject]:
    """Converts the host, base path and schemes of Swagger 2.0 to the `servers` of OpenAPI 3."""
    schemes, own = as_list(root.get("schemes")), urlsplit(spec_url).scheme
    scheme = "https" if "https" in schemes else "http" if "http" in schemes or own == "http" else "https"
    origin = f"{scheme}://{root['host']}" if root.get("host") else ""
    return [{"url": f"{origin}/{str(root.get('basePath') or '').lstrip('/')}"}]


def _response(response: JsonObject) -> JsonObject:
    """Converts a response. Its schema stays a reference, so a broken reference loses only the output schema."""
    reference = as_object(response).get("$ref")
    return {"schema": {"$ref": f"{reference}/schema"} if reference else as_object(response).get("schema")}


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


@dataclass(slots=True)
class Operation:
    """One method on one path, as the description writes it."""

    name: str
    method: str
    path: str
    written: JsonObject
    item: JsonObject
    """The path item, which holds what all operations on the path share."""

    @property
    def tags(self) -> list[str]:
        """The operation's tags."""
        return [str(tag) for tag in as_list(self.written.get("tags"))]

    @property
    def description(self) -> str:
        """The tool's description: the operation's summary and details, without HTML tags."""
        summary, details = (
            _HTML.sub("", str(self.written.get(key) or self.item.get(key) or "")).strip()
            for key in ("summary", "description")
        )
        text = details if details.startswith(summary) else f"{summary}\n\n{details}".strip()
        text = text or f"{self.method} {self.path}"
        return f"Deprecated. {text}" if self.written.get("deprecated") is True else text

    def meanings(self, documents: Documents) -> dict[str, str]:
        """Returns what the description says that each successful status means, by keys such as `204` or `2XX`."""
        found = {}
        for status, response in as_object(self.written.get("responses")).items():
            with suppress(Unsupported):
                if status.startswith("2") and isinstance(text := documents.resolve(response).get("description"), str):
                    found[status.upper()] = shorten(text, _LONGEST_MEANING)
        return found

    def complete(self, documents: Documents) -> JsonObject:
        """Returns the operation in the shape of OpenAPI 3, with its path's parameters and servers merged in."""
        given = map(documents.resolve, as_list(self.item.get("parameters")) + as_list(self.written.get("parameters")))
        parameters = {(str(one.get("name")), str(one.get("in"))): one for one in given}
        operation = {"servers": self.item.get("servers"), **self.written, "parameters": list(parameters.values())}
        return _upgraded(operation, documents.root) if "swagger" in documents.root else operation


def operations_of(documents: Documents, problems: list[str]) -> list[Operation]:
    """Returns every operation, each with a unique name. `problems` receives why any is left out."""
    found = []
    for path, written in as_object(documents.root.get("paths")).items():
        try:
            item = {} if path.startswith("x-") else documents.resolve(written)
        except Unsupported as error:
            problems.append(f"{path} is left out: {error}")
            continue
        for method in (key for key in item if key.lower() in METHODS):
            try:
                operation = documents.resolve(item[method])
                if not isinstance(item[method], dict):
                    raise Unsupported("it is not an object")
            except Unsupported as error:
                problems.append(f"{method.upper()} {path} is left out: {error}")
                continue
            # The method comes last, so that the verb in GET /users/delete is the one that decides its effect.
            name = _identifier(operation.get("operationId") or "") or _identifier(f"{path}_{method.lower()}")
            found.append(Operation(name, method.upper(), path, operation, item))
    # All operations that share a name are renamed, so that reordering the file never hands a grant to another one.
    uses = Counter(operation.name for operation in found)
    for clash in found:
        if uses[clash.name] > 1:
            clash.name += f"_{codec.digest([clash.method, clash.path])[:6]}"
    return found


def _identifier(text: object) -> str:
    return "_".join(part for part in re.split(r"[^\w-]+", str(text).replace("}_", "}")) if part)
