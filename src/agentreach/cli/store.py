"""Moving the store to PostgreSQL, and its key out of the database."""

from pathlib import Path

import click

from agentreach.cli.common import config_option, config_path, json_option, runs, wants_json


@click.group()
def store() -> None:
    """Look after Reach's own database."""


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
