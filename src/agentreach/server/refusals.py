"""Requests that are turned away before they become a call."""

import logging
from dataclasses import replace

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.clock import MINUTE
from agentreach.core.errors import CallError, ReachError, StoreError
from agentreach.core.outcome import Outcome
from agentreach.server.http import Request, Response
from agentreach.server.mcp.wire import INTERNAL_ERROR, INVALID_REQUEST, RpcError
from agentreach.server.oauth import challenge
from agentreach.server.statuses import outcome_response

log = logging.getLogger("agentreach")

_CALLING_PATHS = ("/v1/call", "/v1/ask", "/v1/run", "/mcp")
# Anyone can send these, so recording them all would let anyone fill the disk.
_ANONYMOUS_PER_MINUTE = 60


class Refusals:
    def __init__(self) -> None:
        self._minute = self._anonymous = 0

    async def answer(self, request: Request, error: Exception) -> Response:
        path = request.path
        # Its subclasses are faults of the server. This one is the programmer's mistake, here the client's.
        if type(error) is ReachError:
            error = CallError("invalid_params", str(error))
        if not isinstance(error, CallError):
            return self._fault(path, error)
        outcome = Outcome.refusal(error)
        if path in _CALLING_PATHS and (caller := self._recorded_as(request)):
            call = Call(caller, "", {}, door="mcp" if path == "/mcp" else "rest", facts={"request": path})
            outcome = await request.reach.pipeline.refuse(call, error)
        response = outcome_response(outcome)
        if response.status == 401:
            response.headers = [(b"www-authenticate", challenge(request).encode())]
        return _in_terms_of(path, outcome, response)

    def _recorded_as(self, request: Request) -> Caller | None:
        if hasattr(request, "principal"):
            return request.principal.caller or Caller(f"(operator {request.principal.name})")
        minute = int(request.reach.clock.now() // MINUTE)
        self._minute, self._anonymous = minute, self._anonymous + 1 if minute == self._minute else 1
        return Caller("(unauthenticated)") if self._anonymous <= _ANONYMOUS_PER_MINUTE else None

    def _fault(self, path: str, error: Exception) -> Response:
        unusable = isinstance(error, StoreError)
        log.error("A request failed: %s", error, exc_info=None if unusable else error)
        message = "Reach cannot use its store. Try again later." if unusable else "Reach failed. Its log has the cause."
        # These answer for an earlier call, which may have run.
        unstarted = unusable and not path.startswith(("/v1/approvals/", "/v1/tasks/"))
        outcome = Outcome.refusal(CallError("internal", message, executed="no" if unstarted else "unknown"))
        return _in_terms_of(path, outcome, Response.json(outcome, 503 if unusable else 500))


def _in_terms_of(path: str, outcome: Outcome, response: Response) -> Response:
    """An MCP client shows the cause only if it comes as a JSON-RPC error."""
    if path.rstrip("/") != "/mcp" or not outcome.error:
        return response
    code = INTERNAL_ERROR if outcome.error.code == "internal" else INVALID_REQUEST
    return replace(response, body=codec.encode(RpcError(code, outcome.error.message, outcome).reply(None)))
