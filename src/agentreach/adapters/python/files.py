"""Loads the Python files that the config names."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from agentreach.core import codec
from agentreach.core.errors import ConfigError


def load_file(file: Path) -> dict[str, Any]:
    """Runs a Python file and returns its globals. The file can import the files beside it."""
    spec = importlib.util.spec_from_file_location(f"reach_tools_{codec.digest(str(file))[:12]}", file)
    if not (spec and spec.loader and os.path.isfile(file)):  # noqa: PTH113 (Path's own can raise)
        raise ConfigError(f"{file} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{file} failed to load: {type(error).__name__}: {error}") from error
    return vars(module)
