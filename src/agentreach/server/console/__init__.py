"""The console: static pages that use the admin API, and the login that lets a browser do so."""

from agentreach.server.console import files
from agentreach.server.console.login import Logins

__all__ = ["Logins", "files"]
