"""Translates each client's placeholders, such as `${env:NAME}`, to the variables of reach.yaml."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from agentreach.cli.importer.clients import Client

_PLACEHOLDER = re.compile(r"\$\{(?P<braced>[^{}]*)\}|\$(?P<bare>[A-Za-z_]\w*)|%(?P<windows>\w+)%|\$\{")
_VARIABLE = re.compile(r"([A-Za-z_]\w*)(:-.*)?")


class Placeholders:
    """Translates the values of one server, and collects the variables that they need."""

    def __init__(self, client: Client, project: Path | None) -> None:
        self.required: list[str] = []
        """The environment variables that have no default."""
        self.passed: dict[str, str] = {}
        """The variables that the client must hand to Reach, each with the client's own placeholder for its value."""
        self._client = client
        self._known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        if project:
            self._known |= {"workspaceFolder": str(project), "workspaceFolderBasename": project.name}

    def translate(self, text: str, own: Collection[str] = ()) -> str:
        """Returns a value as reach.yaml must have it.

        Args:
            text: The value in the client's file.
            own: The names in the server's `env`. A program such as mcp-remote fills these into its arguments itself.
        """
        return _PLACEHOLDER.sub(lambda match: self._replace(match, own) or match[0].replace("${", "$${"), text)

    def variable(self, name: str, default: str | None = None) -> str:
        """Returns a reference to an environment variable. A default starts with `:-`."""
        if default is None:
            self.required.append(name)
        if self._client in (Client.CODEX, Client.GEMINI):  # These two withhold variables that an entry does not name.
            self.passed[name] = f"${{{name}{default or ''}}}"
        return f"${{{name}{default or ''}}}"

    def _replace(self, match: re.Match[str], own: Collection[str]) -> str | None:
        client, inner = self._client, match["braced"]
        if client in (Client.CODEX, Client.CLAUDE_DESKTOP):
            return None
        if inner is None:
            name = match["bare"] or (match["windows"] if os.name == "nt" else None)
            return self.variable(name) if name and client is Client.GEMINI and name not in own else None
        if inner in self._known:
            return self._known[inner].replace("${", "$${")
        if inner.startswith("env:"):
            return self.variable(inner.removeprefix("env:"))
        if inner.startswith(("input:", "config:", "command:", "workspaceFolder")):
            name = re.sub(r"\W|(?<=[a-z])(?=[A-Z])", "_", inner.removeprefix("input:")).upper()
            self.passed[name] = match[0]
            return f"${{{name}}}"
        plain = _VARIABLE.fullmatch(inner)
        return self.variable(plain[1], plain[2]) if plain and (plain[2] or plain[1] not in own) else None
