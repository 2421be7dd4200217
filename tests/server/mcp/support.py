"""Clients of the MCP interface: the official one, and bare HTTP for what that one would never send."""

import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from agentreach.core import codec
from tests.support.command import REACH

MODERN, LEGACY = "2026-07-28", "2025-11-25"
MODES = {MODERN: "auto", LEGACY: "legacy"}
AGENTS = {"bot": {"key": "bot-key", "grants": [{"tools": ["*"]}]}}
UPSTREAM = {"mcp": {"command": [sys.executable, str(Path(__file__).with_name("upstream.py"))]}}


@asynccontextmanager
async def connect(url, revision, key="bot-key", **options):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False) as http:
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
        async with Client(transport, mode=MODES[revision], cache=None, **options) as client:
            assert client.protocol_version == revision
            yield client


def request(method, params, capabilities=None):
    """A modern request, and the headers that go with it."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": capabilities or {},
        **params.get("_meta", {}),
    }
    headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method, "Mcp-Name": params.get("name", "none")}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": meta}}, headers


def legacy(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def initialize(capabilities=None, version=LEGACY):
    client = {"name": "test", "version": "1"}
    return legacy("initialize", {"protocolVersion": version, "capabilities": capabilities or {}, "clientInfo": client})


def post(http, url, message, headers=(), key="bot-key"):
    usual = {
        "Authorization": f"Bearer {key}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    body = message if isinstance(message, bytes) else codec.encode(message)
    return http.post(f"{url}/mcp", data=body, headers=usual | dict(headers))


async def send(http, url, message, headers=(), key="bot-key"):
    async with post(http, url, message, headers, key) as response:
        return response.status, codec.decode(await response.read() or b"null")


async def open_session(http, url, capabilities=None, version=LEGACY):
    async with post(http, url, initialize(capabilities, version)) as response:
        return {"Mcp-Session-Id": response.headers["Mcp-Session-Id"]}


async def event(response):
    """The next message of a stream, or None at its end."""
    async for line in response.content:
        if line.startswith(b"data:"):
            return codec.decode(line[5:])
    return None


def reach_mcp(config, *options):
    return [*REACH, "mcp", "-c", str(config), *options]
