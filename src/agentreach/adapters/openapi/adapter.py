"""Every operation of a description as a tool."""

import asyncio
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from agentreach.adapters.credentials import Request, authenticator
from agentreach.adapters.http.answers import outcome_of
from agentreach.adapters.http.frames import Stream
from agentreach.adapters.http.link import Link
from agentreach.adapters.http.service import hide
from agentreach.adapters.http.urls import origin_of
from agentreach.adapters.large import made_aside
from agentreach.adapters.openapi.documents import Documents
from agentreach.adapters.openapi.importer import Importer
from agentreach.adapters.openapi.settings import OpenApiSettings
from agentreach.core.adapter import Environment, Listing, Source
from agentreach.core.call import Call
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.model import local_path
from agentreach.core.outcome import Outcome


class OpenApiAdapter(Source[OpenApiSettings]):
    Settings = OpenApiSettings

    def __init__(self, settings: OpenApiSettings, environment: Environment) -> None:
        settings = settings.resolved(environment)
        super().__init__(settings, environment)
        self.local = not (settings.remote or settings.references)
        self.backend = origin_of(settings.base_url) if settings.base_url else None
        if settings.credential:
            authenticator(environment, settings.credential, self.backend)
        for secret in settings.security.values():
            environment.secrets.add(secret if isinstance(secret, str) else secret.client_secret or "")
        hide(environment, settings.arguments)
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
        return await asyncio.to_thread(lambda: Importer(settings, documents, self.environment).listing())

    async def call(self, call: Call) -> Outcome:
        route, server = call.tool.target
        if isinstance(server, str):
            raise CallError("tool_offline", f"The operator has to fix this source: {server}")
        stream = Stream(call, self.settings.stream, self.environment.clock)
        reply = await server.link.send(route.request(server.base_url, call.arguments), call, stream)
        if reply.is_large_result:
            return await made_aside(call, outcome_of, reply, self.settings.envelope, call.warnings)
        return outcome_of(reply, self.settings.envelope, call.warnings)

    async def _fetch(self, url: str) -> bytes:
        settings = self.settings
        if settings.text is not None and url == self._url:
            return settings.text.encode()
        if url.startswith("file:") and self._url.startswith("file:"):
            return await asyncio.to_thread(_read, Path(url2pathname(urlsplit(url).path)))
        if (origin := origin_of(url)) not in self._origins:
            raise ConfigError(f"it refers to {origin}, which is not among the source's `references`")
        # A description that its own service serves is often behind the same key.
        trusted = origin == (self.backend or (settings.remote and origin_of(settings.spec)))
        credential = authenticator(self.environment, settings.credential, None) if settings.credential else None
        # A function that signs for an end user has no session to work with here.
        usable = trusted and credential and credential.allows(origin) and not credential.settings.python
        link = Link(self.environment, url, settings.credential if usable else None)
        reply = await link.send(Request("GET", url, dict(settings.headers) if trusted else {}))
        reply.raise_for_status()
        return reply.body


def _read(file: Path) -> bytes:
    try:
        if not file.is_file():
            raise ConfigError(f"there is no file {file}")
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
