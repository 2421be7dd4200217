"""Rotating and revoking keys."""

import getpass
from typing import Any

import click

from agentreach.cli.common import config_option, engine, runs

_kind = click.argument("kind", type=click.Choice(["agent", "host", "operator", "provider"]))
_name = click.argument("name")


def cli_operator() -> str:
    """Who the audit says made a change from the command line, where no key names an operator."""
    return f"cli (user {getpass.getuser()})"


@click.group()
@config_option
def keys() -> None:
    """Rotate and revoke keys. A running server follows at once."""


@keys.command()
@_kind
@_name
@click.option("--grace", type=click.FloatRange(0), default=0, help="Seconds for which the old key still works.")
@config_option
@runs
async def rotate(kind: Any, name: str, grace: float) -> None:
    """Print a new key and end the old ones, as in `reach keys rotate operator admin`."""
    async with engine(sources=False) as reach:
        click.echo(await reach.identity.rotate(kind, name, grace=grace))
        await reach.audit.change(cli_operator(), "key.rotate", name, {"kind": kind, "grace": grace})


@keys.command()
@_kind
@_name
@config_option
@runs
async def revoke(kind: Any, name: str) -> None:
    """End every key of one holder, also one that is still in the config."""
    async with engine(sources=False) as reach:
        await reach.identity.revoke(kind, name)
        await reach.audit.change(cli_operator(), "key.revoke", name, {"kind": kind})
    click.echo(f"The {kind} keys of {name} no longer work.")
