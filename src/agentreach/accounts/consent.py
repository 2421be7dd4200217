"""The flow in which a user connects an account in the browser.

    issued --the link is opened--> opened --the provider calls back--> authorized --the host confirms--> connected

Each step takes a secret, works once and replaces that secret: first the link's, then the OAuth `state`, then the
connection's id. Anyone can follow a link that is forwarded to them, but only their own browser learns the
connection's id, and the host then names them instead of the link's user.
"""

import secrets
from typing import Literal, NamedTuple
from urllib.parse import urlencode, urlsplit

import msgspec
from msgspec import Struct

from agentreach.accounts.providers import Providers
from agentreach.accounts.table import Tokens, User
from agentreach.core import codec
from agentreach.core.account import Auth
from agentreach.core.clock import MINUTE, as_datetime
from agentreach.core.errors import CallError
from agentreach.storage.database import Row
from agentreach.storage.store import Store

LINK_PATH = "/oauth/connect"
CALLBACK_PATH = "/oauth/callback"
STEP_LIFETIME = 10 * MINUTE

Step = Literal["issued", "opened", "authorized"]

_CURRENT = "hash = ? AND step = ? AND expires > ?"


class Details(Struct):
    """The encrypted part of a link's row."""

    credential: str
    agent: str | None
    """The agent whose host may confirm the connection."""
    verifier: str = ""
    tokens: Tokens | None = None


class Link(NamedTuple):
    """A connection that is under way."""

    user: User
    details: Details


class Consent:
    """Issues links, and takes each through the provider's consent."""

    def __init__(self, store: Store, providers: Providers) -> None:
        self._store = store
        self._providers = providers
        store.expires("account_links")

    async def issue(self, user: User, credential: str, agent: str | None) -> Auth:
        """Returns what a user must do to connect an account, with a new link if the credential has a provider."""
        settings = self._providers.named(credential)
        if not (settings.user_oauth and self._providers.public_url):
            return Auth(credential, settings.user_token.connect_url if settings.user_token else None)
        secret = secrets.token_urlsafe(24)
        expires = await self._save(secret, "issued", Link(user, Details(credential, agent)))
        return Auth(credential, f"{self._providers.public_url}{LINK_PATH}/{secret}", as_datetime(expires))

    async def open(self, secret: str) -> str:
        """Spends a link, and returns the provider's address to send the browser to."""
        credential = (await self.find(secret, "issued")).details.credential
        settings, client = self._providers.oauth(credential), await self._providers.client(credential)
        state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        # This comes first, so that a provider that is down does not use up the link.
        url = await client.authorization_url(
            self._redirect_uri, scope=settings.scopes, state=state, verifier=verifier, params=settings.params
        )
        link = await self.take(secret, "issued")
        link.details.verifier = verifier
        await self._save(state, "opened", link)
        return url

    async def call_back(self, state: str, code: str | None, error: str | None) -> tuple[str | None, dict[str, str]]:
        """Trades the provider's code for tokens, which stay unusable until the connection is confirmed.

        Returns:
            The credential's `return_url`, and what to tell that page: the `connection`, or an `error`.
        """
        link = await self.take(state, "opened")
        details, now = link.details, self._store.clock.now()
        return_url = self._providers.oauth(details.credential).return_url
        if error or not code:
            return return_url, {"error": (error or "access_denied")[:100]}
        client = await self._providers.client(details.credential)
        details.tokens = Tokens.granted(await client.exchange(code, self._redirect_uri, details.verifier), now)
        await self._save(id := f"cn_{secrets.token_hex(20)}", "authorized", link)
        return return_url, {"connection": id}

    async def find(self, secret: str, step: Step) -> Link:
        """Returns the link that a secret stands for, or raises `not_found`."""
        select = f"SELECT tenant, user_id, details FROM account_links WHERE {_CURRENT}"
        return self._link(await self._store.database.read(select, codec.digest(secret), step, self._store.clock.now()))

    async def take(self, secret: str, step: Step) -> Link:
        """Removes and returns the link that a secret stands for. Everyone but the first to ask gets `not_found`."""
        delete = f"DELETE FROM account_links WHERE {_CURRENT} RETURNING tenant, user_id, details"
        now = self._store.clock.now()
        return self._link(await self._store.database.change(delete, codec.digest(secret), step, now))

    @property
    def _redirect_uri(self) -> str:
        return self._providers.public_url + CALLBACK_PATH

    async def _save(self, secret: str, step: Step, link: Link) -> float:
        expires = self._store.clock.now() + STEP_LIFETIME
        row = (codec.digest(secret), step, *link.user, self._store.vault.seal(link.details), expires)
        await self._store.database.change("INSERT INTO account_links VALUES (?, ?, ?, ?, ?, ?)", *row)
        return expires

    def _link(self, rows: list[Row]) -> Link:
        if not rows:
            raise CallError("not_found", "This link has expired or has been used. Ask for a new one.")
        tenant, user, sealed = rows[0]
        return Link(User(tenant, user), msgspec.convert(self._store.vault.open(sealed), Details))


def with_query(url: str, fields: dict[str, str]) -> str:
    """Adds fields to the query of a URL."""
    parts = urlsplit(url)
    return parts._replace(query="&".join(filter(None, [parts.query, urlencode(fields)]))).geturl()
