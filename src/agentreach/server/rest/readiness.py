"""What a load balancer asks before it sends calls."""

from agentreach.server.http import Request, Response
from agentreach.server.routes import Routes

routes = Routes()


@routes.add("GET", "/readyz", None)
async def ready(request: Request) -> Response:
    """200 while this replica can record and count calls, and 503 naming what it lacks otherwise."""
    if lacking := await request.reach.store.lacking():
        return Response.json({"status": "unavailable", "down": lacking}, 503)
    return Response.json({"status": "ready"})
