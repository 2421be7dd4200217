"""Runs in the peers' venv: FastMCP's BM25 search over the tools and requests on stdin, as JSON on stdout."""

import asyncio
import json
import sys
import time

from fastmcp.server.transforms.search import BM25SearchTransform
from fastmcp.tools import Tool


async def main():
    given = json.load(sys.stdin)
    tools = [
        Tool(name=tool["name"], description=tool["description"], parameters=tool["input"]) for tool in given["tools"]
    ]
    search, names, seconds = BM25SearchTransform(), {}, []
    for query in given["queries"]:
        began = time.perf_counter()
        names[query] = [tool.name for tool in await search._search(tools, query)]
        seconds.append(time.perf_counter() - began)
    json.dump({"names": names, "seconds": seconds}, sys.stdout)


asyncio.run(main())
