"""Agent-Reach: the layer between AI agents and the systems they use.

A program starts with `Reach`. An adapter's author starts with `Adapter` or `Source`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentreach.adapters.python import Work, tool
    from agentreach.blocking import BlockingReach
    from agentreach.core.account import Auth, Connection
    from agentreach.core.adapter import Adapter, AdapterSettings, Environment, Footprint, Listing, Offer, Source
    from agentreach.core.call import Call
    from agentreach.core.caveats import Caveat
    from agentreach.core.delegation import Brief
    from agentreach.core.errors import (
        Busy,
        CallError,
        ConfigError,
        Declined,
        Failed,
        Interrupted,
        ReachError,
        StoreError,
        Unreachable,
    )
    from agentreach.core.outcome import Approval, Found, Outcome, Progress, Task
    from agentreach.core.spec import ToolSpec
    from agentreach.protocols import AdminProtocol, HostSessionProtocol, SessionProtocol
    from agentreach.provider import provide
    from agentreach.reach import Reach
    from agentreach.sessions.session import HostSession, Session

__all__ = [
    "Adapter",
    "AdapterSettings",
    "AdminProtocol",
    "Approval",
    "Auth",
    "BlockingReach",
    "Brief",
    "Busy",
    "Call",
    "CallError",
    "Caveat",
    "ConfigError",
    "Connection",
    "Declined",
    "Environment",
    "Failed",
    "Footprint",
    "Found",
    "HostSession",
    "HostSessionProtocol",
    "Interrupted",
    "Listing",
    "Offer",
    "Outcome",
    "Progress",
    "Reach",
    "ReachError",
    "Session",
    "SessionProtocol",
    "Source",
    "StoreError",
    "Task",
    "ToolSpec",
    "Unreachable",
    "Work",
    "provide",
    "tool",
]

# Each name is imported from its module on first use, so that `reach --help` does not load the engine.
_MODULES = {
    "adapters.python": ("Work", "tool"),
    "blocking": ("BlockingReach",),
    "core.account": ("Auth", "Connection"),
    "core.adapter": ("Adapter", "AdapterSettings", "Environment", "Footprint", "Listing", "Offer", "Source"),
    "core.call": ("Call",),
    "core.caveats": ("Caveat",),
    "core.delegation": ("Brief",),
    "core.errors": (
        "Busy",
        "CallError",
        "ConfigError",
        "Declined",
        "Failed",
        "Interrupted",
        "ReachError",
        "StoreError",
        "Unreachable",
    ),
    "core.outcome": ("Approval", "Found", "Outcome", "Progress", "Task"),
    "core.spec": ("ToolSpec",),
    "protocols": ("AdminProtocol", "HostSessionProtocol", "SessionProtocol"),
    "provider": ("provide",),
    "reach": ("Reach",),
    "sessions.session": ("HostSession", "Session"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return value
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
