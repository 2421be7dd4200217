"""An HTTP server that remembers its requests and answers as it is told."""

import inspect
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from email import message_from_bytes, policy

from aiohttp import web

from tests.support.serving import upstream


@dataclass
class Seen:
    method: str
    target: str
    """The path and query, exactly as they were sent."""
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def parts(self):
        """Of a multipart body: each name, file name, declared type and content."""
        head = f"Content-Type: {self.headers['content-type']}\r\n\r\n".encode()
        return [
            (
                part.get_param("name", header="content-disposition"),
                part.get_filename(),
                part["content-type"],
                part.get_payload(decode=True),
            )
            for part in message_from_bytes(head + self.body, policy=policy.HTTP).iter_parts()
        ]


@dataclass
class Recorder:
    url: str = ""
    seen: list = field(default_factory=list)
    answer: object = None
    """A function of the aiohttp request. It may be async, and may give a plain value to be sent as JSON."""

    @property
    def last(self):
        return self.seen[-1]

    def reply(self, body=b"", content_type=None, status=200, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Content-Type": content_type} if content_type else {}
        self.answer = lambda _: web.Response(body=body, status=status, headers=headers)

    async def handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.seen.append(Seen(request.method, request.raw_path, headers, await request.read()))
        answer = self.answer(request) if self.answer else {"done": True}
        answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)


@asynccontextmanager
async def recording():
    recorder = Recorder()
    async with upstream(recorder.handle) as recorder.url:
        yield recorder
