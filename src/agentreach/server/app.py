"""The ASGI application that serves REST, MCP and the console, and its answers to requests that fail."""

import asyncio
import logging
from collections.abc import Awaitable

from msgspec.structs import replace
from starlette.middleware.cors import CORSMiddleware
from starlette.types import Receive, Scope, Send

from agentreach.access.principal import InsufficientScope, Principal
from agentreach.core import codec, limits
from agentreach.core.call import Call
from agentreach.core.caller import Caller, current_caller
from agentreach.core.clock import MINUTE
from agentreach.core.errors import CallError, ReachError, StoreError
from agentreach.core.outcome import Outcome
from agentreach.core.trace import continue_trace, incoming
from agentreach.reach import Reach
from agentreach.server import auth
from agentreach.server.auth import Origins, bearer, challenge, from_console
from agentreach.server.console import Logins, SignIn, approval_link, files
from agentreach.server.http import BodyBudget, Disconnected, Request, Response, outcome_response
from agentreach.server.mcp import McpEndpoint
from agentreach.server.mcp.protocol import INTERNAL_ERROR, INVALID_REQUEST, RpcError
from agentreach.server.rest import rest_routes
from agentreach.server.routes import Route, Table
from agentreach.util import headers
from agentreach.util.cohorts import load, yield_to_other_calls

log = logging.getLogger("agentreach")

_CALLING_PATHS = ("/v1/call", "/v1/ask", "/v1/run", "/mcp")
# Anyone can send unauthenticated requests, so recording them all would let anyone fill the disk.
_ANONYMOUS_PER_MINUTE = 60


