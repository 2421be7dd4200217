"""The settings that `http` tools and `openapi` sources share."""

from collections.abc import Mapping
from typing import Self
from urllib.parse import parse_qsl

from agentreach.adapters.transport.streaming import StreamLimits
from agentreach.config.credentials import Service
from agentreach.config.origin import Misplaced
from agentreach.core.adapter import AdapterSettings, Environment
from agentreach.core.model import suggest
from agentreach.core.spec import Effect

EFFECTS: dict[str, Effect] = {
    "GET": "read",
    "HEAD": "read",
    "OPTIONS": "read",
    "QUERY": "read",
    "DELETE": "destructive",
}


class ServiceSettings(Service, AdapterSettings):
    """The settings of a tool or source that may inherit from an entry of `services`."""

    service: str | None = None
    """An entry of `services`, which supplies what is not given here."""
    stream: StreamLimits = StreamLimits()

    def resolved(self, environment: Environment) -> Self:
        """Returns a copy with the service's settings filled in and the header names in lower case.

        Secret headers are registered for redaction.
        """
        services = environment.services
        if self.service and self.service not in services:
            raise Misplaced(f"no service is named '{self.service}'. {suggest(self.service, services)}", "service")
        shared: Service = services[self.service] if self.service else self
        headers = {name.lower(): value for name, value in (shared.headers | self.headers).items()}
        register_secrets(environment, headers)
        inherited = {key: getattr(shared, key) for key in shared.model_fields_set - self.model_fields_set}
        return self.model_copy(update={**inherited, "headers": headers})


def register_secrets(environment: Environment, fields: Mapping[str, object] | str) -> None:
    """Registers the secrets that are written straight into headers or a query, so that they are redacted.

    Args:
        environment: The adapter's environment.
        fields: Values by name, or a URL whose query holds them.
    """
    pairs = parse_qsl(fields.partition("?")[2]) if isinstance(fields, str) else fields.items()
    for name, value in pairs:
        if isinstance(value, str) and "{" not in value and len(value) >= 8:
            environment.secrets.add_named(name, value)
