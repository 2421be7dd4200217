"""FastMCP's proxy in its fastest settings. Run by the peers' own Python: SOURCE_URL PORT.

It is given a client that is already connected, so all calls share one session, as they do in Reach. By default, the
proxy opens a session for each call.
"""

import logging
import os
import sys

os.environ["FASTMCP_TELEMETRY_MODE"] = "off"

import uvicorn
import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy


async def main(source, port):
    logging.disable(logging.CRITICAL)
    async with Client(source) as client:
        app = create_proxy(client).http_app(stateless_http=True, json_response=True)
        config = uvicorn.Config(app, port=port, http="httptools", access_log=False, log_level="critical")
        await uvicorn.Server(config).serve()


uvloop.run(main(sys.argv[1], int(sys.argv[2])))
