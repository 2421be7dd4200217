"""The command's logs: JSON lines for a collector, and plain ones for a person at a terminal."""

import json
import logging
import os
import sys

from agentreach.core.clock import as_datetime
from agentreach.core.errors import ConfigError
from agentreach.core.logs import STANDARD_FIELDS

_LEVELS = ("debug", "info", "warning", "error")


class JsonFormatter(logging.Formatter):
    """One line for each record, with whatever was passed as `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": as_datetime(record.created).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
        }
        # Other libraries' extras may quote requests.
        if record.name.startswith("agentreach"):
            entry |= {key: value for key, value in vars(record).items() if key not in STANDARD_FIELDS}
        if exception := self.formatException(record.exc_info) if record.exc_info else record.exc_text:
            entry["exception"] = exception
        return json.dumps(entry, default=str)


def start_logging() -> None:
    """The level is that of Reach's own records: libraries' lower ones may quote requests."""
    level = _chosen("REACH_LOG_LEVEL", _LEVELS, "warning")
    format = _chosen("REACH_LOG_FORMAT", ("json", "text"), "text" if sys.stderr.isatty() else "json")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if format == "json" else logging.Formatter("%(levelname)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("agentreach").setLevel(level.upper())


def _chosen(variable: str, choices: tuple[str, ...], default: str) -> str:
    value = os.environ.get(variable, "").lower() or default
    if value not in choices:
        raise ConfigError(f"{variable} is '{value}'. Choose from: {', '.join(choices)}.")
    return value
