"""Shell completion. It starts no source and asks no server, so that it is instant.

Tool names come from the config's `tools`, and from what `reach tools` last showed at a terminal.
"""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from agentreach.cli.common import config_path, server_url

# Bash puts a completion on the command line unquoted.
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script, as in: eval "$(reach completion bash)"."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "reach", "_REACH_COMPLETE", f"{shell}_source")


def remember_tools(names: Iterable[str]) -> None:
    """Caches listed tool names for completion, because a source's or server's tools are in no config file."""
    if sys.stdout.isatty():
        with suppress(OSError):
            (file := _remembered()).parent.mkdir(parents=True, exist_ok=True)
            file.write_text("\n".join(names), "utf-8")


def _remembered() -> Path:
    from hashlib import sha256

    target = os.fsencode(server_url() or config_path().absolute())
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "agentreach", sha256(target).hexdigest())


def _tool_names(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
    from agentreach.config import yaml
    from agentreach.core.errors import ConfigError

    names: set[str] = set()
    with context.scope():
        with suppress(OSError):
            names.update(_remembered().read_text("utf-8").split("\n"))
        with suppress(OSError, ConfigError, LookupError, TypeError):
            names.update(() if server_url() else yaml.parse(config_path().read_bytes(), "")[0]["tools"])
    return sorted(name for name in map(str, names) if name.startswith(begun) and _PLAIN_NAME.fullmatch(name))


tool_argument = click.argument("tool", shell_complete=_tool_names)
