"""Passes the user's messages from a framework's conversation on to the request guard.

The bridges leave out LangChain's summaries, a tool's extra content in Pydantic AI, and the input of an OpenAI agent
that runs as a tool.
"""

import asyncio
from collections.abc import Iterable
from typing import Any, Literal, get_args

from cachetools import TTLCache

from agentreach.core.clock import HOUR
from agentreach.core.errors import CallError, ReachError
from agentreach.core.limits import REQUEST_BYTES

Guard = Literal["full", "addresses", "off"]
"""What a bridge has the request guard check: tools and addresses, only addresses, or nothing against messages."""

DEFAULT_GUARD: Guard = "full"

_LONGEST = REQUEST_BYTES // 8
"""The characters of a message that fit in a request, however many bytes each takes in JSON."""
_REMEMBERED = 10_000


class UserMessages:
    """Gives a session each of the user's messages once, although a framework shows the whole conversation each turn.

    Args:
        session: The session. One that is not a host's cannot take messages, and is guarded without them.
        guard: What to check against the messages.
    """

    def __init__(self, session: Any, guard: Guard) -> None:
        if guard not in get_args(Guard):
            raise ReachError(f"`guard` is one of {', '.join(get_args(Guard))}, and not {guard!r}.")
        self._give = None if guard == "off" or session.id is None else getattr(session, "user_message", None)
        self._check_tools = guard == "full"
        # A session outlives an hour, and one that has expired since is given its messages again.
        self._given: TTLCache[int, bool] = TTLCache(_REMEMBERED, HOUR)
        self._lock = asyncio.Lock()

    async def pass_on(self, texts: Iterable[str]) -> None:
        """Returns once the session has all of these messages."""
        async with self._lock:
            for text in texts:
                if self._give and hash(text) not in self._given:
                    try:
                        await self._give(text[:_LONGEST], check_tools=self._check_tools)
                    except CallError as error:
                        if error.code != "forbidden":
                            raise
                        self._give = None
                    self._given[hash(text)] = True


def text_of(content: Any) -> str:
    """Returns the text of a message's content, which is a string or a list of parts. Files and images are left out."""
    parts = [content] if isinstance(content, str) else content or ()
    texts = (
        part.get("text") if isinstance(part, dict) and part.get("type") in ("text", "input_text") else part
        for part in parts
    )
    return "\n".join(text for text in texts if isinstance(text, str))
