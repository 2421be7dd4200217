"""The base of the exports and the webhook: a background reader of the audit, and its HTTP client.

A follower reads from a stored cursor, runs in one process at a time, and never delays a call.
"""

import asyncio
import base64
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from agentreach.config.observability import Engine, Receiver
from agentreach.core.errors import CallError, StoreError
from agentreach.storage.audit_readers import AuditCursor
from agentreach.storage.store import Store
from agentreach.util.concurrency import Background
from agentreach.util.http import cancellation_check, client_builder, is_loopback, read_body
from agentreach.util.threads import run_in_thread

if TYPE_CHECKING:
    from pyreqwest.client import Client

log = logging.getLogger("agentreach")


class Undelivered(Exception):
    """The receiver did not accept a request. The message never holds the URL, which may itself be a secret."""


class Reply(NamedTuple):
    """A receiver's HTTP status and body."""

    status: int
    body: bytes

    def accepted(self) -> bytes:
        """Returns the body, or raises `Undelivered` if the status is not 2xx."""
        if not 200 <= self.status < 300:
            raise Undelivered(f"it answered HTTP {self.status}: {self.body[:300].decode(errors='replace').strip()}")
        return self.body


class Poster:
    """The HTTP client for one receiver that the operator configured. It connects on first use."""

    def __init__(self, receiver: Receiver, timeout: float) -> None:
        self._receiver = receiver
        self._timeout = timeout
        self._client: Client | None = None

    async def send(self, method: str, url: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        """Sends one request, or raises `Undelivered` if no readable answer arrives in time."""
        from pyreqwest.exceptions import PyreqwestError

        self._client = self._client or await run_in_thread(self._connect)
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._client.request(method, url).headers(headers).body_bytes(body).build().send()
                return Reply(response.status, await read_body(response, cancellation_check()))
        except TimeoutError:
            raise Undelivered(f"it did not answer within {self._timeout:g} s") from None
        except CallError as error:
            raise Undelivered(f"its answer cannot be read. {error.message}") from None
        except (PyreqwestError, ValueError) as error:
            raise Undelivered(f"it could not be reached ({type(error).__name__})") from None

    async def close(self) -> None:
        """Closes the connections."""
        if self._client:
            await self._client.close()

    def _connect(self) -> "Client":
        ca = self._receiver.ca
        return client_builder(direct=is_loopback(self._receiver.url), ca=ca.read_bytes() if ca else None).build()


def basic_auth(engine: Engine) -> dict[str, str]:
    """Returns the Authorization header for the destination's user, or no header if it has no user."""
    pair = base64.b64encode(f"{engine.user}:{engine.password or ''}".encode()).decode()
    return {"Authorization": f"Basic {pair}"} if engine.user else {}


_LONGEST_PAUSE = 30.0
_LAST_ROUND_SECONDS = 3.0


class Follower(ABC):
    """Processes new audit records in the background, and retries with backoff after a failure."""

    pause: float
    """The seconds between rounds. They are real seconds, because other processes do not share an injected clock."""

    def __init__(self, store: Store, name: str, poster: Poster) -> None:
        self.name = name
        self.cursor = AuditCursor(store, name)
        self._poster = poster
        self._background = Background()
        self._turn = asyncio.Lock()
        self._failures = 0
        self._cause = ""

    @abstractmethod
    async def step(self) -> bool:
        """Processes one batch, and returns whether more may be waiting."""

    @abstractmethod
    async def backlog(self) -> int:
        """Returns the number of records or events that have not been sent yet."""

    async def open(self) -> None:
        """Starts following the audit."""
        self._background.spawn(self._follow())

    async def catch_up(self) -> None:
        """Processes batches until none is left. Each cause of failure is logged once, however long it lasts."""
        async with self._turn:
            try:
                while await self.cursor.claim() and await self.step():
                    pass
            except Exception as error:
                cause = str(error).partition(":")[0]
                if not self._failures or cause != self._cause:
                    unexpected = None if isinstance(error, Undelivered | StoreError) else error
                    log.warning("%s is held up, and will go on trying: %s", self.name, error, exc_info=unexpected)
                self._failures, self._cause = self._failures + 1, cause
            else:
                if self._failures:
                    log.warning("%s works again.", self.name)
                self._failures = 0

    async def close(self) -> None:
        """Runs a last round and stops. Without that round, a short program's records would wait for the next start."""
        if not self._failures:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.catch_up(), _LAST_ROUND_SECONDS)
        await self._background.close()
        await self._poster.close()

    async def _follow(self) -> None:
        while True:
            await self.catch_up()
            await asyncio.sleep(min(self.pause * 2 ** min(self._failures, 10), _LONGEST_PAUSE))
