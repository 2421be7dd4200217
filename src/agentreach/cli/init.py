"""`reach init` and `reach schema`, which write a first config and its JSON Schema."""

import json
import sys
from importlib.resources import files
from pathlib import Path

import click

from agentreach.cli.common import config_option, config_path, runs

_SCHEMA_FILE = "reach.schema.json"


@click.command()
@click.argument(
    "servers", metavar="[MCP_JSON]", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--from",
    "--import",
    "imported",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An MCP client's JSON config, whose servers become sources.",
)
@click.option("--force", is_flag=True, help="Replace the config if there is one.")
@config_option
@runs
def init(servers: Path | None, imported: Path | None, force: bool) -> None:
    """Write a starter config, or one that puts Reach in front of an MCP client's servers."""
    from agentreach.config.mcp_clients import import_servers

    path, client_file = config_path(), imported or servers
    if path.exists() and not force:
        raise click.UsageError(f"{path} exists. Choose another with -c, or replace it with --force.")
    body = import_servers(client_file) if client_file else (files(__package__) / "starter.yaml").read_text("utf-8")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Imported env values and headers are often secrets.
        path.touch(mode=0o600)
        path.chmod(0o600)
        path.write_text(f"# yaml-language-server: $schema={_SCHEMA_FILE}\n{body}", "utf-8")
        path.with_name(_SCHEMA_FILE).write_text(_schema(), "utf-8")
    except OSError as error:
        raise click.ClickException(f"Cannot write {path}: {error.strerror}.") from None
    entry = {"command": sys.executable, "args": ["-m", "agentreach", "mcp", "-c", str(path.absolute())]}
    click.echo(f"Wrote {path}. Try `reach check`, then give your MCP client this:\n")
    click.echo(json.dumps({"mcpServers": {"reach": entry}}, indent=2, ensure_ascii=False))


@click.command()
@runs
def schema() -> None:
    """Print the JSON Schema of reach.yaml, for editors."""
    click.echo(_schema().encode(), nl=False)


def _schema() -> str:
    from agentreach.registry.plugins import config_schema

    return json.dumps(config_schema(), indent=1, ensure_ascii=False) + "\n"
