"""Lists a GraphQL API's queries and mutations, and sends each call as one POST."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from agentreach.adapters.common import outcome_in_thread
from agentreach.adapters.graphql.response import data_of, outcome_of
from agentreach.adapters.http.client import OriginClient
from agentreach.adapters.http.settings import register_secrets
from agentreach.adapters.transport.request import Request
from agentreach.adapters.values import as_json
from agentreach.config.credentials import HeaderName
from agentreach.core.adapter import AdapterSettings, Environment, Footprint, Listing, Source
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.errors import ConfigError, Declined, Failed, needs_extra
from agentreach.core.model import local_path
from agentreach.core.outcome import Outcome
from agentreach.util.threads import run_in_thread, run_outside_deadline

_HEADERS = {"content-type": "application/json", "accept": "application/graphql-response+json, application/json;q=0.9"}


class GraphQlSettings(AdapterSettings):
    """The `graphql` key of a source."""

    url: str
    """The API's endpoint."""
    schema_file: str | None = Field(default=None, alias="schema")
    """A file with the schema, in SDL or as the JSON of an introspection. Default: the endpoint is asked.

    It is needed where introspection is off, and with a user's own account.
    """
    credential: str | None = None
    """The name of an entry in `credentials`."""
    headers: dict[HeaderName, str] = Field(default_factory=dict)
    """HTTP headers. Introspection sends them too, as it does the credential."""

    def footprint(self) -> Footprint:
        return Footprint(bool(self.schema_file), [self.url], [self.credential] if self.credential else [])


class GraphQlAdapter(Source[GraphQlSettings]):
    """Offers each field of the schema's query and mutation types as a tool."""

    Settings = GraphQlSettings

    def __init__(self, settings: GraphQlSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        with needs_extra("graphql"):
            from agentreach.adapters.graphql import schema
        self._schema = schema
        self._headers = _HEADERS | {name.lower(): value for name, value in settings.headers.items()}
        register_secrets(environment, settings.headers)
        register_secrets(environment, settings.url)
        self._client = OriginClient(environment, settings.url, settings.credential)
        self.backend, self.from_file = self._client.origin, bool(settings.schema_file)
        if self._client.user_credentials and not settings.schema_file:
            raise ConfigError("a user's own account cannot be used to list the tools, so give a `schema` file")

    def user_credentials(self, target: Any) -> Sequence[str]:
        return self._client.user_credentials

    async def tools(self) -> Listing:
        if self.settings.schema_file:
            file = local_path(self.environment.base, self.settings.schema_file)
            return await run_in_thread(self._schema.from_file, file)
        reply = await self._client.send(self._request(self._schema.INTROSPECTION, {}))
        try:
            introspection, _ = await run_in_thread(data_of, reply, "__schema", [])
        except (Declined, Failed) as error:
            raise ConfigError(f"{error.message} If introspection is off, give a `schema` file.") from None
        return await run_in_thread(self._schema.from_introspection, {"__schema": introspection})

    async def call(self, call: Call) -> Outcome:
        operation = call.tool.target
        fields, variables = operation.split(call.arguments)
        if not (document := operation.cached(fields, variables)):
            document = await run_outside_deadline(call, operation.document, fields, variables)
        reply = await self._client.send(self._request(document.text, variables), call)
        if reply.is_large_result:
            return await outcome_in_thread(call, outcome_of, reply, operation.name, document, call.warnings)
        return outcome_of(reply, operation.name, document, call.warnings)

    def _request(self, query: str, variables: JsonObject) -> Request:
        body = as_json({"query": query, "variables": variables})
        return Request("POST", self.settings.url, dict(self._headers), body)
