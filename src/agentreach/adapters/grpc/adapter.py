"""Every method of a server as a tool."""

import asyncio
import re

from pydantic import Field, field_validator

from agentreach.adapters.credentials import Request, authenticator
from agentreach.adapters.http.service import hide
from agentreach.adapters.http.urls import is_loopback
from agentreach.adapters.sending import labels, still_unsent
from agentreach.core.adapter import AdapterSettings, Environment, Footprint, Listing, Source
from agentreach.core.call import Call
from agentreach.core.errors import ConfigError
from agentreach.core.extras import needs_extra
from agentreach.core.model import LocalPath, mistake
from agentreach.core.outcome import Outcome


class GrpcSettings(AdapterSettings):
    target: str
    """`host:port`."""
    protos: list[LocalPath] = Field(default_factory=list)
    """The .proto files. Default: ask the server, through reflection."""
    import_paths: list[LocalPath] = Field(default_factory=list)
    """Where their imports are, besides their own folders."""
    services: list[str] = Field(default_factory=list)
    """Default: all but gRPC's own."""
    tls: bool | None = None
    """Default: on, except to loopback with no `mtls` credential."""
    metadata: dict[str, str] = Field(default_factory=dict)
    credential: str | None = None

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
    Settings = GrpcSettings

    def __init__(self, settings: GrpcSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        with needs_extra("grpc"):
            from agentreach.adapters.grpc.channel import Channel
        hide(environment, settings.metadata)
        self._credential = (
            authenticator(environment, settings.credential, settings.target) if settings.credential else None
        )
        files = self._credential.tls if self._credential else None
        if files and settings.tls is False:
            raise ConfigError(f"the credential '{settings.credential}' has `mtls`, so `tls` cannot be false")
        secure = (
            settings.tls if settings.tls is not None else bool(files) or not is_loopback(f"http://{settings.target}")
        )
        self._origin = f"{'https' if secure else 'http'}://{settings.target}"
        self.backend = f"grpc://{settings.target}"
        self._channel = Channel(settings.target, secure, files)

    async def tools(self) -> Listing:
        from agentreach.adapters.grpc import descriptors, methods

        if self.settings.protos:
            described = await asyncio.to_thread(descriptors.compiled, self.settings.protos, self.settings.import_paths)
        else:
            described = await descriptors.reflected(self._channel, await self._metadata("/", b"", None))
        return await asyncio.to_thread(methods.listing, described, self.settings.services)

    async def call(self, call: Call) -> Outcome:
        method = call.tool.target
        request = method.encode(call.arguments)
        with still_unsent(call):
            metadata = await self._metadata(method.path, request, call)
            channel = await self._channel.connected()
        return Outcome(data=await method.invoke(channel, request, metadata, call))

    async def close(self) -> None:
        await self._channel.close()

    async def _metadata(self, path: str, body: bytes, call: Call | None) -> list[tuple[str, str | bytes]]:
        request = Request("POST", self._origin + path, self.settings.metadata | (labels(call) if call else {}), body)
        if self._credential:
            await self._credential.apply(request, call.caller.context if call else {})
        return [(name, value.encode() if name.endswith("-bin") else value) for name, value in request.headers.items()]
