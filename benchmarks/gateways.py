"""Reach and its peers, each set up with the same tools in front of one back end."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import GATEWAY_CORE, free_port, running

KEY = "benchmark-agent-key"
TOOL = "get_order_0"
ARGUMENTS = {"order_id": "A1001"}
INPUT = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}


def reach_config(backend, count, **sections):
    tools = {
        f"get_order_{n}": {
            "description": f"Status of one order in shop {n}",
            "input": INPUT,
            "http": {"method": "GET", "url": f"{backend}/shop{n}/orders/{{order_id}}"},
        }
        for n in range(count)
    }
    agents = {"bench": {"key": KEY, "host_key": f"{KEY}-host", "grants": [{"tools": ["*"]}]}}
    return {"agents": agents, **sections, "tools": tools | sections.get("tools", {})}


@contextmanager
def reach(folder, backend, count, peers=None, *, python=sys.executable, **sections):
    """With its defaults: key, grant, validation, audit and metrics are all on."""
    (config := folder / "reach.yaml").write_text(json.dumps(reach_config(backend, count, **sections), indent=1))
    port = free_port()
    with running([python, "-m", "agentreach", "serve", "-c", config, "--port", port], port, GATEWAY_CORE) as process:
        yield process, f"http://127.0.0.1:{port}"


@contextmanager
def fastmcp(folder, backend, count, peers):
    port = free_port()
    argv = [peers / "bin/python", Path(__file__).with_name("fastmcp_peer.py"), backend, count, port]
    with running(argv, port, GATEWAY_CORE) as process:
        yield process, f"http://127.0.0.1:{port}"


@contextmanager
def fastmcp_proxy(source_url, peers):
    port = free_port()
    argv = [peers / "bin/python", Path(__file__).with_name("fastmcp_proxy.py"), source_url, port]
    with running(argv, port, GATEWAY_CORE) as process:
        yield process, f"http://127.0.0.1:{port}"


@contextmanager
def toolbox(folder, backend, count, peers):
    tools = {
        f"get_order_{n}": {
            "kind": "http",
            "source": "shop",
            "method": "GET",
            "path": f"/shop{n}/orders/{{{{.order_id}}}}",
            "description": f"Status of one order in shop {n}",
            "pathParams": [{"name": "order_id", "type": "string", "description": "The order"}],
        }
        for n in range(count)
    }
    source = {"kind": "http", "baseUrl": backend, "allowedIpRanges": ["127.0.0.1/32"]}
    (config := folder / "toolbox.yaml").write_text(json.dumps({"sources": {"shop": source}, "tools": tools}, indent=1))
    port = free_port()
    # The binary itself: the package's launcher would add a Python process to its memory and start-up.
    binary = next(peers.glob("lib/*/site-packages/toolbox_server/**/toolbox"))
    argv = [
        binary,
        "--config",
        config,
        "--port",
        port,
        "--log-level",
        "ERROR",
        "--disable-version-check",
        "--disable-reload",
    ]
    with running(argv, port, GATEWAY_CORE) as process:
        yield process, f"http://127.0.0.1:{port}"
