"""FastMCP in its fastest settings. Run by the peers' own Python: BACKEND_URL TOOL_COUNT PORT."""

import logging
import os
import sys

os.environ["FASTMCP_TELEMETRY_MODE"] = "off"

import httpx2
import uvicorn
from fastmcp import FastMCP

backend, count, port = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
logging.disable(logging.CRITICAL)
parameter = {"name": "order_id", "in": "path", "required": True, "schema": {"type": "string"}}
paths = {
    f"/shop{n}/orders/{{order_id}}": {
        "get": {
            "operationId": f"get_order_{n}",
            "summary": f"Status of one order in shop {n}",
            "parameters": [parameter],
            "responses": {"200": {"description": "The order"}},
        }
    }
    for n in range(count)
}
description = {"openapi": "3.1.0", "info": {"title": "Shop", "version": "1"}, "paths": paths}
server = FastMCP.from_openapi(description, client=httpx2.AsyncClient(base_url=backend), validate_output=False)
app = server.http_app(stateless_http=True, json_response=True)
uvicorn.run(app, port=port, loop="uvloop", http="httptools", access_log=False, log_level="critical")
