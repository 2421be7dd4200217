"""Sets up the demo in a temporary folder, and runs its tour. Every answer that is printed comes from a real call."""

import asyncio
import json
import secrets
import socket
import textwrap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import uvicorn

from agentreach.cli.demo.shop import make_shop
from agentreach.cli.serve import DEFAULT_PORT, listen, url_of
from agentreach.core.outcome import Outcome
from agentreach.reach import Reach
from agentreach.server.serve import OPTIONS, Server
from agentreach.storage.audit import AuditQuery

_WIDTH = 92
"""The most characters of an action and its answer that share a line."""


async def tour(reach: Reach) -> None:
    """Makes the tour's calls, and prints each call with its answer."""
    support = await reach.session("visitor", agent="support", context={"order_ids": ["A1", "A2"]})
    manager = await reach.session("back-office", agent="manager")

    _scene("An agent says what it needs, in English or Chinese")
    for request in ("where is my parcel?", "查一下水壶的库存"):
        _step(f"find {request}", (await support.find(request)).candidates[0].name)
    _show("ask what is the status of order A1?", await support.ask("what is the status of order A1?"))

    _scene("The host says whose orders these are, and the model cannot widen that")
    _show("query_order A7, another customer's", await support.call("query_order", {"order_id": "A7"}))
    _show("list_orders, which was not granted", await support.call("list_orders"))

    _scene("A refund waits for a person")
    held = await support.call("refund_order", {"order_id": "A2"})
    _show("refund_order A2", held)
    assert held.approval
    _show("the host approves", await support.approve(held.approval.id))

    _scene("A mangled argument is repaired openly, and a retry does not write twice")
    restock = {"sku": "kettle", "units": "10"}
    for label in ('restock kettle, units "10"', "the same again, with the same idempotency key"):
        _show(label, await manager.call("restock", restock, idempotency_key="delivery-1"))
    _show("stock_level kettle, which was 40", await manager.call("stock_level", {"sku": "kettle"}))

    _scene("A large result is shaped around the question, and the rest is one query away")
    question = "which order has the largest total?"
    orders = await manager.call("list_orders", intent=question, budget=200)
    _show(f"list_orders ({len(orders.payload()):,} bytes): {question}", orders)

    _scene("A plan makes several calls in one turn, and the data between them stays out of the model's context")
    first = {"id": "first", "tool": "query_order", "arguments": {"order_id": {"$from": "listing.orders[0].id"}}}
    _show("list_orders, then query_order", await manager.run([{"id": "listing", "tool": "list_orders"}, first]))

    records = (await reach.audit.query(AuditQuery())).records
    _scene(f"All {len(records)} calls are on record, including these that did not run")
    for record in reversed(records):
        if record["status"] != "ok":
            click.echo(f"  {record['agent']:8} {record['tool']:13} {record['code'] or record['status']}")


def _scene(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _show(action: str, outcome: Outcome) -> None:
    _step(action, outcome.text, {"ok": "green", "error": "red"}.get(outcome.status, "yellow"))


def _step(action: str, answer: str, colour: str = "green") -> None:
    """Prints an action and its answer, on one line if they fit."""
    fits = "\n" not in answer and len(action) + len(answer) < _WIDTH
    shown = f"   {answer}" if fits else "\n" + textwrap.indent(answer, "    ")
    click.echo(f"  > {action}{click.style(shown, fg=colour)}")


async def play(port: int | None, *, keep_serving: bool) -> None:
    """Starts the shop, runs the tour, and then serves the shop's tools if `keep_serving` is set."""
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
    server = uvicorn.Server(uvicorn.Config(make_shop(folder / "shop.db", token), **{**OPTIONS, "lifespan": "off"}))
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
    click.secho(f"\nThe shop's tools are served at {url}. Paste this into an MCP client's config:", bold=True)
    click.echo(json.dumps({"mcpServers": {"shop": server}}))
    click.echo(f"\nThe console: {url}/ (log in with {keys['operator']})\nThe config: {config}\nCtrl-C stops the demo.")
