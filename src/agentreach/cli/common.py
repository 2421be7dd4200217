"""What the commands share: their options, and running the engine without a traceback for a user's mistake."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from agentreach.reach import Reach

FAILED, MISTAKE, WAITING = 1, 2, 3


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    """Keeps a shared option where `reach approvals -c x list` and `reach approvals list -c x` both find it."""
    if value:
        context.meta[str(parameter.name)] = value


config_option = click.option(
    "-c",
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    expose_value=False,
    callback=_remember,
    help="The config file.  [default: $REACH_CONFIG, or reach.yaml]",
)
json_option = click.option(
    "--json", is_flag=True, expose_value=False, callback=_remember, help="Print JSON, for scripts."
)
agent_option = click.option(
    "--agent", metavar="NAME", help="Act as this agent, under its grants.  [default: the owner]"
)


def config_path() -> Path:
    path: Path = click.get_current_context().meta.get("config") or Path(os.environ.get("REACH_CONFIG", "reach.yaml"))
    return path


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def engine(*, sources: bool = True) -> Reach:
    """Without `sources`, for commands that only use the store, no other program is started."""
    from agentreach.reach import Reach

    return Reach.from_file(config_path()) if sources else Reach.from_file(config_path(), sources={})


def runs(command: Callable[..., Any]) -> Callable[..., None]:
    """Runs a command, async or not, and exits with the code that it returns."""

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        import asyncio

        from agentreach.audit.logs import start_logging
        from agentreach.audit.otlp import start_tracing
        from agentreach.core.errors import CallError, ReachError, StoreError

        try:
            start_logging()
            start_tracing()
            result = command(*arguments, **options)
            code = asyncio.run(result) if inspect.iscoroutine(result) else result
        except (ReachError, CallError) as error:
            click.echo(f"Error: {error}", err=True)
            code = FAILED if isinstance(error, StoreError | CallError) else MISTAKE
        if code:
            raise SystemExit(code)

    return run
