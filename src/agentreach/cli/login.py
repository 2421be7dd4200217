"""Signing in to an MCP server."""

import click

from agentreach.cli.common import config_option, engine, runs


@click.command()
@click.argument("source")
@click.option("--out", is_flag=True, help="Sign out, and revoke the tokens.")
@config_option
@runs
async def login(source: str, out: bool) -> None:
    """Sign in, in a browser, to a source that needs OAuth."""
    from agentreach.adapters.mcp import McpAdapter
    from agentreach.core.model import suggest

    reach = engine()
    servers = {name: each for name, each in reach.registry.sources.items() if isinstance(each, McpAdapter)}
    if source not in servers:
        raise click.BadParameter(f"no MCP source is named '{source}'. {suggest(source, servers)}", param_hint="SOURCE")
    async with reach:
        await (servers[source].logout() if out else servers[source].login())
    click.echo(f"Signed {'out of' if out else 'in to'} {source}.")
