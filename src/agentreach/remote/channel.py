"""One session's requests: naming it, keeping it alive, and turning every failure of a call into an Outcome."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from cachetools import TTLCache

from agentreach.core import codec, lost_answers
from agentreach.core.clock import MINUTE, Clock
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError
from agentreach.core.fingerprints import respelled
from agentreach.core.hosting import RENEW_AFTER, Opened, to_header
from agentreach.core.idempotency import key_to_header
from agentreach.core.outcome import Outcome, Progress
from agentreach.remote.link import Broken, Link, RequestFailed
from agentreach.results.status import describe

T = TypeVar("T")


class Channel:
    opened: Opened

    def __init__(self, link: Link, clock: Clock, id: str | None, agent: str | None) -> None:
        self._link = link
        self._clock = clock
        self._renewed = clock.now()
        self._lost: TTLCache[str, bool] = TTLCache(10_000, 10 * MINUTE, clock.monotonic)
        """The recent calls without a key whose answer was lost."""
        names = {"reach-session": id, "reach-agent": agent}
        self._headers = {header: to_header(name) for header, name in names.items() if name is not None}

    async def open(self, context: Mapping[str, Any] | None, *, renewing: bool = False) -> None:
        body = {"context": None if context is None else dict(context), "renewing": renewing}
        self.opened = await self._link.request("PUT", "/v1/session", Opened, body, self._headers)
        self._renewed = self._clock.now()

    async def request(self, method: str, path: str, answer: type[T], body: Json = None) -> T:
        await self._renew()
        return await self._link.request(method, path, answer, body, self._headers)

    async def look(self, method: str, path: str, body: Json = None) -> Outcome:
        """For a request that runs no tool."""
        try:
            return await self.request(method, path, Outcome, body)
        except RequestFailed as error:
            return failed(error)

    async def act(self, path: str, body: JsonObject, harmless: Callable[[], Awaitable[bool]] | None = None) -> Outcome:
        """For one that may. After a break it is sent again only under an idempotency key, or if it is `harmless`."""
        body, headers = self._prepared(body)
        try:
            await self._renew()
            return self._answered(body, await self._link.request("POST", path, Outcome, body, headers))
        except Broken as broken:
            with suppress(RequestFailed):
                if harmless and await harmless():
                    return await self._link.request("POST", path, Outcome, body, headers)
                if "idempotency-key" in headers:
                    again = await self._link.request("POST", path, Outcome, body, headers)
                    # That the second was turned away says nothing about the first.
                    if not (again.error and again.error.executed == "no"):
                        return again
            return self._in_doubt(body, headers, broken)
        except RequestFailed as error:
            return failed(error)

    async def stream(self, path: str, body: JsonObject) -> AsyncGenerator[Progress | Outcome]:
        body, headers = self._prepared(body)
        try:
            await self._renew()
            async with aclosing(self._link.events(path, body, headers)) as events:
                async for event in events:
                    yield self._answered(body, event) if isinstance(event, Outcome) else event
        except RequestFailed as error:
            yield self._in_doubt(body, headers, error) if isinstance(error, Broken) else failed(error)

    async def _renew(self) -> None:
        if self.opened.context is not None and self._clock.now() - self._renewed > RENEW_AFTER:
            # The request that follows reports whatever is wrong with the server.
            with suppress(RequestFailed):
                await self.open(self.opened.context, renewing=True)

    def _prepared(self, body: JsonObject) -> tuple[JsonObject, dict[str, str]]:
        given = {name: value for name, value in body.items() if value is not None}
        if key := given.pop("idempotency_key", None):
            return given, {**self._headers, "idempotency-key": key_to_header(str(key))}
        if self._lost and _fingerprint(given) in self._lost:
            return given, {**self._headers, lost_answers.HEADER: "1"}
        return given, self._headers

    def _answered(self, body: JsonObject, outcome: Outcome) -> Outcome:
        """Once a repeat has been told that the call ran, the next identical call is a new one."""
        if self._lost and outcome.executed == "yes":
            self._lost.pop(_fingerprint(body), None)
        return outcome

    def _in_doubt(self, body: JsonObject, headers: Mapping[str, str], broken: Broken) -> Outcome:
        if "idempotency-key" not in headers and (fingerprint := _fingerprint(body)):
            self._lost[fingerprint] = True
        message = f"{broken.message} The call may have taken effect: check before trying again."
        return failed(CallError("outcome_unknown", message, executed="unknown"))


def failed(error: CallError) -> Outcome:
    """A failure on this side of the link, worded for the model as the server would word it."""
    outcome = Outcome.failure(error)
    outcome.text = describe(outcome)
    return outcome


def _fingerprint(body: JsonObject) -> str:
    """Identifies the call or plan in a request's body. It is empty for any other body, and for one that is not JSON."""
    with suppress(TypeError, ValueError, ArithmeticError, RecursionError):
        if "tool" in body or "steps" in body:
            return codec.digest(respelled([body.get("tool"), body.get("arguments") or {}, body.get("steps")]))
    return ""
