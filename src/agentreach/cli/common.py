"""The options that commands share, and the wrapper that turns a user's mistake into a message and an exit code."""

from __future__ import annotations

import getpass
import inspect
import io
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from agentreach.config.load import Mode
    from agentreach.reach import Reach

FAILED, MISTAKE, WAITING, INTERRUPTED = 1, 2, 3, 130


def shared_option(*names: str, **settings: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes an option that works before or after a subcommand. Its value is kept in the click context's `meta`."""

    def remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
        if value:
            context.meta[str(parameter.name)] = value

    return click.option(*names, expose_value=False, callback=remember, **settings)


config_option = shared_option(
    "-c",
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The config file.  [default: $REACH_CONFIG, or reach.yaml]",
)
json_option = shared_option("--json", is_flag=True, help="Print JSON, for scripts.")
agent_option = click.option(
    "--agent", metavar="NAME", help="Act as this agent, under its grants.  [default: the owner]"
)


def config_path() -> Path:
    """Returns the config file from `-c`, then `REACH_CONFIG`, and otherwise reach.yaml."""
    return Path(click.get_current_context().meta.get("config") or os.environ.get("REACH_CONFIG") or "reach.yaml")


def server_url() -> str | None:
    """Returns the server to use, or None to use a config file. Options win over the environment."""
    given = click.get_current_context().meta
    return None if "config" in given else given.get("server") or os.environ.get("REACH_URL")


def wants_json() -> bool:
    """Returns whether `--json` was given."""
    return bool(click.get_current_context().meta.get("json"))


def cli_operator() -> str:
    """Returns the name that the audit records for a command-line user, who presents no operator's key."""
    return f"cli (user {getpass.getuser()})"


def engine(mode: Mode = "run", *, sources: bool = True, for_tool: str | None = None, **sections: Any) -> Reach:
    """Makes the engine for the command's config file.

    Args:
        mode: How much the command may change the store. A command that only inspects must give `inspect`.
        sources: False for a command that only uses the store, so that no other program is started.
        for_tool: Leaves out the sources that cannot hold this tool.
        **sections: Sections that replace those of the file.
    """
    from dataclasses import replace

    from agentreach.config import load
    from agentreach.reach import Reach

    config = load.from_file(config_path(), sections if sources else {**sections, "sources": {}}, for_tool=for_tool)
    return Reach(replace(config, mode=mode))


def runs(command: Callable[..., Any]) -> Callable[..., None]:
    """Runs a command, async or not, and exits with the code that it returns."""

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        try:
            code = _run(lambda: command(*arguments, **options))
        except (KeyboardInterrupt, click.Abort):
            click.echo("\nInterrupted.", err=True)
            code = INTERRUPTED
        if code:
            raise SystemExit(code)

    return run


def _run(command: Callable[[], Any]) -> Any:
    import asyncio

    from agentreach.cli.output import printable
    from agentreach.core.errors import CallError, ReachError, StoreError
    from agentreach.telemetry.setup import start_logging, start_tracing

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        start_logging()
        start_tracing()
        result = command()
        return asyncio.run(result) if inspect.iscoroutine(result) else result
    except BrokenPipeError:
        raise  # Click ends quietly on this one.
    except (ReachError, CallError, OSError, UnicodeError) as error:
        click.echo(f"Error: {printable(str(error))}", err=True)
        return FAILED if isinstance(error, StoreError | CallError | OSError) else MISTAKE
