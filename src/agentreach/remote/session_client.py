"""The requests of one session on a server. Every failure of a call becomes an `Outcome`.

If no connection can be made, a call is `tool_offline` and did not execute. If the connection breaks during a read or a
call with an `idempotency_key`, the call is sent once more, unless it was streaming. If it breaks during anything else,
a proxy answers 5xx, or the server is silent for `timeout` (600 s), the call is `outcome_unknown`.

Here as in the embedded form, a decimal in `data` that a float would round is a `Decimal`.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from cachetools import TTLCache

from agentreach.core import codec
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.fingerprints import respelled
from agentreach.core.outcome import Outcome, Progress
from agentreach.remote.client import ConnectionBroken, RequestFailed, ServerClient
from agentreach.results.view import describe
from agentreach.util import headers
from agentreach.util.headers import RENEW_AFTER, Opened, key_to_header, to_header

T = TypeVar("T")


class SessionClient:
    """Names the session in each request, keeps the session from expiring, and remembers calls whose answer was lost."""

    opened: Opened

    def __init__(self, server: ServerClient, clock: Clock, id: str | None, agent: str | None) -> None:
        self._server = server
        self._clock = clock
        self._renewed = clock.now()
        self._lost: TTLCache[str, bool] = TTLCache(10_000, 10 * MINUTE, clock.monotonic)
        """The recent calls without a key whose answer was lost."""
        names = {"reach-session": id, "reach-agent": agent}
        self._headers = {header: to_header(name) for header, name in names.items() if name is not None}

    async def open(
        self,
        context: Mapping[str, Any] | None,
        user: str | None = None,
        tenant: str | None = None,
        *,
        renewing: bool = False,
    ) -> None:
        """Starts or renews the session on the server. A `context` replaces the one that the session had."""
        body = {
            "context": None if context is None else dict(context),
            "user": user,
            "tenant": tenant,
            "renewing": renewing,
        }
        self.opened = await self._server.request("PUT", "/v1/session", Opened, body, self._headers)
        self._renewed = self._clock.now()

    async def request(self, method: str, path: str, answer: type[T], body: Json = None) -> T:
        """Sends a request within the session. A failure raises RequestFailed."""
        await self._renew()
        return await self._server.request(method, path, answer, body, self._headers)

    async def query(self, method: str, path: str, body: Json = None) -> Outcome:
        """Sends a request that runs no tool, and returns any failure as an outcome."""
        try:
            return await self.request(method, path, Outcome, body)
        except RequestFailed as error:
            return failed(error)

    async def submit(
        self, path: str, body: JsonObject, harmless: Callable[[], Awaitable[bool]] | None = None
    ) -> Outcome:
        """Sends a request that may run a tool, and returns any failure as an outcome.

        If the connection breaks, the request is sent again only if it has an idempotency key or is `harmless`.
        """
        body, headers = self._prepared(body)
        try:
            await self._renew()
            return self._answered(body, await self._server.request("POST", path, Outcome, body, headers))
        except ConnectionBroken as broken:
            with suppress(RequestFailed):
                if harmless and await harmless():
                    return await self._server.request("POST", path, Outcome, body, headers)
                if "idempotency-key" in headers:
                    again = await self._server.request("POST", path, Outcome, body, headers)
                    # That the second was turned away says nothing about the first.
                    if not (again.error and again.error.executed == "no"):
                        return again
            return self._outcome_unknown(body, headers, broken)
        except RequestFailed as error:
            return failed(error)

    async def stream(self, path: str, body: JsonObject) -> AsyncGenerator[Progress | Outcome]:
        """Makes a call, and yields its progress and then its outcome. The call is never sent twice."""
        body, headers = self._prepared(body)
        try:
            await self._renew()
            async with aclosing(self._server.events(path, body, headers)) as events:
                async for event in events:
                    yield self._answered(body, event) if isinstance(event, Outcome) else event
        except RequestFailed as error:
            yield self._outcome_unknown(body, headers, error) if isinstance(error, ConnectionBroken) else failed(error)

    async def _renew(self) -> None:
        if self.opened.context is not None and self._clock.now() - self._renewed > RENEW_AFTER:
            # The request that follows reports whatever is wrong with the server.
            with suppress(RequestFailed):
                await self.open(self.opened.context, self.opened.user, self.opened.tenant, renewing=True)

    def _prepared(self, body: JsonObject) -> tuple[JsonObject, dict[str, str]]:
        given = {name: value for name, value in body.items() if value is not None}
        if key := given.pop("idempotency_key", None):
            return given, {**self._headers, "idempotency-key": key_to_header(str(key))}
        if self._lost and _fingerprint(given) in self._lost:
            return given, {**self._headers, headers.HEADER: "1"}
        return given, self._headers

    def _answered(self, body: JsonObject, outcome: Outcome) -> Outcome:
        """Forgets a lost call once a repeat has learned that it ran, so that the next identical call is a new one."""
        if self._lost and outcome.executed == "yes":
            self._lost.pop(_fingerprint(body), None)
        return outcome

    def _outcome_unknown(self, body: JsonObject, headers: Mapping[str, str], broken: ConnectionBroken) -> Outcome:
        if "idempotency-key" not in headers and (fingerprint := _fingerprint(body)):
            self._lost[fingerprint] = True
        message = f"{broken.message} The call may have taken effect: check before trying again."
        return failed(CallError("outcome_unknown", message, executed="unknown"))


def failed(error: CallError) -> Outcome:
    """Returns a failure on the client as an outcome, worded for the model as the server would word it."""
    outcome = Outcome.failure(error)
    outcome.text = describe(outcome)
    return outcome


def _fingerprint(body: JsonObject) -> str:
    """Identifies the call or plan in a request's body. It is empty for any other body, and for one that is not JSON."""
    with suppress(TypeError, ValueError, ArithmeticError, RecursionError):
        if "tool" in body or "steps" in body:
            return codec.digest(respelled([body.get("tool"), body.get("arguments") or {}, body.get("steps")]))
    return ""
