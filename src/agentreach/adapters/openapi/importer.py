"""From a loaded description to tools."""

from typing import NamedTuple

from agentreach.adapters.http.service import EFFECTS
from agentreach.adapters.openapi.documents import Documents, Unsupported
from agentreach.adapters.openapi.operations import Operation, operations_of
from agentreach.adapters.openapi.outputs import Outputs
from agentreach.adapters.openapi.responses import expected
from agentreach.adapters.openapi.route import Route
from agentreach.adapters.openapi.security import Security, supplied_by
from agentreach.adapters.openapi.servers import Server, Servers
from agentreach.adapters.openapi.settings import OpenApiSettings
from agentreach.adapters.openapi.signature import Signatures
from agentreach.core.adapter import Environment, Listing, Offer
from agentreach.core.errors import ConfigError
from agentreach.core.model import suggest


class Target(NamedTuple):
    route: Route
    server: Server | str
    """Or why there is none."""


class Importer:
    def __init__(self, settings: OpenApiSettings, documents: Documents, environment: Environment) -> None:
        self._settings = settings
        self._documents = documents
        self._servers = Servers(settings, documents.root, environment)
        self._security = Security(settings, documents, environment, self._servers.token_url)
        self._signatures = Signatures(documents, settings.arguments)
        self._outputs = Outputs(documents)
        self._problems: list[str] = []

    def listing(self) -> Listing:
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
        return Listing(offers, list(dict.fromkeys(self._problems)))

    def _report_unused(self, operations: list[Operation]) -> None:
        """A misspelt name would leave open what the operator meant to close."""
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
            # Descriptions often give it the schema of its GET.
            output = None
        # A fragment only tells two operations on one path apart. The slash keeps a path from extending the host.
        path = "/" + operation.path.partition("#")[0].removeprefix("/")
        route = Route(operation.method, path, {"accept": accept, **settings.headers})
        supplied = {*supplied_by(credentials), *(("header", name) for name in settings.headers)}
        schema = self._signatures.build(route, complete, supplied)
        try:
            server: Server | str = self._servers.server(complete, credentials)
        except ConfigError as error:
            server = str(error)
            self._problems.append(server)
        tool = {"description": operation.description, "input": schema, "output": output, "tags": operation.tags}
        return Offer(operation.name, tool, EFFECTS.get(operation.method), Target(route, server))
