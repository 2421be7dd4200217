"""Chooses what a command works on: a config file, or a running server.

A command that takes `--server` works on a server, and the others need the config file. Options win over the
environment.

`reach call` starts only the source that holds its tool, unless that tool can call others, or has a fallback tool or a
rollout.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import click

from agentreach.cli.common import config_option, engine, server_url, shared_option
from agentreach.cli.output import Spinner

if TYPE_CHECKING:
    from agentreach.config.load import Mode
    from agentreach.protocols import AdminProtocol
    from agentreach.remote import RemoteReach

_server = shared_option("--server", metavar="URL", help="Use this server instead.  [default: $REACH_URL]")
_key = shared_option("--key", help="The key or token for it.  [default: $REACH_KEY]")


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the `--config`, `--server` and `--key` options to a command."""
    return config_option(_server(_key(command)))


def server() -> RemoteReach | None:
    """Returns a client for the chosen server, or None if the command works on a config file."""
    given = click.get_current_context().meta
    if "config" in given and "server" in given:
        raise click.UsageError("Give -c or --server, not both.")
    if not (url := server_url()):
        if "key" in given:
            raise click.UsageError("--key is for a server. Name one with --server or REACH_URL, and leave out -c.")
        return None
    if not (key := given.get("key") or os.environ.get("REACH_KEY")):
        raise click.UsageError("A server needs a key. Set REACH_KEY, or give --key.")

    from agentreach.remote import RemoteReach

    return RemoteReach(url, key=key)


async def request(remote: RemoteReach, method: str, path: str, answer: Any, body: Any = None) -> Any:
    """Opens the client, makes one request, and closes the client."""
    async with remote:
        return await remote.server.request(method, path, answer, body)


@asynccontextmanager
async def administration(mode: Mode, *, sources: bool = True) -> AsyncIterator[AdminProtocol]:
    """Opens the admin interface of the chosen server, or of an engine on the config file."""
    if remote := server():
        from agentreach.remote.admin import RemoteAdmin

        async with remote:
            yield RemoteAdmin(remote.server)
    else:
        async with engine(mode, sources=sources) as reach:
            await Spinner("Starting sources").during(reach.engine.registry.wait_for_sources())
            yield reach.admin
