"""From an operation's arguments to its request."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from agentreach.adapters.credentials import Request
from agentreach.adapters.http.urls import header_part, path_part
from agentreach.adapters.openapi.parameters import Parameter
from agentreach.adapters.openapi.payload import Payload
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError

PATH_VARIABLE = re.compile(r"\{([^{}]+)\}")


@dataclass(slots=True)
class Route:
    method: str
    path: str
    """It may end in a query of its own."""
    headers: dict[str, str]
    parameters: dict[str, Parameter] = field(default_factory=dict)
    """By argument."""
    fixed: JsonObject = field(default_factory=dict)
    """The arguments that the operator set."""
    payload: Payload | None = None
    body_required: bool = False
    body_argument: str | None = None
    """The argument that is the whole body. Without one, every argument but the parameters is a field of it."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The fields whose argument has another name, by argument."""

    def request(self, base_url: str, arguments: JsonObject) -> Request:
        arguments = arguments | self.fixed
        request = Request(self.method, "", self.headers.copy())
        parts: dict[str, str] = {}
        pairs: dict[str, list[str]] = {"query": [], "cookie": []}
        for argument, parameter in self.parameters.items():
            value = arguments.pop(argument, None)
            if parameter.place == "path":
                parts[parameter.name] = path_part(argument, "" if value in (None, "") else parameter.text(value))
            elif value is not None and parameter.place == "header":
                request.headers[parameter.name.lower()] = header_part(argument, parameter.text(value))
            elif value is not None:
                pairs[parameter.place] += self._pairs(argument, parameter, value)
        path, _, written = PATH_VARIABLE.sub(lambda match: parts[match[1]], self.path).partition("?")
        query = "&".join(filter(None, [written, *pairs["query"]]))
        request.url = f"{base_url}{path}?{query}" if query else base_url + path
        if pairs["cookie"]:
            request.headers["cookie"] = "; ".join(filter(None, [request.headers.get("cookie"), *pairs["cookie"]]))
        if self.payload and (arguments or self.body_required):
            content_type, request.body = self.payload.encode(self._body(arguments))
            request.headers.setdefault("content-type", content_type)
        return request

    def _pairs(self, argument: str, parameter: Parameter, value: Json) -> list[str]:
        pairs = list(parameter.pairs(value))
        if isinstance(value, dict):
            # An exploded object's keys become parameters, and must not stand in for one that a grant constrains.
            others = {one.name for one in self.parameters.values() if one.place == parameter.place} - {parameter.name}
            if taken := others.intersection(unquote(name) for name, _ in pairs):
                raise CallError(
                    "invalid_params", f"'{min(taken)}' is a parameter of its own, not a key of '{argument}'."
                )
        return list(map("=".join, pairs))

    def _body(self, arguments: JsonObject) -> Json:
        if self.body_argument:
            return arguments.get(self.body_argument)
        return {self.renamed.get(name, name): value for name, value in arguments.items()}
