"""`reach init` and `reach schema`, which write a first config and its JSON Schema."""

import json
import sys
from importlib.resources import files
from pathlib import Path

import click

from agentreach.cli.common import config_option, config_path, runs

_SCHEMA_FILE = "reach.schema.json"
_CLIENTS = ("claude-code", "claude-desktop", "cursor", "vscode", "codex", "gemini")


@click.command()
@click.argument("named", metavar="[FILE]...", nargs=-1)
@click.option(
    "--from",
    "--import",
    "imported",
    metavar="FILE",
    multiple=True,
    help=f"An MCP client's config, whose servers become sources, or one of {', '.join(_CLIENTS)} for that client's "
    "usual file. To merge a second file, give the option twice or run the command again.",
)
@click.option("--client", type=click.Choice(_CLIENTS), help="Whose file it is.  [default: told from the file]")
@click.option("--force", is_flag=True, help="Replace the config if there is one.")
@config_option
@runs
def init(named: tuple[str, ...], imported: tuple[str, ...], client: str | None, force: bool) -> None:
    """Write a starter config, or one that puts Reach in front of an MCP client's servers."""
    path = config_path()
    keep = path.exists() and not force
    exists = click.UsageError(f"{path} exists. Choose another with -c, or replace it with --force.")
    if not (imported or named):
        if keep:
            raise exists
        _write(path, (files(__package__) / "starter.yaml").read_text("utf-8"))
        entry = {"command": sys.executable, "args": ["-m", "agentreach", "mcp", "-c", str(path.absolute())]}
        click.echo(f"Wrote {path}. Try `reach check`, then give your MCP client this:\n")
        click.echo(json.dumps({"mcpServers": {"reach": entry}}, indent=2, ensure_ascii=False))
        return

    from agentreach.cli.importer import clients, reading, report, writing

    draft = writing.Draft(path, path.read_text("utf-8-sig")) if keep else writing.Draft(path)
    if "default_agent" not in draft.settings:
        raise exists
    found = reading.read_files([*imported, *named], clients.BY_NAME.get(client or ""), draft.sources)
    draft = writing.with_servers(draft, [server for file in found for server in file.servers])
    _write(path, draft.text)
    click.echo(report.report(draft, found))


def _write(path: Path, text: str) -> None:
    """Writes a config that only its owner can read, since it often holds keys, and puts its schema beside it."""
    header = f"# yaml-language-server: $schema={_SCHEMA_FILE}\n"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.chmod(0o600)
        path.write_text(header + text.removeprefix(header), "utf-8")
        path.with_name(_SCHEMA_FILE).write_text(_schema(), "utf-8")
    except OSError as error:
        raise click.ClickException(f"Cannot write {path}: {error.strerror}.") from None


@click.command()
@runs
def schema() -> None:
    """Print the JSON Schema of reach.yaml, for editors."""
    click.echo(_schema().encode(), nl=False)


def _schema() -> str:
    from agentreach.registry.plugins import config_schema

    return json.dumps(config_schema(), indent=1, ensure_ascii=False) + "\n"
