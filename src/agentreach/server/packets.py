"""Sends a response's head together with its body. uvicorn writes them apart, which costs a system call and a packet."""

import asyncio
from typing import Any


class JoiningTransport:
    """Holds back only the head of a 200. Reach follows each with a body at once, and has no route for HEAD."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if head := self._head:
            self._head = None
            self._transport.writelines((head, data))
        elif data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        else:
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
