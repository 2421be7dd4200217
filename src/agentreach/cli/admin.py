"""The commands `reach keys`, `reach erase`, `reach login` and `reach store`."""

from pathlib import Path
from typing import Any

import click

from agentreach.cli.common import cli_operator, config_option, config_path, engine, json_option, runs, wants_json
from agentreach.cli.output import print_json
from agentreach.cli.target import request, server, target_options
from agentreach.text.plurals import counted

_kind = click.argument("kind", type=click.Choice(["agent", "host", "operator", "provider"]))
_name = click.argument("name")


@click.group()
@target_options
def keys() -> None:
    """Rotate and revoke keys. A running server follows within a second."""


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


@click.group()
@target_options
def erase() -> None:
    """Erase a session or a user for good. The audit keeps only the record that their calls happened."""


@erase.command("session")
@click.argument("id")
@click.option("--agent", help="The session's agent.  [default: the key's own, or the owner]")
@target_options
@runs
async def erase_session(id: str, agent: str | None) -> None:
    """End a session, with its context, tokens, results, held calls and lessons."""
    if remote := server():
        async with remote:
            found = await remote.end_session(id, agent=agent)
    else:
        async with engine(sources=False) as reach:
            found = await reach.end_session(id, agent=agent, by=cli_operator())
    if not found:
        raise click.BadParameter(f"there is no session '{id}'. If it is an agent's, give --agent.", param_hint="ID")
    click.echo(f"Ended and erased the session {id}.")


@erase.command("user")
@click.argument("user")
@click.option("--tenant", help="The user's tenant, if the user has one.")
@target_options
@runs
async def erase_user(user: str, tenant: str | None) -> None:
    """Erase all of a user's sessions and connected accounts."""
    if remote := server():
        async with remote:
            records = await remote.erase_user(user, tenant=tenant)
    else:
        async with engine(sources=False) as reach:
            records = await reach.erase_user(user, tenant=tenant, by=cli_operator())
    advice = "" if records or tenant else " If the user has a tenant, give --tenant."
    click.echo(f"Erased {user}, and the content of {counted(records, 'audit record', commas=True)}.{advice}")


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
    servers = {name: each for name, each in reach.engine.registry.sources.items() if isinstance(each, McpAdapter)}
    if source not in servers:
        raise click.BadParameter(f"no MCP source is named '{source}'. {suggest(source, servers)}", param_hint="SOURCE")
    async with reach:
        await (servers[source].logout() if out else servers[source].login())
    click.echo(f"Signed {'out of' if out else 'in to'} {source}.")


@click.group()
def store() -> None:
    """Look after Reach's own database."""


@store.command()
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@config_option
@runs
async def backup(file: Path) -> None:
    """Copy the store into FILE, a new SQLite file, even while Reach is serving."""
    from agentreach.config import load
    from agentreach.storage.backup import back_up

    key_file = await back_up(load.from_file(config_path(), {"redis": None}), file)
    click.echo(f"Backed the store up to {file}. To restore it, stop Reach and set `store` to a copy of that file.")
    where = f"in {key_file}" if key_file else "this config's `secret_key`"
    click.echo(f"Its key is {where}. The backup cannot be opened without it, so keep the key safe, and apart.")


@store.command()
@click.argument("target", required=False)
@click.option(
    "--from",
    "source",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="The SQLite file.  [default: the config's store]",
)
@config_option
@json_option
@runs
async def copy(target: str | None, source: Path | None) -> None:
    """Copy a SQLite store, whole, into the empty PostgreSQL database at the URL TARGET.

    With --from, TARGET defaults to the config's store. Stop the server first.
    """
    from agentreach.config import load
    from agentreach.core import codec
    from agentreach.storage.moving import copy_store

    overrides = {"redis": None, **({"store": str(source)} if source else {})}
    target = target or load.from_file(config_path()).settings.store or ""
    alone = source and not config_path().exists()
    config = load.from_mapping(overrides) if alone else load.from_file(config_path(), overrides)
    rows, key_file = await copy_store(config, target)
    done = (
        f"Copied {sum(rows.values()):,} rows of {len(rows)} tables. Set `store` to the PostgreSQL URL, and start Reach."
    )
    click.echo(codec.as_json(rows) if wants_json() else done)
    if key_file:
        click.echo(f"The key was not copied. {_key_advice(key_file)}", err=wants_json())


@store.command("move-key")
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@config_option
@runs
async def move_key(file: Path) -> None:
    """Move the key that an older PostgreSQL store holds beside its data into FILE, a new file.

    Running servers carry on, and need the key as `secret_key` when they next start.
    """
    from agentreach.config import load
    from agentreach.storage import moving

    await moving.move_key(load.from_file(config_path()), file)
    click.echo(f"The key is now only in {file}. Back it up, since the store cannot be read without it.")
    click.echo(f"{_key_advice(file)}\nBackups of the database that were made earlier still hold the key.")


def _key_advice(file: Path) -> str:
    return f"Give it to every replica as `secret_key`, for example:\n  secret_key: ${{file:{file}}}"
