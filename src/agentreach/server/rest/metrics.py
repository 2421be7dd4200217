"""Prometheus' way in."""

from agentreach.server.http import Request, Response
from agentreach.server.routes import Routes, operators

routes = Routes()


@routes.add("GET", "/metrics", operators("metrics"))
async def metrics(request: Request) -> Response:
    """Read the metrics of all this server's workers, in Prometheus' text format."""
    text = await request.reach.observability.metrics()
    return Response(text, content_type=b"text/plain; version=0.0.4; charset=utf-8")
