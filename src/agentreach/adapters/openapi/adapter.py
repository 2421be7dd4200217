"""Loads an API description, and offers each of its operations as a tool."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from agentreach.adapters.common import outcome_in_thread
from agentreach.adapters.credentials import authenticator
from agentreach.adapters.http.client import OriginClient
from agentreach.adapters.http.hosts import context_origin
from agentreach.adapters.http.settings import EFFECTS, register_secrets
from agentreach.adapters.openapi.document import Documents, Unsupported
from agentreach.adapters.openapi.operations import Operation, operations_of
from agentreach.adapters.openapi.request import Route
from agentreach.adapters.openapi.schemas import Outputs, expected
from agentreach.adapters.openapi.security import Security, Server, Servers, supplied_by
from agentreach.adapters.openapi.settings import OpenApiSettings
from agentreach.adapters.openapi.signature import Signatures
from agentreach.adapters.transport.request import Request, described
from agentreach.adapters.transport.response import outcome_of
from agentreach.adapters.transport.streaming import Stream
from agentreach.adapters.transport.urls import origin_of
from agentreach.core.adapter import Environment, Listing, Offer, Source
from agentreach.core.call import Call
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.model import local_path, suggest
from agentreach.core.outcome import Outcome
from agentreach.util.threads import run_in_thread


class Target(NamedTuple):
    """How to write an operation's request, and where to send it."""

    route: Route
    server: Server | str
    """The operation's server, or the reason why it has no usable server."""


