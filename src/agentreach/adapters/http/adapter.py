"""Offers one HTTP endpoint as a tool.

A warning gives the `Link` to a next page, the range of a 206, and the `Location` of a 201 or 202 whose body does not
repeat its last segment.
"""

import re
from collections.abc import Mapping
from functools import partial
from html import escape
from typing import Annotated, Any, Literal
from urllib.parse import unquote_plus

from pydantic import BeforeValidator, Field

from agentreach.adapters.common import outcome_in_thread
from agentreach.adapters.http.client import OriginClient
from agentreach.adapters.http.hosts import ContextHost, context_origin
from agentreach.adapters.http.request import FORM, JSON, encode, form_escaped, plain_pairs, text_bytes
from agentreach.adapters.http.settings import EFFECTS, ServiceSettings, register_secrets
from agentreach.adapters.http.templates import ABSENT, PLACEHOLDER, Text, Value
from agentreach.adapters.transport.client import client_for
from agentreach.adapters.transport.request import Request, described
from agentreach.adapters.transport.response import media_type, outcome_of
from agentreach.adapters.transport.streaming import Stream
from agentreach.adapters.transport.urls import escaped, header_part, path_escape, path_part
from agentreach.adapters.values import as_text
from agentreach.config.origin import Misplaced
from agentreach.core import codec
from agentreach.core.adapter import Adapter, Environment, Footprint
from agentreach.core.call import Call
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.model import suggest
from agentreach.core.outcome import Outcome
from agentreach.core.spec import Probe, ToolSpec
from agentreach.core.tool import Tool
from agentreach.util.schema_outline import plain

_BODILESS = ("GET", "HEAD", "DELETE", "OPTIONS", "TRACE")

Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"],
    BeforeValidator(lambda given: str(given).upper()),
]


class Endpoint:
    """The compiled templates of an endpoint, which turn a tool's arguments into a request.

    Args:
        method: The HTTP method.
        url: The URL, whose path and query may hold placeholders.
        headers: The templates of the headers, by lower-case name.
        query: The templates of further query parameters.
        body: The template of the body, or None for the default body.
        schemas: The schema of each argument, which may give its placeholder a `default` or a `pattern`.
    """

    def __init__(
        self, method: str, url: str, headers: Mapping[str, str], query: JsonObject, body: Json, schemas: JsonObject
    ) -> None:
        address, _, written = url.partition("#")[0].partition("?")
        if re.match(r"(?:[^/]*/+)?[^/]*\{", address):
            raise Misplaced("an argument cannot be part of the host. Put it in the path or the query.", "url")
        self._method = method
        escapes = {name: path_escape(schema.get("pattern")) for name, schema in schemas.items()}
        self._path = Text(address, lambda name, value: path_part(name, escapes.get(name, escaped)(value)))

        pairs = [pair for pair in written.split("&") if pair]
        self._fixed_pairs = [pair for pair in pairs if not PLACEHOLDER.search(pair)]
        templated = [*(_decoded(pair) for pair in pairs if PLACEHOLDER.search(pair)), *query.items()]
        self._query = [(name, Value(template)) for name, template in templated]
        self._query_names = {*query, *(_decoded(pair)[0] for pair in pairs)}

        self._headers = {name: Value(template) for name, template in headers.items() if name != "content-type"}
        self._content_type = headers.get("content-type", JSON)
        self._body: Text | Value | None = None
        if isinstance(body, str) and not PLACEHOLDER.fullmatch(body):
            self._body = Text(body, self._escape_in_body)
        elif body is not None:
            self._body = Value(body)
        self._body_names = set(body) if isinstance(body, dict) else set()
        self._rest_in_body = isinstance(body, dict) or (body is None and method not in _BODILESS)

        templates = [self._path, self._body, *self._headers.values(), *(value for _, value in self._query)]
        self.names = {name for template in templates if template for name in template.names}
        defaults = {name: schemas.get(name, {}).get("default") for name in self.names}
        self._defaults = {name: value for name, value in defaults.items() if value is not None}
        self._only_path = not (self._rest_in_body or self._body or self._query_names or self._headers)

    def request(self, arguments: JsonObject) -> Request:
        """Builds the request. Arguments that no placeholder names go in the body or, failing that, in the query."""
        arguments = self._defaults | arguments if self._defaults else arguments
        request = Request(self._method, self._path(arguments), {})
        if self._only_path and self.names.issuperset(arguments):
            return request
        rest = {name: value for name, value in arguments.items() if name not in self.names}
        if rest and (taken := rest.keys() & (self._body_names if self._rest_in_body else self._query_names)):
            raise CallError("invalid_params", f"The tool sets '{min(taken)}' itself. Call again without it.")
        if self._rest_in_body or self._body:
            self._add_body(request, arguments, rest if self._rest_in_body else {})
        if self._rest_in_body:
            rest = {}
        if rest or self._query_names:
            self._add_query(request, arguments, rest)
        for name, template in self._headers.items():
            if (value := template.fill(arguments)) is not ABSENT and value is not None:
                request.headers[name] = header_part(min(template.names, default=name), as_text(value))
        return request

    def _add_query(self, request: Request, arguments: JsonObject, rest: JsonObject) -> None:
        values = [*((name, template.fill(arguments)) for name, template in self._query), *rest.items()]
        pairs = ["=".join(pair) for name, value in values if value is not ABSENT for pair in plain_pairs(name, value)]
        if query := "&".join(self._fixed_pairs + pairs):
            request.url += f"?{query}"

    def _add_body(self, request: Request, arguments: JsonObject, rest: JsonObject) -> None:
        if isinstance(self._body, Text):
            request.headers["content-type"] = self._content_type
            request.body = text_bytes(self._body(arguments), media_type(self._content_type)[1])
        elif (value := self._body.fill(arguments) if self._body else {}) is not ABSENT:
            value = value | rest if rest else value
            request.headers["content-type"], request.body = encode(self._content_type, value)

    def _escape_in_body(self, _: str, value: Json) -> str:
        """Escapes a value for a body that is written as text, so that the value cannot change the body's structure."""
        kind = media_type(self._content_type)[0]
        if kind.endswith(("json", "graphql")):
            return codec.as_json(value)[1:-1] if isinstance(value, str) else as_text(value)
        if kind.endswith(("xml", "html")):
            return escape(as_text(value))
        return form_escaped(value) if kind == FORM else as_text(value)


