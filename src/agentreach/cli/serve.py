"""`reach serve` and `reach mcp`, which serve over HTTP and over stdio."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from agentreach.cli.common import config_option, config_path, engine, runs

if TYPE_CHECKING:
    import socket

DEFAULT_PORT = 8787


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True)
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True, help="Processes to serve with.")
@config_option
@runs
def serve(host: str, port: int, workers: int) -> None:
    """Serve REST and MCP over HTTP."""
    from agentreach.server import serve as server

    if workers > 1:
        from agentreach.config import load
        from agentreach.server.cluster import check_divisible
        from agentreach.server.workers import Workers

        check_divisible(load.from_file(config_path()).settings, f"You asked for --workers {workers}")
        listener = listen(host, port)
        return Workers(config_path(), listener, workers).run(lambda key: _announce(listener, key))

    reach, listener = engine(), listen(host, port)

    async def started() -> None:
        _announce(listener, await reach.identity.first_admin_key())

    return server.serve(reach, listener, started)


def _announce(listener: socket.socket, admin_key: str | None) -> None:
    url = url_of(listener)
    _say(f"Reach is serving at {url} (MCP: {url}/mcp)")
    if admin_key and sys.stderr.isatty():
        click.echo(f"The admin's key: {admin_key} (shown only this once)", err=True)
    elif admin_key:
        # Anywhere but on a terminal, it would end up in a log.
        _say("The admin's key: run `reach keys rotate operator admin`")


def _say(message: str) -> None:
    """Prints a message whatever the log level.

    If the logs are JSON, so is the message, because a collector parses it.
    """
    import logging

    from agentreach.telemetry.setup import JsonFormatter

    if any(isinstance(handler.formatter, JsonFormatter) for handler in logging.root.handlers):
        log = logging.getLogger("agentreach.serve")
        log.setLevel(logging.INFO)
        log.info(message)
    else:
        click.echo(message, err=True)


@click.command()
@click.option("--agent", metavar="NAME", help="Serve this agent's tools.  [default: the config's default_agent]")
@config_option
@runs
async def mcp(agent: str | None) -> None:
    """Serve MCP over stdio, as one session."""
    from agentreach.server.mcp import serve_stdio
    from agentreach.util.interpreter import own_process

    own_process()
    reach = engine()
    settings = reach.engine.config.settings
    agent = settings.default_agent if agent is None else agent
    if agent is None and (agents := settings.agents):
        raise click.UsageError(f"This config defines agents, so say which with --agent: {', '.join(agents)}.")
    await serve_stdio(reach, agent)


def listen(host: str, port: int) -> socket.socket:
    """Opens a listening socket, or raises an error that says what to try instead."""
    import socket

    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # The latter for a name that cannot be encoded.
        cause = getattr(error, "strerror", error)
        raise click.ClickException(f"Cannot listen on {host}:{port}: {cause}. Try another --port or --host.") from None


def url_of(listener: socket.socket) -> str:
    """Returns the HTTP URL of a listening socket."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
