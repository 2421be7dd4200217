"""Requests to the servers that the operator named: a webhook's receiver, or an engine that takes the audit."""

import asyncio
import base64
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from agentreach.config.observability import Engine, Receiver
from agentreach.core.bodies import client_builder, heeding, read_body
from agentreach.core.errors import CallError

if TYPE_CHECKING:
    from pyreqwest.client import Client


class Undelivered(Exception):
    """Its message never holds the URL, which may itself be a key."""


class Reply(NamedTuple):
    status: int
    body: bytes

    def accepted(self) -> bytes:
        if not 200 <= self.status < 300:
            raise Undelivered(f"it answered HTTP {self.status}: {self.body[:300].decode(errors='replace').strip()}")
        return self.body


class Poster:
    def __init__(self, receiver: Receiver, timeout: float) -> None:
        self._receiver = receiver
        self._timeout = timeout
        self._client: Client | None = None

    async def send(self, method: str, url: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        from pyreqwest.exceptions import PyreqwestError

        self._client = self._client or await asyncio.to_thread(self._connect)
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._client.request(method, url).headers(headers).body_bytes(body).build().send()
                return Reply(response.status, await read_body(response, heeding()))
        except TimeoutError:
            raise Undelivered(f"it did not answer within {self._timeout:g} s") from None
        except CallError as error:
            raise Undelivered(f"its answer cannot be read. {error.message}") from None
        except (PyreqwestError, ValueError) as error:
            raise Undelivered(f"it could not be reached ({type(error).__name__})") from None

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _connect(self) -> "Client":
        from agentreach.core.loopback import is_loopback

        builder = client_builder().user_agent("agent-reach")
        if is_loopback(self._receiver.url):
            builder = builder.no_proxy()
        if ca := self._receiver.ca:
            builder = builder.add_root_certificate_pem(ca.read_bytes())
        return builder.build()


def basic_auth(engine: Engine) -> dict[str, str]:
    pair = base64.b64encode(f"{engine.user}:{engine.password or ''}".encode()).decode()
    return {"Authorization": f"Basic {pair}"} if engine.user else {}
