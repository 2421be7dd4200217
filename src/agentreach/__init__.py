"""Agent-Reach: the layer between AI agents and the systems they use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentreach.adapters.python import Work, tool
    from agentreach.blocking import BlockingReach
    from agentreach.core.delegation import Brief
    from agentreach.core.errors import CallError, ConfigError, Declined, ReachError, StoreError
    from agentreach.core.outcome import Approval, Found, Outcome, Progress, Task
    from agentreach.core.spec import ToolSpec
    from agentreach.provider import provide
    from agentreach.reach import Reach
    from agentreach.sessions.session import HostSession, Session

__all__ = [
    "Approval",
    "BlockingReach",
    "Brief",
    "CallError",
    "ConfigError",
    "Declined",
    "Found",
    "HostSession",
    "Outcome",
    "Progress",
    "Reach",
    "ReachError",
    "Session",
    "StoreError",
    "Task",
    "ToolSpec",
    "Work",
    "provide",
    "tool",
]

# Names are imported on first use, so that `reach --help` does not load the engine.
_HOMES = (
    "core.errors",
    "core.outcome",
    "core.spec",
    "core.delegation",
    "adapters.python",
    "sessions.session",
    "reach",
    "blocking",
    "provider",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            if value := getattr(import_module(f"{__name__}.{home}"), name, None):
                globals()[name] = value
                return value
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
