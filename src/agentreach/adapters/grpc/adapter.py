"""Offers the methods of a gRPC server as tools."""

import re

from pydantic import Field, field_validator

from agentreach.adapters.common import Unauthenticated, call_headers, still_unsent
from agentreach.adapters.credentials import authenticator
from agentreach.adapters.http.settings import register_secrets
from agentreach.adapters.transport.request import Request
from agentreach.core.adapter import AdapterSettings, Environment, Footprint, Listing, Source
from agentreach.core.call import Call
from agentreach.core.errors import ConfigError, needs_extra
from agentreach.core.model import LocalPath, mistake
from agentreach.core.outcome import Outcome
from agentreach.util.http import is_loopback
from agentreach.util.threads import run_in_thread


class GrpcSettings(AdapterSettings):
    """The `grpc` key of a source."""

    target: str
    """The server's address, as `host:port`."""
    protos: list[LocalPath] = Field(default_factory=list)
    """The .proto files, whose comments become descriptions. Default: ask the server, through reflection."""
    import_paths: list[LocalPath] = Field(default_factory=list)
    """The folders in which the imports of the .proto files are found, besides the files' own folders."""
    services: list[str] = Field(default_factory=list)
    """The services to offer, by short or full name. Default: all except gRPC's own."""
    tls: bool | None = None
    """Whether to use TLS. Default: on, except to loopback with no `mtls` credential.

    For a private CA, set `SSL_CERT_FILE` or use an `mtls` credential.
    """
    metadata: dict[str, str] = Field(default_factory=dict)
    """Metadata that is sent with every request, as are the trace and any idempotency key."""
    credential: str | None = None
    """The name of an entry in `credentials`. Its headers are sent as metadata."""

    @field_validator("target")
    @classmethod
    def _host_and_port(cls, target: str) -> str:
        if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}", target):
            raise mistake("write host:port, with no scheme")
        return target

    @field_validator("metadata")
    @classmethod
    def _sendable(cls, metadata: dict[str, str]) -> dict[str, str]:
        for name, value in metadata.items():
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
                raise mistake("gRPC metadata is printable ASCII", name)
        return {name.lower(): value for name, value in metadata.items()}

    def footprint(self) -> Footprint:
        return Footprint(bool(self.protos), [f"http://{self.target}"], [self.credential] if self.credential else [])


class GrpcAdapter(Source[GrpcSettings]):
    """Lists a server's unary and server-streaming methods, and calls them with JSON arguments."""

    Settings = GrpcSettings

    def __init__(self, settings: GrpcSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        with needs_extra("grpc"):
            from agentreach.adapters.grpc.channel import Channel
        register_secrets(environment, settings.metadata)
        self._credential = (
            authenticator(environment, settings.credential, settings.target) if settings.credential else None
        )
        if self._credential:
            self._credential.refuse_per_user("gRPC")
        files = self._credential.tls if self._credential else None
        if self._credential and self._credential.settings.query:
            raise ConfigError(f"the credential '{settings.credential}' goes in a URL's query, and gRPC has none")
        if files and settings.tls is False:
            raise ConfigError(f"the credential '{settings.credential}' has `mtls`, so `tls` cannot be false")
        secure = (
            settings.tls if settings.tls is not None else bool(files) or not is_loopback(f"http://{settings.target}")
        )
        self._origin = f"{'https' if secure else 'http'}://{settings.target}"
        self.from_file = bool(settings.protos)
        self.backend = f"grpc://{settings.target}"
        self._channel = Channel(settings.target, secure, files)

    async def tools(self) -> Listing:
        from agentreach.adapters.grpc import descriptors

        if self.settings.protos:
            described = await run_in_thread(descriptors.compiled, self.settings.protos, self.settings.import_paths)
        else:
            request = await self._request("/", b"", None)
            async with self._channel.connected() as channel:
                described = await descriptors.reflected(channel, request.headers)
        return await run_in_thread(descriptors.listing, described, self.settings.services)

    async def call(self, call: Call, again: bool = True) -> Outcome:
        rpc = call.tool.target
        with still_unsent(call):
            request = await self._request(rpc.path, rpc.encode(call.arguments), call)
        try:
            async with self._channel.connected(call) as channel:
                return Outcome(data=await rpc.invoke(channel, request.body, request.headers, call))
        except Unauthenticated:
            # Nothing ran, so even a write may go again with a new token.
            if not (self._credential and self._credential.rejected(request) and again):
                raise
        return await self.call(call, again=False)

    async def close(self) -> None:
        await self._channel.close()

    async def _request(self, path: str, body: bytes, call: Call | None) -> Request:
        request = Request(
            "POST", self._origin + path, self.settings.metadata | (call_headers(call) if call else {}), body
        )
        if self._credential:
            await self._credential.apply(request, call.caller.context if call else {})
        return request