def _decoded(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    return unquote_plus(name), unquote_plus(value)


class HttpSettings(ServiceSettings):
    """The `http` key of a tool."""

    method: Method = "GET"
    """GET, HEAD and OPTIONS are taken for reads, and DELETE for destructive."""
    url: str
    """The endpoint's URL, in which `{name}` stands for an argument. A bare path is appended to `base_url`."""
    query: JsonObject = Field(default_factory=dict)
    """Query parameters, whose values may hold placeholders."""
    body: Any = None
    """A template, sent as the `Content-Type` header says. Default: the arguments not used elsewhere, as JSON."""

    @property
    def address(self) -> str:
        """The whole URL, with `base_url` before a bare path."""
        if self.base_url and not self.url.lower().startswith(("http://", "https://")):
            return f"{self.base_url.rstrip('/')}/{self.url.lstrip('/')}"
        return self.url

    def footprint(self) -> Footprint:
        # A service supplies a credential and headers that cannot be seen from here, so using a service counts as local.
        return Footprint(bool(self.service), [self.address], [self.credential] if self.credential else [])


class HttpAdapter(Adapter[HttpSettings]):
    """Sends each call as one HTTP request, and turns the response into an outcome."""

    Settings = HttpSettings
    links_pages = True
    may_ask = False

    def __init__(self, settings: HttpSettings, environment: Environment) -> None:
        settings = settings.resolved(environment)
        super().__init__(settings, environment)
        if settings.address.startswith("/"):
            raise Misplaced("a bare path needs a `base_url`, here or in its `service`", "url")
        register_secrets(environment, settings.query)
        host = (
            ContextHost(environment, settings.address, settings.credential)
            if context_origin(settings.address)
            else None
        )
        address = host.stand_in if host else settings.address
        self._endpoint = partial(Endpoint, settings.method, address, settings.headers, settings.query, settings.body)
        self._placeholders = self._endpoint({}).names
        self._origin_client = host or OriginClient(environment, address, settings.credential)
        self.effect = EFFECTS.get(settings.method)
        self.backend = self._origin_client.origin

    def check(self, spec: ToolSpec) -> None:
        known = spec.input.get("properties")
        if known is not None and (unknown := self._placeholders - {*known, spec.idempotency_key.argument}):
            name = min(unknown)
            advice = f"{suggest(name, known)} For the text itself, write {{{{{name}}}}}."
            raise Misplaced(f"{{{name}}} is not an argument in `input`. {advice}", "http")

    def endpoint(self, target: None) -> str:
        return described(self.settings.method, self.settings.address)

    def _endpoint_of(self, tool: Tool) -> Endpoint:
        root = tool.spec.input
        return self._endpoint({name: plain(schema, root) for name, schema in root.get("properties", {}).items()})

    async def call(self, call: Call) -> Outcome:
        stream = Stream(call, self.settings.stream, self.environment.clock)
        endpoint = call.tool.derived(self._endpoint_of)
        reply = await self._origin_client.send(endpoint.request(call.arguments), call, stream)
        if reply.is_large_result:
            return await outcome_in_thread(call, outcome_of, reply, self.settings.envelope, call.warnings)
        return outcome_of(reply, self.settings.envelope, call.warnings)


async def status_of(probe: Probe, environment: Environment) -> int:
    """Sends a health probe and returns its HTTP status. A probe carries no credential and follows no redirect."""
    reply = await client_for(environment, probe.url).send(Request("GET", probe.url), probe.timeout)
    return reply.status
