"""The folders that the client of `reach mcp` works in."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from agentreach.core.codec import JsonObject


class Workspace:
    """The working directory and roots of the one client that started this process.

    A server with many clients has no workspace, so there `folder` stays None.
    """

    def __init__(self) -> None:
        self.folder: Path | None = None
        self.has_roots = False
        """Whether the client offers roots. This is known once `introduced` is set."""
        self.introduced = asyncio.Event()
        self.roots: list[JsonObject] = []
        self.followers: set[Callable[[], Awaitable[None]]] = set()
        """For each running server that uses the roots, a function that tells the server of a change."""

    async def set_roots(self, roots: list[JsonObject]) -> None:
        """Replaces the roots, and waits until the running servers have been told."""
        if roots != self.roots:
            self.roots = roots
            await asyncio.gather(*(tell() for tell in self.followers))
