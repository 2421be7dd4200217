"""Rotating and revoking keys."""

from typing import Any

import click

from agentreach.cli.common import cli_operator, engine, json_option, runs, wants_json
from agentreach.cli.output import print_json
from agentreach.cli.target import request, server, target_options

_kind = click.argument("kind", type=click.Choice(["agent", "host", "operator", "provider"]))
_name = click.argument("name")


@click.group()
@target_options
def keys() -> None:
    """Rotate and revoke keys. A running server follows at once."""


@keys.command()
@_kind
@_name
@click.option("--grace", type=click.FloatRange(0), default=0, help="Seconds for which the old key still works.")
@json_option
@target_options
@runs
async def rotate(kind: Any, name: str, grace: float) -> None:
    """Print a new key and end the old ones, as in `reach keys rotate operator admin`."""
    if remote := server():
        body = {"kind": kind, "name": name, "grace": grace}
        key = (await request(remote, "POST", "/v1/admin/keys/rotate", dict, body))["key"]
    else:
        async with engine(sources=False) as reach:
            key = await reach.identity.rotate(kind, name, grace=grace, by=cli_operator())
    return print_json({"key": key}) if wants_json() else click.echo(key)


@keys.command()
@_kind
@_name
@target_options
@runs
async def revoke(kind: Any, name: str) -> None:
    """End every key of one holder, also one that is still in the config."""
    if remote := server():
        await request(remote, "POST", "/v1/admin/keys/revoke", dict, {"kind": kind, "name": name})
    else:
        async with engine(sources=False) as reach:
            await reach.identity.revoke(kind, name, by=cli_operator())
    click.echo(f"The {kind} keys of {name} no longer work.")
