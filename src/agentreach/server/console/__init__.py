"""The console: static pages that use the admin API, and the login that lets a browser do so."""

from agentreach.server.console import approval_link, files
from agentreach.server.console.login import Logins
from agentreach.server.console.sign_in import SignIn

__all__ = ["Logins", "SignIn", "approval_link", "files"]
