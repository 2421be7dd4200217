"""Offers a remote agent as a source, with one tool for each skill on its agent card."""

import asyncio
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

import msgspec

from agentreach.adapters.a2a.protocol import (
    HEADERS,
    Card,
    Rpc,
    Skill,
    data_part,
)
from agentreach.adapters.a2a.task_run import TaskRun
from agentreach.adapters.http import OriginClient
from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.urls import origin_of
from agentreach.core.adapter import AdapterSettings, Environment, Footprint, Listing, Offer, Source
from agentreach.core.call import Call
from agentreach.core.delegation import AGENT_DEFAULTS
from agentreach.core.errors import ConfigError
from agentreach.core.outcome import Outcome
from agentreach.util.concurrency import Background
from agentreach.util.threads import run_in_thread

_CARD_PATH = "/.well-known/agent-card.json"
_CLOSING_SECONDS = 2.0


class A2aSettings(AdapterSettings):
    """The `a2a` key of a source."""

    shorthand = "url"

    url: str
    """The agent's base URL. A URL that ends in .json is taken as the address of its agent card."""
    endpoint: str | None = None
    """Where calls go, in place of the address on the card. It is required if that address is on another host."""
    credential: str | None = None
    """The name of an entry in `credentials`."""

    def footprint(self) -> Footprint:
        urls = [self.url, self.endpoint or self.url]
        return Footprint(local=False, urls=urls, credentials=[self.credential] if self.credential else [])


class A2aAdapter(Source[A2aSettings]):
    """Reads a remote agent's card, and sends each call to the agent as a task."""

    Settings = A2aSettings

    _rpc: Rpc

    def __init__(self, settings: A2aSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        self._origin_client = OriginClient(environment, settings.endpoint or settings.url, settings.credential)
        self._card_client = (
            self._origin_client
            if origin_of(settings.url) == self._origin_client.origin
            else OriginClient(environment, settings.url)
        )
        url = urlsplit(settings.url)
        path = url.path if url.path.endswith(".json") else url.path.rstrip("/") + _CARD_PATH
        self._card_url = url._replace(path=path).geturl()
        self._background = Background()

    async def tools(self) -> Listing:
        reply = await self._card_client.send(Request("GET", self._card_url, dict(HEADERS)))
        reply.raise_for_status()
        try:
            card = msgspec.json.decode(reply.body, type=Card)
        except msgspec.DecodeError as error:
            raise ConfigError(f"{self._card_client.origin} did not answer with an agent card: {error}") from None
        self._rpc = self._rpc_of(card)
        return Listing([self._offer(card, skill) for skill in card.skills or [Skill("ask")]])

    def delegates(self, target: object) -> bool:
        return True

    async def call(self, call: Call) -> Outcome:
        brief = await self.environment.delegator.brief(call, remote=True)
        data = call.arguments.get("data") or {}
        attached = await run_in_thread(lambda: [data_part(*entry) for entry in data.items()]) if data else []
        # A2A has no field that chooses a skill, so this is only a hint.
        metadata = {"skillId": call.tool.target}
        return await TaskRun(self._rpc, call, self._background).run([{"text": brief.text}, *attached], metadata)

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._background.drain(), _CLOSING_SECONDS)
        await self._background.close()

    def _rpc_of(self, card: Card) -> Rpc:
        """Chooses the JSON-RPC interface on the card.

        The other side writes the card, so the card never decides which host gets the credential or the data.
        """
        spoken = [
            Rpc(self._origin_client, self.settings.endpoint or urljoin(self._card_url, each.url), each.tenant)
            for each in card.supported_interfaces
            if each.protocol_binding.upper() == "JSONRPC" and each.protocol_version.partition(".")[0] == "1"
        ]
        if not spoken:
            raise ConfigError("its card offers no JSON-RPC interface for A2A 1.0, which is what Reach speaks")
        for rpc in spoken:
            if origin_of(rpc.url) == self._origin_client.origin:
                return rpc
        elsewhere = origin_of(spoken[0].url)
        raise ConfigError(f"its card sends calls to another host, {elsewhere}. If that is right, set it as `endpoint`")

    def _offer(self, card: Card, skill: Skill) -> Offer:
        # Grants match on a tool's tags, so the card's tags go only into the description, where search finds them.
        topics = f"Topics: {', '.join(skill.tags)}." if skill.tags else ""
        about = skill.description or skill.name or card.description
        description = "\n".join(filter(None, (about, f"Done by the agent {card.name}.", topics)))
        settings = {**AGENT_DEFAULTS, "agent": self.name, "description": description, "examples": skill.examples}
        return Offer(skill.id, settings, target=skill.id)
