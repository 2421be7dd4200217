"""A user's own account at a back end, as adapters see it. The `accounts` package implements these."""

from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from agentreach.core.errors import CallError

if TYPE_CHECKING:
    from agentreach.core.caller import Caller


class Auth(Struct):
    """The account that a user must connect before a call can run.

    Attributes:
        credential: The name of the entry in `credentials`.
        url: Where the user connects the account, or None if the host must store a token itself.
        expires_at: When the link stops working.
        task: The id of the plan that is paused until then, which `get_task` takes. A single call has none, and is
            simply made again.
    """

    credential: str
    url: str | None = None
    expires_at: datetime | None = None
    task: str | None = None


class Connection(Struct):
    """An account that a user has connected. It never holds a token."""

    credential: str
    connected_at: datetime


class NeedsAuth(CallError):
    """Ends a call with the status `needs_auth`, because its user has no usable account."""

    def __init__(self, auth: Auth) -> None:
        how = f"Give the user this link: {auth.url}" if auth.url else "Ask the user to do so in the application."
        super().__init__("unauthenticated", f"Not run: the user must connect their {auth.credential} account. {how}")
        self.auth = auth


class Account(Protocol):
    """One user's account for one credential."""

    @property
    def id(self) -> str:
        """Identifies this connection. It stays the same across refreshes, and changes if the user connects again."""

    async def token(self) -> str:
        """Returns a valid access token, which is refreshed first if it is about to expire. Raises `NeedsAuth`."""

    async def renew(self) -> None:
        """Replaces the token, which the back end has rejected. Raises `NeedsAuth` if there is no other."""

    async def needs_auth(self) -> NeedsAuth:
        """Returns the error that asks the user to connect again."""


class AccountSource(Protocol):
    """Finds the accounts that a source needs in order to list its tools."""

    async def account(self, caller: "Caller", credential: str) -> Account:
        """Returns the account of the caller's user, or raises `NeedsAuth`."""

    async def find(self, caller: "Caller", credential: str) -> Account | None:
        """Returns the account of the caller's user, or None. Using the account never issues a link."""

    async def earliest(self, credential: str) -> list[Account]:
        """Returns a few of the accounts that were connected first."""
