"""The MCP server that gateways forward to on HTTP. Its argument is the port.

It answers as the tests' server does: in revision 2025-11-25, with an event stream for each request, whose head, event
and end are written separately. It is plain ASGI because it shares a core with wrk, and must not limit a gateway's rate.
"""

import sys

import uvicorn

from tests.support.mcp_upstream import Upstream, decode, encode

_SESSION = (b"mcp-session-id", b"benchmark")
_upstream = Upstream()


async def app(scope, receive, send):
    async def start(status, *headers):
        await send({"type": "http.response.start", "status": status, "headers": headers})

    body, more = b"", True
    while more:
        part = await receive()
        body, more = body + part.get("body", b""), part.get("more_body")
    if scope["method"] != "POST":
        await start(405)
    elif (message := decode(body))["method"] != "initialize" and _SESSION not in scope["headers"]:
        await start(400)
    elif "id" not in message:
        await start(202)
    else:
        await start(200, (b"content-type", b"text/event-stream"), _SESSION)
        reply = await _upstream.reply(message["method"], message.get("params", {}), None)
        event = b"data: %b\n\n" % encode({"jsonrpc": "2.0", "id": message["id"], **reply})
        await send({"type": "http.response.body", "body": event, "more_body": True})
    await send({"type": "http.response.body"})


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), lifespan="off", proxy_headers=False, access_log=False, log_level="critical")
