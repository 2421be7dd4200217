"""The operations of a description, and their names."""

import re
from collections import Counter
from dataclasses import dataclass

from agentreach.adapters.openapi import swagger
from agentreach.adapters.openapi.documents import Documents, Unsupported
from agentreach.adapters.openapi.keywords import listed, mapping
from agentreach.core import codec
from agentreach.core.codec import JsonObject

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")

_HTML = re.compile(r"</?(?:p|a|br|b|i|em|strong|code|ul|ol|li|div|span)(?:\s[^<>]*)?/?>")


@dataclass(slots=True)
class Operation:
    name: str
    method: str
    path: str
    written: JsonObject
    item: JsonObject
    """What its path gives to all its operations."""

    @property
    def tags(self) -> list[str]:
        return [str(tag) for tag in listed(self.written.get("tags"))]

    @property
    def description(self) -> str:
        summary, details = (
            _HTML.sub("", str(self.written.get(key) or self.item.get(key) or "")).strip()
            for key in ("summary", "description")
        )
        text = details if details.startswith(summary) else f"{summary}\n\n{details}".strip()
        text = text or f"{self.method} {self.path}"
        return f"Deprecated. {text}" if self.written.get("deprecated") is True else text

    def complete(self, documents: Documents) -> JsonObject:
        """In the shape of OpenAPI 3, with its path's parameters and servers."""
        given = map(documents.resolve, listed(self.item.get("parameters")) + listed(self.written.get("parameters")))
        parameters = {(str(one.get("name")), str(one.get("in"))): one for one in given}
        operation = {"servers": self.item.get("servers"), **self.written, "parameters": list(parameters.values())}
        return swagger.upgraded(operation, documents.root) if "swagger" in documents.root else operation


def operations_of(documents: Documents, problems: list[str]) -> list[Operation]:
    found = []
    for path, written in mapping(documents.root.get("paths")).items():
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
    # Every party to a clash is renamed, so that reordering the file can never hand a grant to another operation.
    uses = Counter(operation.name for operation in found)
    for clash in found:
        if uses[clash.name] > 1:
            clash.name += f"_{codec.digest([clash.method, clash.path])[:6]}"
    return found


def _identifier(text: object) -> str:
    return "_".join(part for part in re.split(r"[^\w-]+", str(text).replace("}_", "}")) if part)
