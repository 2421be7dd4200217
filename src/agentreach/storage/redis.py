"""Rate limits, circuit breakers and back-end slots in Redis. Their rules are in redis.lua.

Operations that arrive during one round trip share the next. Slots are held under a lease that this process keeps
renewing, so a dead process's slots come free. After any failure, the process takes a new lease and declares its slots
again.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Mapping
from importlib.resources import files
from itertools import zip_longest
from typing import Any, Literal

from redis.asyncio import ConnectionPool
from redis.exceptions import RedisError

from agentreach.core import codec
from agentreach.core.clock import Clock
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError, ConfigError, StoreError
from agentreach.core.model import Window
from agentreach.util.concurrency import Background

log = logging.getLogger("agentreach")

Verdict = Literal["ok", "failed", "timed out", "unreachable"]
Operation = tuple[Any, ...]

_LEASE_MILLISECONDS = 5000
_RENEW_SECONDS = 0.25
_ANSWER_SECONDS = 3.0


class Redis:
    """One connection to Redis. While Redis is down, calls are refused rather than run outside their limits."""

    def __init__(self, url: str, clock: Clock) -> None:
        self.outage: str | None = None
        self._clock = clock
        try:
            self._connection = ConnectionPool.from_url(url, socket_timeout=None).make_connection()  # type: ignore[no-untyped-call]
        except (ValueError, TypeError) as error:
            raise ConfigError(f"this is not a Redis URL: {error}") from None
        self._script: bytes | None = None
        """The hash of the loaded script, or None while the lease may have lapsed."""
        self._lease = secrets.token_hex(8)
        self._held: dict[int, str] = {}
        self._operations: list[Operation] = []
        self._waiters: list[asyncio.Future[Any]] = []
        self._sender: asyncio.Task[None] | None = None
        self._background = Background()

    async def open(self) -> None:
        """Connects and starts renewing the lease. Raises `StoreError` if Redis cannot be used."""
        self._source = files(__package__).joinpath("redis.lua").read_text("utf-8")
        await self._exchange([])
        if self.outage:
            raise StoreError(self.outage)
        self._background.every(_RENEW_SECONDS, Clock(), self._renew)

    async def take(self, limits: Mapping[str, Window]) -> tuple[str, float] | None:
        """Counts a call against every limit. If a limit is full, counts nothing and returns its key and the wait."""
        windows = [(key, rate.calls, rate.seconds) for key, rate in limits.items()]
        full = await self._ask(("take", self._clock.now(), windows))
        return (full[0], float(full[1])) if full else None

    async def enter(self, ticket: int, queue: str, limit: int, tool: str, shares: tuple[str, ...]) -> bool | float:
        """Asks for a slot. `leave` must follow, whatever the answer.

        Returns:
            True for a slot, False while the ticket is queued, or the seconds for which the breaker stays open.
        """
        answer = await self._ask(("enter", self._clock.now(), ticket, queue, limit, tool, shares))
        if answer is True:
            self._held[ticket] = queue
        return answer if isinstance(answer, bool) else float(answer)

    def leave(
        self, ticket: int, queue: str, tool: str, shares: tuple[str, ...], verdict: Verdict | None, policy: JsonObject
    ) -> Awaitable[bool | None]:
        """Gives up a slot or a place in the queue, and reports the call's verdict to the breaker.

        This takes effect even if it is not awaited. The result is whether the breaker is now open, or None if unknown.
        """
        self._held.pop(ticket, None)
        return self._queue(("leave", self._clock.now(), ticket, queue, tool, shares, verdict, policy))

    async def open_breakers(self) -> set[str]:
        """Returns the open breakers, each as a tool's name and version. The set is empty while Redis is down."""
        return set(() if self.outage else await self._queue(("opened", self._clock.now())) or ())

    async def close(self) -> None:
        """Sends the queued operations and disconnects."""
        await self._background.close()
        if self._sender:
            await self._sender
        await self._connection.disconnect(nowait=True)

    async def _ask(self, operation: Operation) -> Any:
        answer = None if self.outage else await self._queue(operation)
        if answer is None:
            message = "Reach cannot use Redis, and runs nothing outside its limits. Try again, or tell the operator."
            raise CallError("internal", message, retry_after=1)
        return answer

    async def _renew(self) -> None:
        if self._sender is None:
            await self._queue(("remembers",))

    def _queue(self, operation: Operation) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        self._operations.append(operation)
        self._waiters.append(future := loop.create_future())
        if self._sender is None:
            self._sender = loop.create_task(self._send())
        return future

    async def _send(self) -> None:
        try:
            while self._operations:
                operations, waiters, self._operations, self._waiters = self._operations, self._waiters, [], []
                answers = await self._exchange(operations)
                if self.outage:  # Those who came meanwhile would only wait as long again.
                    waiters, self._operations, self._waiters = waiters + self._waiters, [], []
                for waiter, answer in zip_longest(waiters, answers):
                    if not waiter.cancelled():
                        waiter.set_result(answer)
        finally:
            self._sender = None

    async def _exchange(self, operations: list[Operation]) -> list[Any]:
        """Sends operations and returns their answers.

        A failure gives no answers, and no retry that might count twice.
        """
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                answers = await self._run("", operations) if self._script else None
                return await self._start_afresh(operations) if answers is None else answers
        except (RedisError, OSError) as error:
            outage = f"Reach's Redis cannot be used: {str(error).rstrip('.') or 'it did not answer in time'}."
            if self._script:
                log.error("%s Calls are refused until it is back.", outage)
            self.outage, self._script = outage, None
            await self._connection.disconnect(nowait=True)
            return []

    async def _start_afresh(self, operations: list[Operation]) -> list[Any]:
        resumed = bool(self._script or self.outage)
        script = await self._command("SCRIPT", "LOAD", self._source)
        replaced, self._lease, self._script = self._lease, secrets.token_hex(8), script
        first: list[Operation] = [("remembers",), *(("hold", *slot) for slot in self._held.items())]
        answers = await self._run(replaced, first + operations) or []
        if resumed and not answers[0]:
            log.warning("Redis is back without its data, so rate limits count from zero. Turn on its `appendonly`.")
        elif self.outage:
            log.warning("Redis is back.")
        self.outage = None
        return answers[len(first) :]

    async def _run(self, replaced: str, operations: list[Operation]) -> list[Any] | None:
        """Runs the script and returns its answers. If the lease has lapsed, does nothing and returns None."""
        arguments = (self._lease, replaced, _LEASE_MILLISECONDS, codec.encode(operations))
        answers = await self._command("EVALSHA", self._script, 0, *arguments)
        return codec.decode(answers) if answers else None

    async def _command(self, *words: Any) -> Any:
        await self._connection.send_command(*words, check_health=False)
        return await self._connection.read_response()
