"""`reach demo`: a sample shop, and a tour of Reach in front of it."""

import click

from agentreach.cli.common import config_option, runs
from agentreach.cli.serve import DEFAULT_PORT


@click.command()
@click.option("--no-serve", is_flag=True, help="Exit after the tour.")
@click.option("--port", type=click.IntRange(0, 65535), help=f"[default: {DEFAULT_PORT}, or a free one]")
@config_option
@runs
async def demo(no_serve: bool, port: int | None) -> None:
    """Tour Reach on a sample shop, then keep serving it. Needs no key, model or network."""
    from agentreach.cli.demo.tour import play

    await play(port, keep_serving=not no_serve)
