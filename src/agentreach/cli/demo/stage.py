"""Sets the demo up in a temporary folder, plays the tour, and serves."""

import asyncio
import json
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import uvicorn

from agentreach.cli.demo.shop import make_shop
from agentreach.cli.demo.tour import tour
from agentreach.cli.serve import DEFAULT_PORT, listen, url_of
from agentreach.reach import Reach
from agentreach.server.serve import OPTIONS, Server


async def play(port: int | None, *, keep_serving: bool) -> None:
    keys = {name: f"demo-{secrets.token_hex(12)}" for name in ("operator", "manager", "shop")}
    with TemporaryDirectory(prefix="reach-demo-") as name:
        async with _shop(Path(name), keys["shop"]) as shop_url:
            config = _write_config(Path(name), shop_url, keys)
            async with Reach.from_file(config) as reach:
                await tour(reach)
                if keep_serving:
                    listener = _listener(port)
                    await Server(reach, lambda: _invite(url_of(listener), config, keys)).serve([listener])


@asynccontextmanager
async def _shop(folder: Path, token: str) -> AsyncIterator[str]:
    listener = listen("127.0.0.1", 0)
    server = uvicorn.Server(uvicorn.Config(make_shop(folder / "shop.db", token), **OPTIONS))
    # Reach's server takes the interrupt, and the shop outlives its last call.
    server.capture_signals = nullcontext  # type: ignore[method-assign,assignment]
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield url_of(listener)
    finally:
        server.should_exit = True
        await serving


def _write_config(folder: Path, shop_url: str, keys: dict[str, str]) -> Path:
    (folder / "keys").mkdir()
    for name, key in keys.items():
        (folder / "keys" / name).write_text(key)
    (folder / "shop.url").write_text(shop_url)
    config = folder / "reach.yaml"
    config.write_bytes((files(__package__) / "reach.yaml").read_bytes())
    return config


def _listener(port: int | None) -> socket.socket:
    try:
        return listen("127.0.0.1", DEFAULT_PORT if port is None else port)
    except click.ClickException:
        if port is None:
            return listen("127.0.0.1", 0)
        raise


async def _invite(url: str, config: Path, keys: dict[str, str]) -> None:
    server = {"type": "http", "url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {keys['manager']}"}}
    click.secho(f"\nThe shop's tools are served at {url}. Paste this into an MCP client's config:\n", bold=True)
    click.echo(json.dumps({"mcpServers": {"shop": server}}, indent=2))
    click.echo(f"\nThe console: {url}/ (log in with {keys['operator']})\nThe config: {config}\nCtrl-C stops the demo.")
