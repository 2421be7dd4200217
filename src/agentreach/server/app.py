"""Every HTTP door as one ASGI application."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import Receive, Scope, Send

from agentreach.core import limits
from agentreach.core.errors import CallError, ReachError
from agentreach.core.outcome import Outcome
from agentreach.core.traces import continue_trace
from agentreach.reach import Reach
from agentreach.server import oauth
from agentreach.server.callers import bearer, from_console
from agentreach.server.console import Logins, files
from agentreach.server.http import Disconnected, Request, Response, Room
from agentreach.server.mcp import McpDoor
from agentreach.server.origins import Origins
from agentreach.server.refusals import Refusals
from agentreach.server.rest import rest_routes
from agentreach.server.routes import Table
from agentreach.server.statuses import outcome_response


class App:
    """Run by a server, it opens and closes `reach`. Mounted in another application, it leaves that to the program."""

    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        settings = reach.config.settings.server
        self._mcp = McpDoor(reach)
        self._logins = Logins(reach)
        self._table = Table([*rest_routes(), *oauth.routes, *self._mcp.routes, *self._logins.routes, *files.routes])
        self._origins = Origins(settings)
        self._refusals = Refusals()
        self._room = Room(limits.BODIES_BYTES)
        self._cors = CORSMiddleware(self._exchange, settings.origins, ["*"], ["*"], expose_headers=["*"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await (self._cors if self._cors.allow_origins else self._exchange)(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._lifespan(receive, send)

    def end_streams(self) -> None:
        """For a server about to stop: ends the responses that would otherwise stay open for ever."""
        self._mcp.end_streams()

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        async with self.reach:
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self._mcp.close()
        await send({"type": "lifespan.shutdown.complete"})

    async def _exchange(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(self.reach, self._room, scope, receive, send)
        continue_trace(request.header(b"traceparent"))
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            response = await self._dispatch(request, path)
        except Disconnected:
            return
        except Exception as error:
            response = await self._refusals.answer(request, path, error)
        finally:
            self._room.bytes += request.taken
        if response:
            await request.respond(response)

    async def _dispatch(self, request: Request, path: str) -> Response | None:
        if path not in ("/healthz", "/readyz"):
            self._origins.check(request)
        found = self._table.match(request.scope["method"], path) or self._table.match(
            request.scope["method"], path.rstrip("/")
        )
        if found is None:
            return self._no_route(path)
        route, parameters = found
        if route.audience:
            if from_console(request):
                request.principal = await self._logins.principal(request)
            else:
                identity, secret = self.reach.identity, bearer(request)
                request.principal = identity.by_key(secret) or await identity.authenticate(secret)
            if not route.audience.admits(request.principal):
                raise CallError("forbidden", f"This needs {route.audience.description}.")
        if route.body or route.query:
            parameters = parameters | await route.inputs(request)
        try:
            answer = await route.handler(request, **parameters)
        except ReachError as error:
            # Its subclasses are faults of the server. This one is the programmer's mistake, here the client's.
            if type(error) is not ReachError:
                raise
            raise CallError("invalid_params", str(error)) from None
        if answer is None or isinstance(answer, Response):
            return answer
        return outcome_response(answer) if isinstance(answer, Outcome) else Response.json(answer)

    def _no_route(self, path: str) -> Response:
        methods = ", ".join(self._table.methods(path))
        message = f"This path takes {methods}." if methods else "There is no such path. /openapi.json lists them."
        outcome = Outcome.refusal(CallError("not_found", message))
        return Response.json(outcome, 405, [(b"allow", methods.encode())]) if methods else Response.json(outcome, 404)
