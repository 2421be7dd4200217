"""What a call to an MCP server costs through Reach's whole pipeline, beside the same call with the bare SDK client."""

import asyncio
import statistics
import sys
import tempfile
from time import perf_counter

from mcp import Client, StdioServerParameters

from agentreach import Reach
from benchmarks.common import ORDER, free_port, running

CALLS = 1000


def serve(port):
    from mcp.server import MCPServer

    server = MCPServer("orders", log_level="ERROR")
    server.tool("order", annotations={"readOnlyHint": True})(order)
    server.run("streamable-http", port=int(port)) if port else server.run()


async def order(order_id: str) -> dict[str, object]:
    return {**ORDER, "order_id": order_id}


async def compare(name, target, settings):
    with tempfile.TemporaryDirectory() as folder:
        reach = Reach(store=f"{folder}/reach.db", routing={"model": "none"}, sources={"shop": {"mcp": settings}})
        async with reach, Client(target, validate_tool_results=False) as client:
            session, bare, ours = await reach.session(), [], []
            for number in range(CALLS):
                given = {"order_id": f"A{number}"}
                start = perf_counter()
                direct = await client.call_tool("order", given)
                middle = perf_counter()
                outcome = await session.call("shop_order", given)
                ours.append(perf_counter() - middle)
                bare.append(middle - start)
                if outcome.data != direct.structured_content or direct.is_error:
                    sys.exit(f"wrong answer: {outcome.text}")
    bare, ours = (1000 * statistics.median(times) for times in (bare, ours))
    print(f"{name}: SDK {bare:.2f} ms, Reach {ours:.2f} ms, added {ours - bare:.2f} ms, ratio {ours / bare:.2f}")


def main():
    program = [sys.executable, "-c", "import sys; from benchmarks.mcp_source import serve; serve(sys.argv[1])"]
    stdio = StdioServerParameters(command=program[0], args=[*program[1:], ""])
    asyncio.run(compare("stdio", stdio, {"command": [*program, ""]}))
    with running([*program, str(port := free_port())], port, 0):
        url = f"http://127.0.0.1:{port}/mcp"
        asyncio.run(compare("http", url, {"url": url}))


if __name__ == "__main__":
    main()
