"""Moving to PostgreSQL."""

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
    rows = await copy_store(load.from_mapping(overrides) if alone else load.from_file(config_path(), overrides), target)
    done = (
        f"Copied {sum(rows.values()):,} rows of {len(rows)} tables. Set `store` to the PostgreSQL URL, and start Reach."
    )
    click.echo(codec.as_json(rows) if wants_json() else done)
