"""MCP over standard input and output: one client, and one session.

Whatever a tool prints goes to standard error. When its input ends, the process answers the requests under way, for up
to 15 seconds, and exits.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import UNSET

from agentreach.core import codec, limits
from agentreach.core.codec import JsonObject
from agentreach.reach import Reach
from agentreach.server.mcp.methods import Methods, reply
from agentreach.server.mcp.protocol import (
    INVALID_REQUEST,
    LEGACY,
    Client,
    Exchange,
    Message,
    RequestId,
    RpcError,
    Send,
    checked_client,
    id_in,
    meta_of,
    modern_client,
    parse,
)
from agentreach.server.mcp.roots import ClientRoots
from agentreach.sessions.session import Session
from agentreach.util.concurrency import Background

_DRAIN_SECONDS = 15
_BACKLOG = 10_000
# Well past the limit on requests, since a refusal needs the id, which may come last.
_LONGEST_LINE = 16 * limits.REQUEST_BYTES


async def serve_stdio(reach: Reach, agent: str | None) -> None:
    """Opens an engine, serves one client until the input ends, and closes the engine.

    Args:
        reach: The engine to serve.
        agent: The agent whose grants apply, or None for the owner.
    """
    with _private_streams() as (source, sink), ThreadPoolExecutor(1) as writer:
        room = threading.Semaphore(_BACKLOG)

        def send(message: JsonObject) -> None:
            """A client that has stopped reading loses notifications, so that they cannot fill our memory."""
            if "id" in message:
                writer.submit(_write_line, sink, codec.encode(message))
            elif room.acquire(blocking=False):
                writer.submit(_write_line, sink, codec.encode(message)).add_done_callback(lambda _: room.release())

        reach.engine.environment.workspace.folder = Path.cwd()
        async with reach:
            connection = _Connection(Methods(reach), await reach.session(agent=agent, interface="mcp"), send)
            await connection.serve(source)


class _Connection:
    def __init__(self, methods: Methods, session: Session, send: Send) -> None:
        self._methods = methods
        self._session = session
        self._send = send
        self._drain_seconds = _DRAIN_SECONDS
        self._roots = ClientRoots(session.engine, send)
        self._legacy: Client | None = None
        self._background = Background()
        self._requests: dict[object, asyncio.Task[None]] = {}

    async def serve(self, source: BinaryIO) -> None:
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

        def deliver(line: bytes) -> None:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(lines.put_nowait, line)

        if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
            # Editors stop a server with SIGTERM. Dying at once would leave the sources' processes running.
            loop.add_signal_handler(signal.SIGTERM, self._stop, lines)
        # A daemon, since a read from a pipe cannot be interrupted.
        threading.Thread(target=_read_lines, args=(source, deliver), daemon=True).start()
        try:
            while line := await lines.get():
                try:
                    self._receive(line)
                except RpcError as error:
                    self._send(error.reply(id_in(line)))
            self._methods.end()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._background.drain(), self._drain_seconds)
        finally:
            self._methods.end()
            await self._background.close()

    def _stop(self, lines: asyncio.Queue[bytes]) -> None:
        self._drain_seconds = 0
        lines.put_nowait(b"")
        for request in self._requests.values():
            request.cancel()

    def _receive(self, line: bytes) -> None:
        if len(line) > limits.REQUEST_BYTES:
            raise RpcError(INVALID_REQUEST, limits.request_too_large().message)
        if line.isspace():
            return
        message = parse(line)
        if not message.method:
            if not self._roots.answered(message):
                self._background.spawn(self._methods.dialogues.questions.answered(self._session.caller, message))
        elif (id := message.id) is not UNSET:
            self._requests[id] = self._background.spawn(self._answer(id, message))
            self._requests[id].add_done_callback(lambda _: self._requests.pop(id, None))
        elif message.method == "notifications/roots/list_changed":
            self._roots.changed()
        elif message.method == "notifications/cancelled":
            cancelled = (message.params or {}).get("requestId")
            if isinstance(cancelled, RequestId) and cancelled in self._requests:
                self._requests[cancelled].cancel()

    async def _answer(self, id: RequestId, message: Message) -> None:
        params = message.params or {}
        try:
            meta = meta_of(params)
            if meta.version is None:
                client = self._legacy or Client(LEGACY[-1])
            else:
                client = modern_client(meta) or await checked_client(message, meta)
            exchange = Exchange(self._session, client, id, message.method, params, meta, self._send)
            self._roots.introduce(exchange)
            question = await self._roots.refresh(exchange) if message.method == "tools/call" else None
            self._send(reply(exchange, question) if question else await self._methods.answer(exchange))
        except RpcError as error:
            self._send(error.reply(id))
            return
        if message.method == "initialize":
            if self._legacy is None:
                self._background.spawn(self._methods.notify(self._session, exchange.client, self._send))
            self._legacy = exchange.client


@contextmanager
def _private_streams() -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """Keeps stdin and stdout for MCP alone. What tools print goes to stderr, where it cannot corrupt a message."""
    source, sink = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    try:
        yield os.fdopen(source, "rb", closefd=False), os.fdopen(sink, "wb", closefd=False)
    finally:
        sys.stdout.flush()
        os.dup2(source, 0)
        os.dup2(sink, 1)


def _read_lines(source: BinaryIO, deliver: Callable[[bytes], None]) -> None:
    """Delivers each input line, and empty bytes at the end. Of a line that is too long, only the start is delivered."""
    try:
        while line := source.readline(_LONGEST_LINE):
            rest = line
            while rest and not rest.endswith(b"\n"):
                rest = source.readline(limits.REQUEST_BYTES)
            deliver(line)
    finally:
        deliver(b"")


def _write_line(sink: BinaryIO, line: bytes) -> None:
    sink.write(line + b"\n")
    sink.flush()
