"""The policy for definitions that are registered over the network.

Such a definition must not run code or read files on this machine, and must not send a secret to a new host.

Even when an admin registers it, a definition may not:

- run a command or Python, or use SSH, a SQLite file, a local description, `${…}` or an entry of `services`;
- send a named credential anywhere but to its `hosts`, or with no `hosts`, to an origin that the file already sends it
  to;
- follow a redirect to another origin.

Each process checks stored tools against its own config, and again after each edit. One that no longer passes is left
out and reported.

`POST /v1/admin/sources` takes a source as written in reach.yaml, with a `name`. An `openapi` source needs `base_url`,
and either a URL as its `spec` or the description itself as `text`.

A provider's prefix also bounds its fallbacks, rollouts, polling and plan steps, and its hosts also bound its probes. A
provider cannot set `agent`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from agentreach.config.access import ProviderSettings
from agentreach.config.settings import Settings, SourceEntry
from agentreach.core import codec
from agentreach.core.adapter import Adapter, Environment
from agentreach.core.errors import CallError
from agentreach.core.model import Model
from agentreach.core.spec import ToolSettings, ToolSpec
from agentreach.registry.plugins import adapter_settings, build_adapter

# This pattern is stricter than any client's URL parser, so no client can read a different host from the same URL.
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]*)://(?:[\w.~%!$&'()*+,;=:-]*@)?"
    r"(?:(?P<host>[\w.-]+)|\[(?P<ipv6>[0-9a-f:.]+)\])(?::(?P<port>\d{1,5}))?(?:[/?#]|\Z)",
    re.ASCII | re.IGNORECASE,
)
_PORTS = {"http": 80, "https": 443, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "mariadb": 3306}
_ELSEWHERE = "Only reach.yaml and the program that embeds Reach may define that."


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int | None

    def among(self, patterns: Sequence[str]) -> bool:
        names = (self.host, f"{self.host}:{self.port}")
        return any(fnmatchcase(name, pattern.lower()) for pattern in patterns for name in names)


class RemotePolicy:
    """Builds adapters for definitions from the network, and raises a `forbidden` CallError for what is not allowed."""

    def __init__(self, settings: Settings, environment: Environment, configured: Iterable[Adapter[Any]]) -> None:
        self._settings = settings
        self._environment = replace(environment, confined=True)
        self._bound = {(service.credential, _origin(service.base_url or "")) for service in settings.services.values()}
        self._bound |= {pair for adapter in configured for pair in _credential_origins(adapter)}

    def tool_adapter(self, spec: ToolSpec, provider: str | None) -> Adapter[Any]:
        """Checks a tool and builds its adapter. A provider's tool must also keep to its prefix and hosts."""
        urls = self._checked_urls(spec, [spec], source=False)
        adapter = self._adapter(spec, source=False)
        if provider is not None:
            if provider not in self._settings.providers:
                raise _forbidden(f"Its provider '{provider}' is no longer in the config.")
            _check_provider_limits(self._settings.providers[provider], spec, adapter.calls, urls)
        return adapter

    def source_adapter(self, entry: SourceEntry) -> Adapter[Any]:
        """Checks a source and builds its adapter."""
        self._checked_urls(entry, entry.overrides.values(), source=True)
        return self._adapter(entry, source=True)

    def _checked_urls(self, entry: Model, tools: Iterable[ToolSettings], *, source: bool) -> list[str]:
        """Checks that an entry uses nothing on this machine, and returns the URLs that it may request.

        The check reads only the settings, because even building an adapter may load a file.
        """
        kind, settings = adapter_settings(entry, self._environment, source=source)
        footprint = settings.footprint()
        if footprint.local:
            advice = " It needs `base_url`, and a URL or `text`." if kind == "openapi" else ""
            raise _forbidden(
                f"These `{kind}` settings could run code on this machine, or use its files, environment or `services`."
                f"{advice} {_ELSEWHERE}"
            )
        if b"${" in codec.encode(settings.model_dump(mode="json", exclude={"text"}, warnings=False)):
            raise _forbidden(f"${{…}} would read this machine's environment or files. {_ELSEWHERE}")
        urls = [*footprint.urls]
        for tool in tools:
            if any(".py" in name for name in tool.normalize.values()):
                raise _forbidden(f"`normalize` names a Python file. {_ELSEWHERE}")
            urls += [tool.health.url] if tool.health else []
        if not all(map(_origin, urls)):
            raise _forbidden("Each URL must be whole and name one plain ASCII host, with no argument in it.")
        return urls

    def _adapter(self, entry: Model, *, source: bool) -> Adapter[Any]:
        adapter = build_adapter(entry, self._environment, source=source)
        for name, origin in _credential_origins(adapter):
            hosts = self._settings.credentials[name].hosts
            if not (origin and (origin.among(hosts) if hosts else (name, origin) in self._bound)):
                raise _forbidden(f"The credential '{name}' is not bound to this host. Add the host to its `hosts`.")
        return adapter


def _check_provider_limits(provider: ProviderSettings, spec: ToolSpec, steps: Sequence[str], urls: list[str]) -> None:
    """Refuses a tool that goes beyond its provider's name prefix or hosts."""
    if spec.agent is not None:
        raise _forbidden("`agent` lends a tool that agent's grants, which a provider's key cannot do.")
    if spec.trusted:
        raise _forbidden("Only an operator may mark a tool's results as `trusted`.")
    poll = spec.task and spec.task.poll
    others = [part.tool for part in (spec.fallback, spec.rollout, poll) if part]
    for name in (spec.name, *others, poll and poll.cancel, *steps):
        if name and not name.startswith(provider.prefix):
            raise _forbidden(f"This key is for tools whose names start with '{provider.prefix}', and not '{name}'.")
    for origin in filter(None, map(_origin, urls)):
        if not origin.among(provider.hosts):
            allowed = ", ".join(provider.hosts) or "no host"
            raise _forbidden(f"This key's tools may reach {allowed}, and not {origin.host}:{origin.port}.")


def _credential_origins(adapter: Adapter[Any]) -> list[tuple[str, _Origin | None]]:
    """Returns each credential of an adapter, with the place that the credential is sent to.

    If the adapter has several URLs, only the back end's URL counts. The other URLs only serve a description of the back
    end.
    """
    footprint = adapter.settings.footprint()
    urls = [adapter.backend] if len(footprint.urls) > 1 and adapter.backend else footprint.urls
    return [(name, _origin(url)) for name in footprint.credentials for url in urls]


def _origin(url: str) -> _Origin | None:
    if not (found := _URL.match(url)):
        return None
    scheme = found["scheme"].lower()
    return _Origin(scheme, (found["host"] or found["ipv6"]).lower(), int(found["port"] or 0) or _PORTS.get(scheme))


def _forbidden(message: str) -> CallError:
    return CallError("forbidden", message)
