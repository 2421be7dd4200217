"""The route table. A handler's annotations give its input and output types, for decoding and for OpenAPI."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_type_hints
from urllib.parse import parse_qsl

import msgspec
from starlette.routing import compile_path

from agentreach.access.identity import Principal
from agentreach.core.codec import decode_unambiguous, exact_number
from agentreach.core.errors import CallError
from agentreach.server.http import Request
from agentreach.util.threads import INLINE_BYTES, run_in_thread

Handler = Callable[..., Awaitable[Any]]
"""Takes the request, then any of `body`, `query` and the path's parameters.

It returns a Response, a value to send as JSON, or None if it has answered by itself.
"""
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True, slots=True)
class Audience:
    """Who may use a route."""

    description: str
    includes: Callable[[Principal], bool]
    per_tenant: bool = False
    """Whether the route confines a tenant's operator to that tenant. Every other route refuses such an operator."""

    def admits(self, who: Principal) -> bool:
        """Returns whether the sender of a request may use the route."""
        return self.includes(who) and (who.tenant is None or self.per_tenant)

    def check(self, who: Principal) -> None:
        """Raises `forbidden` unless the sender of a request may use the route."""
        if not self.includes(who):
            raise CallError("forbidden", f"This needs {self.description}.")
        if who.tenant is not None and not self.per_tenant:
            raise CallError("forbidden", f"This is shared by all tenants, and you operate only '{who.tenant}'.")


def per_tenant(audience: Audience) -> Audience:
    """Opens an audience to tenants' operators, for a route that confines itself to `request.principal.tenant`."""
    return replace(audience, per_tenant=True)


def operators(*roles: str) -> Audience:
    """Returns the audience of the admin and of the operators who have one of these roles."""
    allowed = ["admin", *roles]
    return Audience(
        f"an operator with the role {' or '.join(allowed)}", lambda who: any(role in who.roles for role in allowed)
    )


CALLERS = Audience("an agent's key or host key, or a session token", lambda who: who.caller is not None)
HOSTS = Audience("an agent's host key", lambda who: who.kind == "host")
DECIDERS = Audience("an agent's host key or an operator's key", lambda who: who.kind in ("host", "operator"))


class Route:
    """One method and path, with its handler and the audience that may use it."""

    def __init__(self, method: str, path: str, audience: Audience | None, handler: Handler) -> None:
        """Reads the handler's types from its annotations. A route with no audience needs no key."""
        self.method, self.path, self.audience, self.handler = method, path, audience, handler
        self.pattern, self.template, _ = compile_path(path)
        hints = get_type_hints(handler)
        self.body, self.query, self.answer = hints.get("body"), hints.get("query"), hints.get("return")
        self._decode = msgspec.json.Decoder(self.body, float_hook=exact_number).decode if self.body else None

    async def inputs(self, request: Request) -> dict[str, Any]:
        """Decodes the `body` and `query` that the handler takes, or raises `CallError`."""
        found = {}
        try:
            if self._decode:
                raw = await request.body() or b"{}"
                is_small = len(raw) < INLINE_BYTES
                found["body"] = self._body(raw) if is_small else await run_in_thread(self._body, raw, heavy=True)
            text = request.scope["query_string"]
            if text and self.path.startswith("/v1/"):
                self._check_names(text.decode())
            if self.query:
                given = dict(parse_qsl(text.decode()))
                found["query"] = msgspec.convert(given, self.query, strict=False)
        except RecursionError:
            raise CallError("too_large", "The request is nested too deeply. Flatten it.") from None
        except (msgspec.DecodeError, ValueError, ArithmeticError) as error:
            raise CallError("invalid_params", f"The request is not valid: {error}") from None
        return found

    def _body(self, raw: bytes) -> Any:
        assert self._decode
        body = self._decode(raw)
        # The typed decoder keeps the last value of a repeated key, and this one refuses it.
        decode_unambiguous(raw)
        return body

    def _check_names(self, query: str) -> None:
        """Refuses a query parameter that would be ignored, since its sender may count on it to narrow the request."""
        known = self.query.__struct_encode_fields__ if self.query else ()
        for name, count in Counter(name for name, _ in parse_qsl(query, keep_blank_values=True)).items():
            if name not in known:
                raise ValueError(f"there is no query parameter '{name[:80]}'. It takes {', '.join(known) or 'none'}.")
            if count > 1:
                raise ValueError(f"the query parameter '{name}' is given more than once.")


class Routes(list[Route]):
    """A list of routes, which a module fills by decorating its handlers."""

    def add(self, method: str, path: str, audience: Audience | None) -> Callable[[H], H]:
        """Returns a decorator that adds a handler as a route."""

        def register(handler: H) -> H:
            self.append(Route(method, path, audience, handler))
            return handler

        return register


class Table:
    """Finds the route for a request. A path without parameters takes one dictionary lookup."""

    def __init__(self, routes: Iterable[Route]) -> None:
        self.routes = list(routes)
        self._fixed = {(route.method, route.path): route for route in self.routes if "{" not in route.path}

    def match(self, method: str, path: str) -> tuple[Route, dict[str, str]] | None:
        """Returns the route for a method and path, with the path's parameters, or None."""
        if fixed := self._fixed.get((method, path)):
            return fixed, {}
        for route in self.routes:
            if route.method == method and (match := route.pattern.match(path)):
                return route, match.groupdict()
        return None

    def methods(self, path: str) -> list[str]:
        """Returns the methods that a path accepts, for the Allow header of a 405."""
        return [route.method for route in self.routes if route.pattern.match(path)]
