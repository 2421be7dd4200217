"""An Outcome as an HTTP response."""

import math

from agentreach.core.errors import ErrorCode
from agentreach.core.outcome import Outcome
from agentreach.server.http import Response

_BY_CODE: dict[ErrorCode, int] = {
    "unauthenticated": 401,
    "forbidden": 403,
    "tool_not_found": 404,
    "not_found": 404,
    "conflict": 409,
    "cancelled": 409,
    "too_large": 413,
    "invalid_params": 422,
    "rate_limited": 429,
    "internal": 500,
    "upstream_error": 502,
    "outcome_unknown": 502,
    "tool_offline": 503,
    "circuit_open": 503,
    "timeout": 504,
}


def outcome_response(outcome: Outcome) -> Response:
    error = outcome.error
    if error is None:
        return Response.json(outcome, 202 if outcome.status in ("needs_approval", "pending") else 200)
    status = _BY_CODE[error.code]
    if error.code == "too_large" and error.executed == "yes":
        status = 502  # 413 speaks of the request, and a result that is too large is the back end's doing.
    elif error.code == "internal" and error.retry_after:
        status = 503
    headers = [(b"retry-after", b"%d" % math.ceil(error.retry_after))] if error.retry_after else []
    return Response.json(outcome, status, headers)
