"""Asks an MCP client's user to connect an account, by URL elicitation."""

import asyncio
import secrets

from msgspec import Struct

from agentreach.core.account import Auth
from agentreach.core.codec import JsonObject
from agentreach.sessions.session import Session

_WAIT_SECONDS = 45.0
"""A client accepts when its user agrees to open the link. Many give up on a request after a minute."""
_POLL_SECONDS = 0.25


class Connecting(Struct):
    """An account that the user has been asked to connect."""

    credential: str
    task: str | None
    replaces: str | None
    """The id of the account that the user had when asked, which the back end has rejected."""

    @classmethod
    async def of(cls, session: Session, auth: Auth) -> "Connecting":
        """Notes what the user has before being asked."""
        replaces = await session.engine.accounts.connection_id(session.caller, auth.credential)
        return cls(auth.credential, auth.task, replaces)

    async def is_done(self, session: Session) -> bool:
        """Says whether the user has connected the account since being asked."""
        return await session.engine.accounts.connection_id(session.caller, self.credential) not in (None, self.replaces)

    async def wait(self, session: Session) -> None:
        """Gives the user a while to finish in the browser, which may reach another process."""
        until = session.engine.clock.now() + _WAIT_SECONDS
        while not await self.is_done(session) and session.engine.clock.now() < until:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)


def url_question(auth: Auth, *, modern: bool) -> JsonObject:
    """Returns the elicitation params that offer the link. Only the older revisions give such a question an id."""
    params = {"mode": "url", "url": auth.url, "message": f"Connect your {auth.credential} account to continue."}
    return params if modern else params | {"elicitationId": secrets.token_hex(16)}
