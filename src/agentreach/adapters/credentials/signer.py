"""The user's own function as a credential."""

import asyncio
import inspect
import re
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from agentreach.adapters.credentials.request import Request
from agentreach.adapters.python.files import load_file
from agentreach.core.adapter import Environment
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.model import suggest

# A function may send a user's token under any name, so what looks like one is hidden unless the name says otherwise.
_TOKEN = re.compile(r"(?=.*[A-Za-z])(?=.*\d)(?!\d{8}T)[\w.~+/=-]{20,4096}", re.ASCII)
_NAMES_NO_TOKEN = re.compile(
    r"(?:id|tenant|user|account|version|type|agent|traceparent|sha256|md5|nonce)$", re.IGNORECASE
)


class Signer:
    """Calls `function(request, context)`, which changes the request or returns headers to add."""

    def __init__(self, name: str, function: str | Callable[..., Any], environment: Environment) -> None:
        self._name = name
        self._function = _load(function, environment) if isinstance(function, str) else function
        self._secrets = environment.secrets

    async def sign(self, request: Request, context: Mapping[str, Any]) -> None:
        before = request.copy()
        try:
            added = await self._run(request, MappingProxyType(context))
            headers = {**request.headers, **(added if isinstance(added, Mapping) else {})}
        except CallError:
            raise
        except Exception as error:
            # Its text may quote a key that only the function knows.
            cause = f"KeyError {error}" if isinstance(error, KeyError) else type(error).__name__
            raise self._refusal(f"failed with {cause}") from None
        if urlsplit(request.url)[:2] != urlsplit(before.url)[:2]:
            raise self._refusal("changed the request's host")
        request.headers = {name.lower(): str(value) for name, value in headers.items()}
        for name, value in _fields(request) - _fields(before):
            is_token = _TOKEN.fullmatch(value) and not _NAMES_NO_TOKEN.search(name)
            self._secrets.add_passing(
                None if is_token and name.casefold() not in self._secrets.not_secret else name, value
            )

    async def _run(self, request: Request, context: Mapping[str, Any]) -> object:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(request, context)
        result = await asyncio.to_thread(self._function, request, context)
        return await result if inspect.isawaitable(result) else result

    def _refusal(self, what: str) -> CallError:
        return CallError("internal", f"Nothing was sent: the credential '{self._name}' {what}. Tell the operator.")


def _fields(request: Request) -> set[tuple[str, str]]:
    return {*request.headers.items(), *parse_qsl(urlsplit(request.url).query)}


def _load(reference: str, environment: Environment) -> Callable[..., Any]:
    file, _, name = reference.rpartition(":")
    functions: dict[str, Callable[..., Any]] = {
        key: value for key, value in load_file(environment.base / file).items() if callable(value)
    }
    if name not in functions:
        raise ConfigError(f"{file} has no function named '{name}'. {suggest(name, functions)}")
    return functions[name]
