"""One HTTP endpoint as a tool."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agentreach.adapters.http.answers import outcome_of
from agentreach.adapters.http.endpoint import Endpoint
from agentreach.adapters.http.frames import Stream
from agentreach.adapters.http.link import Link
from agentreach.adapters.http.service import EFFECTS, ServiceSettings, hide
from agentreach.adapters.large import made_aside
from agentreach.config.origin import Misplaced
from agentreach.core.adapter import Adapter, Environment, Footprint
from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.model import suggest
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec

Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"],
    BeforeValidator(lambda given: str(given).upper()),
]


class HttpSettings(ServiceSettings):
    method: Method = "GET"
    url: str
    """`{name}` takes an argument. A bare path follows `base_url`."""
    query: JsonObject = Field(default_factory=dict)
    body: Any = None
    """A template, sent as the `Content-Type` header says. Default: the arguments not used elsewhere, as JSON."""

    @property
    def address(self) -> str:
        if self.base_url and not self.url.lower().startswith(("http://", "https://")):
            return f"{self.base_url.rstrip('/')}/{self.url.lstrip('/')}"
        return self.url

    def footprint(self) -> Footprint:
        # A service lends its credential and headers, which are not to be seen from here.
        return Footprint(bool(self.service), [self.address], [self.credential] if self.credential else [])


class HttpAdapter(Adapter[HttpSettings]):
    Settings = HttpSettings

    def __init__(self, settings: HttpSettings, environment: Environment) -> None:
        settings = settings.resolved(environment)
        super().__init__(settings, environment)
        if settings.address.startswith("/"):
            raise Misplaced("a bare path needs a `base_url`, here or in its `service`", "url")
        hide(environment, settings.query)
        self._endpoint = Endpoint(settings.method, settings.address, settings.headers, settings.query, settings.body)
        self._link = Link(environment, settings.address, settings.credential)
        self.effect = EFFECTS.get(settings.method)
        self.backend = self._link.origin

    def check(self, spec: ToolSpec) -> None:
        known = spec.input.get("properties")
        if known is not None and (unknown := self._endpoint.names - {*known, spec.idempotency_key.argument}):
            name = min(unknown)
            advice = f"{suggest(name, known)} For the text itself, write {{{{{name}}}}}."
            raise Misplaced(f"{{{name}}} is not an argument in `input`. {advice}", "http")

    async def call(self, call: Call) -> Outcome:
        stream = Stream(call, self.settings.stream, self.environment.clock)
        reply = await self._link.send(self._endpoint.request(call.arguments), call, stream)
        if reply.is_large_result:
            return await made_aside(call, outcome_of, reply, self.settings.envelope, call.warnings)
        return outcome_of(reply, self.settings.envelope, call.warnings)