class Importer:
    """Converts the operations of a loaded description to tools. Its work blocks."""

    def __init__(self, settings: OpenApiSettings, documents: Documents, environment: Environment) -> None:
        self._settings = settings
        self._documents = documents
        self._servers = Servers(settings, documents.root, environment)
        self._security = Security(settings, documents, environment, self._servers.token_url)
        self._signatures = Signatures(documents, settings.arguments)
        self._outputs = Outputs(documents)
        self._problems: list[str] = []

    def listing(self) -> Listing:
        """Returns an offer for each selected operation, and a problem for each operation that is left out."""
        operations = operations_of(self._documents, self._problems)
        offers = []
        for operation in filter(self._settings.selects, operations):
            try:
                offers.append(self._offer(operation))
            # A description can be malformed in more ways than are worth a message each.
            except (Unsupported, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
                why = error if isinstance(error, Unsupported) else f"it is malformed ({type(error).__name__}: {error})"
                self._problems.append(f"{operation.name} ({operation.method} {operation.path}) is left out: {why}")
        self._report_unused(operations)
        if not offers and not self._problems:
            self._problems.append("no operation passes the filters" if operations else "it describes no operation")
        return Listing(offers, list(dict.fromkeys(self._problems)), self._settings.selection())

    def _report_unused(self, operations: list[Operation]) -> None:
        """Reports arguments and tags that match nothing, since a typo would leave open what was meant to be closed."""
        names = self._signatures.names
        for name in sorted(self._settings.arguments.keys() - names):
            self._problems.append(f"no operation has the argument '{name}'. {suggest(name, names)}")
        tags = {tag.casefold(): tag for operation in operations for tag in operation.tags}
        for tag in self._settings.tags + self._settings.exclude.tags:
            if tag.casefold() not in tags:
                self._problems.append(f"no operation has the tag '{tag}'. {suggest(tag, tags.values())}")

    def _offer(self, operation: Operation) -> Offer:
        settings, complete = self._settings, operation.complete(self._documents)
        credentials = self._security.credentials(complete)
        accept, output = expected(complete, self._outputs, settings.envelope)
        if operation.method == "HEAD":
            # Descriptions often give HEAD the schema of the GET on the same path.
            output = None
        # A fragment only tells two operations on one path apart. The slash keeps a path from extending the host.
        path = "/" + operation.path.partition("#")[0].removeprefix("/")
        route = Route(operation.method, path, {"accept": accept, **settings.headers})
        route.meanings = operation.meanings(self._documents)
        supplied = {*supplied_by(credentials), *(("header", name) for name in settings.headers)}
        schema = self._signatures.build(route, complete, supplied)
        try:
            server: Server | str = self._servers.server(complete, credentials)
        except ConfigError as error:
            server = str(error)
            self._problems.append(server)
        tool = {"description": operation.description, "input": schema, "output": output, "tags": operation.tags}
        return Offer(operation.name, tool, EFFECTS.get(operation.method), Target(route, server))


class OpenApiAdapter(Source[OpenApiSettings]):
    """Lists the operations of an API description, and sends each call as an HTTP request."""

    Settings = OpenApiSettings
    links_pages = True
    may_ask = False

    def __init__(self, settings: OpenApiSettings, environment: Environment) -> None:
        settings = settings.resolved(environment)
        super().__init__(settings, environment)
        self.local = not (settings.remote or settings.references)
        self.backend = (
            origin_of(settings.base_url) if settings.base_url and not context_origin(settings.base_url) else None
        )
        if settings.credential:
            authenticator(environment, settings.credential, self.backend)
        for secret in settings.security.values():
            environment.secrets.add(secret if isinstance(secret, str) else secret.client_secret or "")
        register_secrets(environment, settings.arguments)
        self._origins = set(map(origin_of, settings.references))
        self._url = settings.spec
        if settings.remote:
            self._origins.add(origin_of(settings.spec))
        elif settings.text is not None:
            self._url = "pasted:"
        else:
            self._url = local_path(environment.base, settings.spec).resolve().as_uri()

    async def tools(self) -> Listing:
        settings = self.settings
        documents = Documents(self._url)
        await documents.load(settings.spec, self._fetch)
        return await run_in_thread(lambda: Importer(settings, documents, self.environment).listing())

    def endpoint(self, target: Target) -> str | None:
        route, server = target
        return None if isinstance(server, str) else described(route.method, server.base_url + route.path)

    def user_credentials(self, target: Target) -> Sequence[str]:
        return () if isinstance(target.server, str) else target.server.client.user_credentials

    async def call(self, call: Call) -> Outcome:
        route, server = call.tool.target
        if isinstance(server, str):
            raise CallError("tool_offline", f"The operator has to fix this source: {server}")
        stream = Stream(call, self.settings.stream, self.environment.clock)
        reply = await server.client.send(route.request(server.base_url, call.arguments), call, stream)
        if reply.is_large_result:
            return await outcome_in_thread(call, outcome_of, reply, self.settings.envelope, call.warnings)
        outcome = outcome_of(reply, self.settings.envelope, call.warnings)
        if not reply.body and isinstance(outcome.data, dict) and (meaning := route.meaning(reply.status)):
            outcome.data["meaning"] = meaning
        return outcome

    async def _fetch(self, url: str) -> bytes:
        settings = self.settings
        if settings.text is not None and url == self._url:
            return settings.text.encode()
        if url.startswith("file:") and self._url.startswith("file:"):
            return await run_in_thread(_read, Path(url2pathname(urlsplit(url).path)))
        if (origin := origin_of(url)) not in self._origins:
            raise ConfigError(f"it refers to {origin}, which is not among the source's `references`")
        # A description that its own service serves is often behind the same key.
        trusted = origin == (self.backend or (settings.remote and origin_of(settings.spec)))
        credential = authenticator(self.environment, settings.credential, None) if settings.credential else None
        # A function that signs for an end user has no session to work with here.
        usable = trusted and credential and credential.allows(origin) and not credential.settings.python
        client = OriginClient(self.environment, url, settings.credential if usable else None)
        reply = await client.send(Request("GET", url, dict(settings.headers) if trusted else {}))
        reply.raise_for_status()
        return reply.body


def _read(file: Path) -> bytes:
    try:
        if not file.is_file():
            raise ConfigError(f"there is no file {file}")
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
