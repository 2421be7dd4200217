"""Gives a server the roots of the client of `reach mcp`."""

import asyncio
from contextlib import suppress

import mcp_types as types
from mcp import ClientSession
from mcp.shared.exceptions import MCPError

from agentreach.adapters.mcp.exchange import Exchange, current
from agentreach.core.errors import CallError
from agentreach.core.workspace import Workspace

_ANSWER_SECONDS = 2.0
# Nothing says when a server has applied its roots, and a call that came sooner would be denied its files.
_APPLY_SECONDS = 0.25


class Roots:
    """Answers one connection's `roots/list`, and tells the server when the roots change."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._asked = False

    async def answer(self, context: object) -> types.ListRootsResult:
        """Returns the client's roots. The SDK's session calls this."""
        self._asked = True
        return types.ListRootsResult.model_validate({"roots": self._workspace.roots})

    async def settle(self, session: ClientSession, *, changed: bool = False) -> None:
        """Gives the server time to ask for the roots and apply them, after it has started or the roots have changed.

        A server of the 2026 revision asks within each call, and so needs no time.
        """
        if not session.initialize_result:
            return
        current.set(Exchange())
        with suppress(MCPError, CallError, TimeoutError, ValueError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                if changed:
                    await session.send_notification(types.RootsListChangedNotification())
                # A server that wants the roots asks for them before it answers the second of these.
                for _ in range(2):
                    await session.send_request(types.PingRequest(), types.EmptyResult)
        if self._asked:
            await asyncio.sleep(_APPLY_SECONDS)
