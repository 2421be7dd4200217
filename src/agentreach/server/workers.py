"""Several processes serving one socket. The parent only starts them, replaces those that die, and stops them."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from agentreach.core.errors import ReachError, StoreError
from agentreach.reach import Reach
from agentreach.server.serve import serve
from agentreach.telemetry.setup import start_logging, start_tracing

log = logging.getLogger("agentreach")

_RETRY_SECONDS = 1.0


class Workers:
    """Starts and supervises the worker processes of `reach serve --workers`."""

    def __init__(self, config: Path, listener: socket.socket, count: int) -> None:
        self._arguments = (config, listener, count)
        self._count = count
        self._running: dict[Connection, BaseProcess] = {}

    def run(self, announce: Callable[[str | None], None]) -> None:
        """Serves until interrupted. `announce` is given the admin's key, if one was made, once every worker is up."""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with tempfile.TemporaryDirectory(prefix="reach-workers-") as folder:
            os.environ["REACH_WORKERS_FOLDER"] = folder
            try:
                links = [self._start(first=number == 0) for number in range(self._count)]
                keys = [_started(link) for link in links]
                announce(keys[0])
                self._supervise()
            except KeyboardInterrupt:
                pass
            finally:
                # Close the listener, or it would go on queueing connections that no worker will accept.
                self._arguments[1].close()
                for link in self._running:
                    link.close()
                for worker in self._running.values():
                    worker.join()

    def _start(self, *, first: bool = False) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        worker = context.Process(target=_work, args=(*self._arguments, theirs, first))
        worker.start()
        theirs.close()
        self._running[ours] = worker
        return ours

    def _supervise(self) -> None:
        while True:
            for link in set(self._running).intersection(wait(list(self._running))):
                try:
                    _started(link)
                except ReachError as error:
                    log.error("%s Starting another worker.", error)
                    link.close()
                    self._running.pop(link).join()
                    time.sleep(_RETRY_SECONDS)
                    self._start()


def _started(link: Connection) -> str | None:
    try:
        news: ReachError | str | None = link.recv()
    except (EOFError, ConnectionError):
        raise StoreError("A worker stopped unexpectedly.") from None
    if isinstance(news, ReachError):
        raise news
    return news


def _work(config: Path, listener: socket.socket, count: int, parent: Connection, first: bool) -> None:
    start_logging()
    start_tracing()
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()

    async def started() -> None:
        parent.send(await reach.identity.first_admin_key() if first else None)

    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            reach = Reach.from_file(config)
            serve(reach, listener, started, count)
        except ReachError as error:
            parent.send(error)


def _end_with(parent: Connection) -> None:
    """Stops this worker when the pipe to its parent closes, whether the parent asked for a stop or was killed."""
    wait([parent])
    os.kill(os.getpid(), signal.SIGTERM)
