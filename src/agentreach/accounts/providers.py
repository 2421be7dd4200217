"""The settings of each credential that is a user's own, and the client of its OAuth provider."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from agentreach.config.credentials import Credential, UserOAuth
from agentreach.config.settings import Settings
from agentreach.core.errors import CallError
from agentreach.core.model import suggest
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from agentreach.oauth import OAuthClient


class Providers:
    """Looks up the credentials that have `user_oauth` or `user_token`."""

    credentials: Mapping[str, Credential]

    def __init__(self, settings: Settings) -> None:
        self.public_url = (settings.server.public_url or "").rstrip("/")
        self._clients: dict[str, OAuthClient] = {}
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Takes the credentials of a reloaded config."""
        self.credentials = {name: each for name, each in settings.credentials.items() if each.per_user}
        self._clients = {}

    def named(self, credential: str) -> Credential:
        """Returns a credential's settings, or raises `not_found`."""
        if credential not in self.credentials:
            name = credential[:100]
            advice = suggest(name, self.credentials)
            raise CallError("not_found", f"No credential named '{name}' has `user_oauth` or `user_token`. {advice}")
        return self.credentials[credential]

    def oauth(self, credential: str) -> UserOAuth:
        """Returns a credential's `user_oauth`, or raises `not_found`."""
        if not (settings := self.named(credential).user_oauth):
            raise CallError("not_found", f"The credential '{credential}' has no `user_oauth`.")
        return settings

    async def client(self, credential: str) -> "OAuthClient":
        """Returns the client of a credential's provider. Authlib is imported in a thread, at the first use."""
        if credential not in self._clients:
            await run_in_thread(import_module, "agentreach.oauth")
            from agentreach.oauth import OAuthClient

            given = self.oauth(credential)
            written = {
                "authorization_endpoint": given.authorize_url,
                "token_endpoint": given.token_url,
                "revocation_endpoint": given.revoke_url,
            }
            endpoints = {name: url for name, url in written.items() if url}
            self._clients[credential] = OAuthClient(
                given.client_id, given.client_secret, given.issuer, endpoints, given.client_auth
            )
        return self._clients[credential]
