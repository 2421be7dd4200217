"""What the headers of an answer tell that its body does not."""

import re
from collections.abc import Iterator

from agentreach.adapters.http.reply import Reply
from agentreach.core.caveats import Caveat
from agentreach.core.codec import JsonObject

# What signs someone in, and what concerns only the connection.
_WITHHELD = re.compile(r"cookie|auth|token|key|secret|session|^(connection|transfer-encoding|keep-alive)$")
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_NEXT = re.compile(r""";\s*rel\s*=\s*(?:"(?:[^"]*\s)?)?next(?![^\s",;])""", re.IGNORECASE)


def described(reply: Reply) -> JsonObject:
    """The result of a request whose whole point is the headers."""
    headers = {name: value for name, value in reply.headers().items() if not _WITHHELD.search(name)}
    return {"status": reply.status, "headers": headers}


def what_is_elsewhere(reply: Reply) -> Iterator[Caveat]:
    """Yields a caveat for each header which says that the body is not the whole result."""
    if reply.header("link"):
        links = _LINK.findall(reply.headers().get("link", ""))
        if following := next((url for url, about in links if _NEXT.search(about)), None):
            yield Caveat("page", f"This is one page, and more follow. The next is {reply.excerpt(following)}")
    if reply.status == 206:
        part = reply.excerpt(reply.header("content-range") or "HTTP 206")
        yield Caveat("truncated", f"The service sent only a part of the content: {part}")
    if reply.status in (201, 202) and reply.body and (location := reply.header("location")):
        # Most services repeat the new id in the body.
        identifier = re.escape(location.rstrip("/").rpartition("/")[2].encode())
        if not re.search(rb"(?<![\w.-])%s(?![\w.-])" % identifier, reply.body):
            yield Caveat("backend", f"The service gives the location of the result as {reply.excerpt(location)}")