class Refusals:
    """Turns a request's exception into a response, and records in the audit a call that was refused this early."""

    def __init__(self) -> None:
        self.is_stopping = False
        self._minute = self._anonymous = 0

    async def answer(self, request: Request, error: Exception | asyncio.CancelledError) -> Response | None:
        """Returns the response for an exception that a request raised, or None if it is too late for one."""
        path = request.path
        if isinstance(error, asyncio.CancelledError):
            if not self.is_stopping:
                raise error
            return None if request.streaming else _shutting_down(path)
        # A plain ReachError means a misuse of the API, here by the client. Its subclasses are server faults.
        if type(error) is ReachError:
            error = CallError("invalid_params", str(error))
        if not isinstance(error, CallError):
            return self._fault(path, error)
        outcome = Outcome.refusal(error)
        if path in _CALLING_PATHS and (caller := self._recorded_as(request)):
            call = Call(caller, "", {}, interface="mcp" if path == "/mcp" else "rest")
            call.record.facts["request"] = path
            outcome = await request.reach.engine.pipeline.refuse(call, error)
        response = outcome_response(outcome)
        if response.status == 401:
            response.headers = [(b"www-authenticate", challenge(request).encode())]
        elif isinstance(error, InsufficientScope):
            response.headers = [(b"www-authenticate", challenge(request, "insufficient_scope").encode())]
        return _for_protocol(path, outcome, response)

    def _recorded_as(self, request: Request) -> Caller | None:
        """Returns the caller to record a refusal under, or None past the limit on unauthenticated refusals."""
        if request.principal:
            return request.principal.caller or Caller(
                f"(operator {request.principal.name})", tenant=request.principal.tenant
            )
        minute = int(request.reach.engine.clock.now() // MINUTE)
        self._minute, self._anonymous = minute, self._anonymous + 1 if minute == self._minute else 1
        return Caller("(unauthenticated)") if self._anonymous <= _ANONYMOUS_PER_MINUTE else None

    def _fault(self, path: str, error: Exception) -> Response:
        unusable = isinstance(error, StoreError)
        log.error("A request failed: %s", error, exc_info=None if unusable else error)
        message = "Reach cannot use its store. Try again later." if unusable else "Reach failed. Its log has the cause."
        # The approval and task routes report on an earlier call, which may have run.
        unstarted = unusable and not path.startswith(("/v1/approvals/", "/v1/tasks/"))
        outcome = Outcome.refusal(CallError("internal", message, executed="no" if unstarted else "unknown"))
        return _for_protocol(path, outcome, Response.json(outcome, 503 if unusable else 500))


def _shutting_down(path: str) -> Response:
    message = "Reach shut down before it had answered. Try again."
    outcome = Outcome.refusal(CallError("internal", message, executed="unknown", retry_after=1))
    return _for_protocol(path, outcome, outcome_response(outcome))


def _for_protocol(path: str, outcome: Outcome, response: Response) -> Response:
    """Rewrites an error on the MCP path as a JSON-RPC error, the only form whose cause an MCP client shows."""
    if path.rstrip("/") != "/mcp" or not outcome.error:
        return response
    code = INTERNAL_ERROR if outcome.error.code == "internal" else INVALID_REQUEST
    return replace(response, body=codec.encode(RpcError(code, outcome.error.message, outcome).reply(None)))


_WITHIN_CORS = "agentreach.cors"

_ANSWER_LOST = headers.HEADER.encode()


class App:
    """The ASGI application for one engine.

    When an ASGI server runs the application, the application opens and closes the engine. When it is mounted in another
    application, the program must do that, as `mount` does.

    Args:
        reach: The engine to serve.
    """

    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        settings = reach.engine.config.settings.server
        self._mcp = McpEndpoint(reach)
        self._logins = Logins(reach)
        console = [*self._logins.routes, *SignIn(reach, self._logins).routes, *approval_link.routes, *files.routes]
        self._table = Table([*rest_routes(), *auth.routes, *self._mcp.routes, *console])
        self._nowhere = Route("", "/", None, self._no_route)
        self._origins = Origins(settings)
        self._refusals = Refusals()
        self._body_budget = BodyBudget(limits.BODIES_BYTES)
        self._cors = settings.origins and CORSMiddleware(self, settings.origins, ["*"], ["*"], expose_headers=["*"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (self._cors and _WITHIN_CORS not in scope):
            return await self._lifespan_or_cors(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        request = Request(self.reach, self._body_budget, scope, receive, send, path, dict(scope["headers"]))
        if (is_lost := _ANSWER_LOST in request.headers) or headers.answer_was_lost.get():
            headers.answer_was_lost.set(is_lost)
        if b"traceparent" in request.headers or incoming.get():
            continue_trace(request.header(b"traceparent"))
        # A connection's next request can inherit the context of the one before.
        current_caller.set(None)
        try:
            route, parameters = self._route(request)
            if route.audience:
                principal = request.principal = self._key_holder(request) or await self._other_principal(request)
                route.audience.check(principal)
                if principal.kind != "operator":
                    current_caller.set(principal.caller)
            if route.body or route.query or scope["query_string"]:
                parameters = parameters | await route.inputs(request)
            response = _as_response(await route.handler(request, **parameters))
        except Disconnected:
            return await request.give_up()
        except (Exception, asyncio.CancelledError) as error:
            response = await self._refusals.answer(request, error)
        finally:
            if request.taken:
                request.release_body()
        if response:
            if load.is_high:
                await yield_to_other_calls()
            await request.respond(response)
        return None

    def end_streams(self) -> None:
        """Ends the responses that would otherwise stay open for ever. Call this before the server stops."""
        self._mcp.end_streams()

    def answer_cancelled(self) -> None:
        """Has each request that is cancelled from now on told that the server is stopping."""
        self._refusals.is_stopping = True

    async def _lifespan_or_cors(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._lifespan(receive, send)
        elif scope["type"] == "http" and self._cors:
            await self._cors({**scope, _WITHIN_CORS: True}, receive, send)

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        async with self.reach:
            await send({"type": "lifespan.startup.complete"})
            await receive()
            self.end_streams()
        await send({"type": "lifespan.shutdown.complete"})

    def _route(self, request: Request) -> tuple[Route, dict[str, str]]:
        method, path = request.scope["method"], request.path
        if path not in ("/healthz", "/readyz"):
            self._origins.check(request)
        return self._table.match(method, path) or self._table.match(method, path.rstrip("/")) or (self._nowhere, {})

    def _key_holder(self, request: Request) -> Principal | None:
        return self.reach.identity.by_key(bearer(request)) if b"authorization" in request.headers else None

    def _other_principal(self, request: Request) -> Awaitable[Principal]:
        if from_console(request):
            return self._logins.principal(request)
        return self.reach.identity.authenticate(bearer(request))

    async def _no_route(self, request: Request) -> Response:
        methods = ", ".join(self._table.methods(request.path))
        message = f"This path takes {methods}." if methods else "There is no such path. /openapi.json lists them."
        outcome = Outcome.refusal(CallError("not_found", message))
        return Response.json(outcome, 405, [(b"allow", methods.encode())]) if methods else Response.json(outcome, 404)


def _as_response(answer: object) -> Response | None:
    if answer is None or isinstance(answer, Response):
        return answer
    return outcome_response(answer) if isinstance(answer, Outcome) else Response.json(answer)
