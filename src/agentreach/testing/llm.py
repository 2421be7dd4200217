"""An OpenAI-compatible server on this machine that gives the replies that a test has scripted."""

import json
import re
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agentreach.core.codec import JsonObject

_DIMENSIONS = 64


@dataclass(frozen=True)
class Reply:
    """A scripted reply that may fail, be malformed or come late."""

    content: Any = ""
    status: int = 200
    body: bytes | None = None
    """Sent in place of the whole completion."""
    delay: float = 0
    """Real seconds. Closing the server ends the wait."""


def _hashed_words(text: str) -> list[float]:
    vector = [0.0] * _DIMENSIONS
    for word in re.findall(r"[a-z0-9]+|\w", text.lower()) or [""]:
        vector[zlib.crc32(word.encode()) % _DIMENSIONS] += 1
    return vector


class ScriptedLlm:
    """A server that gives its replies in order, and HTTP 500 after the last. Use it in a `with` block.

    Args:
        *replies: Each is text, a value to send as JSON, or a `Reply`. A function from the request's body to one of
            those also answers every later request.
        embed: Returns the vector of a text, for the embeddings endpoint.
    """

    def __init__(self, *replies: Any, embed: Callable[[str], list[float]] = _hashed_words) -> None:
        self.replies = list(replies)
        self.requests: list[JsonObject] = []
        """The body of each request so far, with its `authorization` header."""
        self._embed = embed
        self._closed = threading.Event()

    @property
    def settings(self) -> JsonObject:
        """The `llm` section of a configuration that uses this server."""
        return {"base_url": f"http://127.0.0.1:{self._server.server_port}/v1", "model": "scripted"}

    def __enter__(self) -> Self:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, body = answer(self.path, {**request, "authorization": self.headers["Authorization"]})
                try:
                    self.send_response_only(status)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)
                except ConnectionError:
                    pass  # The client gave up on a slow reply.

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path: str, request: JsonObject) -> tuple[int, bytes]:
        self.requests.append(request)
        if path.endswith("/embeddings"):
            data = [{"index": index, "embedding": self._embed(text)} for index, text in enumerate(request["input"])]
            return 200, json.dumps({"data": data}).encode()
        reply = self._next(request)
        self._closed.wait(reply.delay)
        content = reply.content if isinstance(reply.content, str) else json.dumps(reply.content)
        choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        return reply.status, json.dumps({"choices": [choice]}).encode() if reply.body is None else reply.body

    def _next(self, request: JsonObject) -> Reply:
        if not self.replies:
            return Reply("The script has run out.", status=500)
        reply = self.replies[0](request) if callable(self.replies[0]) else self.replies.pop(0)
        return reply if isinstance(reply, Reply) else Reply(reply)
