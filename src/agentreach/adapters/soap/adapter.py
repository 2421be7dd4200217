"""Offers the operations of a WSDL as tools. zeep writes and reads the XML, and Reach's own HTTP client sends it."""

import asyncio

from agentreach.adapters.credentials import authenticator
from agentreach.adapters.http.client import OriginClient
from agentreach.adapters.http.settings import register_secrets
from agentreach.adapters.soap.settings import SoapSettings, is_url
from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.urls import origin_of
from agentreach.core.adapter import Environment, Listing, Source
from agentreach.core.call import Call
from agentreach.core.errors import ConfigError, needs_extra
from agentreach.core.outcome import Outcome
from agentreach.util.threads import run_in_thread

# A longer answer takes over a millisecond to parse.
_PARSED_ON_THE_LOOP = 4096
_FETCH_SECONDS = 20.0


class SoapAdapter(Source[SoapSettings]):
    """Lists the operations of a WSDL, and sends each call as a SOAP request."""

    Settings = SoapSettings

    def __init__(self, settings: SoapSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        with needs_extra("soap"):
            from agentreach.adapters.soap import wsdl
        self._listing = wsdl.listing
        self.from_file = not is_url(settings.wsdl)
        self._headers = {name.lower(): value for name, value in settings.headers.items()}
        self._origin_clients: dict[str, OriginClient] = {}
        register_secrets(environment, self._headers)
        if settings.wsse:
            environment.secrets.add(settings.wsse.password)
        for part in settings.soap_headers.values():
            register_secrets(
                environment, {name: str(value) for name, value in part.items()} if isinstance(part, dict) else {}
            )
        home = settings.url or (settings.wsdl if is_url(settings.wsdl) else None)
        self._home = self.backend = self._origin_client(home).origin if home else None

    async def tools(self) -> Listing:
        loop = asyncio.get_running_loop()

        def fetch(url: str) -> bytes:
            return asyncio.run_coroutine_threadsafe(self._fetch(url), loop).result(_FETCH_SECONDS + 1)

        listing = await run_in_thread(self._listing, self.settings, self.environment.base, fetch)
        for address in {offer.target.address for offer in listing.offers}:
            try:
                self._check_trusted(address)
                self._origin_client(address)
            except ConfigError as error:
                raise ConfigError(f"the WSDL's address is {address}, so set `url`: {error}") from None
        return listing

    async def call(self, call: Call) -> Outcome:
        operation = call.tool.target
        request = operation.request(call.arguments)
        request.headers |= self._headers
        reply = await self._origin_client(request.url).send(request, call)
        if len(reply.body) > _PARSED_ON_THE_LOOP:
            return Outcome(data=await run_in_thread(operation.result, reply, call.warnings))
        return Outcome(data=operation.result(reply, call.warnings))

    def _check_trusted(self, address: str) -> None:
        """Raises ConfigError if the WSDL would send the source's secrets to an origin that is not trusted.

        A local file is trusted, since the operator chose it. A URL's content can change, so only its own host is
        trusted.
        """
        settings, name = self.settings, self.settings.credential
        if self._home in (None, origin_of(address)):
            return
        named = name and authenticator(self.environment, name, address).settings.hosts
        if (name or settings.headers or settings.soap_headers or settings.wsse) and not named:
            raise ConfigError("that is another origin than the WSDL's own, and may not have this source's secrets")

    def _origin_client(self, url: str) -> OriginClient:
        if url not in self._origin_clients:
            self._origin_clients[url] = OriginClient(self.environment, url, self.settings.credential)
        return self._origin_clients[url]

    async def _fetch(self, url: str) -> bytes:
        """Downloads the WSDL or a file that it imports. A request to another origin carries no credential."""
        at_home = origin_of(url) == self._home
        client = self._origin_client(url) if at_home else OriginClient(self.environment, url)
        async with asyncio.timeout(_FETCH_SECONDS):
            reply = await client.send(Request("GET", url, dict(self._headers) if at_home else {}))
        reply.raise_for_status()
        return reply.body
