"""A remote agent as a source: one tool for each skill on its card."""

import asyncio
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

import msgspec

from agentreach.adapters.a2a.errand import Errand
from agentreach.adapters.a2a.parts import data_part
from agentreach.adapters.a2a.rpc import HEADERS, Rpc
from agentreach.adapters.a2a.wire import Card, Skill
from agentreach.adapters.credentials.request import Request
from agentreach.adapters.http import Link
from agentreach.adapters.http.urls import origin_of
from agentreach.core.adapter import AdapterSettings, Environment, Footprint, Listing, Offer, Source
from agentreach.core.background import Background
from agentreach.core.call import Call
from agentreach.core.delegation import AGENT_DEFAULTS, desk_of
from agentreach.core.errors import ConfigError
from agentreach.core.outcome import Outcome

_CARD_PATH = "/.well-known/agent-card.json"
_CLOSING_SECONDS = 2.0


class A2aSettings(AdapterSettings):
    shorthand = "url"

    url: str
    """The agent's base URL, or its card's own if that ends in .json."""
    endpoint: str | None = None
    """Where calls go, in place of the card's address. It is needed where that is on another host."""
    credential: str | None = None

    def footprint(self) -> Footprint:
        urls = [self.url, self.endpoint or self.url]
        return Footprint(local=False, urls=urls, credentials=[self.credential] if self.credential else [])


class A2aAdapter(Source[A2aSettings]):
    Settings = A2aSettings

    _rpc: Rpc

    def __init__(self, settings: A2aSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        self._link = Link(environment, settings.endpoint or settings.url, settings.credential)
        self._card_link = (
            self._link if origin_of(settings.url) == self._link.origin else Link(environment, settings.url)
        )
        url = urlsplit(settings.url)
        path = url.path if url.path.endswith(".json") else url.path.rstrip("/") + _CARD_PATH
        self._card_url = url._replace(path=path).geturl()
        self._background = Background()

    async def tools(self) -> Listing:
        reply = await self._card_link.send(Request("GET", self._card_url, dict(HEADERS)))
        reply.raise_for_status()
        try:
            card = msgspec.json.decode(reply.body, type=Card)
        except msgspec.DecodeError as error:
            raise ConfigError(f"{self._card_link.origin} did not answer with an agent card: {error}") from None
        self._rpc = self._rpc_of(card)
        return Listing([self._offer(card, skill) for skill in card.skills or [Skill("ask")]])

    def delegates(self, target: object) -> bool:
        return True

    async def call(self, call: Call) -> Outcome:
        brief = await desk_of(self.environment).brief(call, remote=True)
        data = call.arguments.get("data") or {}
        attached = await asyncio.to_thread(lambda: [data_part(*entry) for entry in data.items()]) if data else []
        # A2A has no field that chooses a skill, so this is only a hint.
        metadata = {"skillId": call.tool.target}
        return await Errand(self._rpc, call, self._background).run([{"text": brief.text}, *attached], metadata)

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._background.drain(), _CLOSING_SECONDS)
        await self._background.close()

    def _rpc_of(self, card: Card) -> Rpc:
        """A card is the other side's text, so it never decides which host gets the credential or the data."""
        spoken = [
            Rpc(self._link, self.settings.endpoint or urljoin(self._card_url, each.url), each.tenant)
            for each in card.supported_interfaces
            if each.protocol_binding.upper() == "JSONRPC" and each.protocol_version.partition(".")[0] == "1"
        ]
        if not spoken:
            raise ConfigError("its card offers no JSON-RPC interface for A2A 1.0, which is what Reach speaks")
        for rpc in spoken:
            if origin_of(rpc.url) == self._link.origin:
                return rpc
        elsewhere = origin_of(spoken[0].url)
        raise ConfigError(f"its card sends calls to another host, {elsewhere}. If that is right, set it as `endpoint`")

    def _offer(self, card: Card, skill: Skill) -> Offer:
        # Grants match on tags, so the card's own are only words to search by.
        topics = f"Topics: {', '.join(skill.tags)}." if skill.tags else ""
        about = skill.description or skill.name or card.description
        description = "\n".join(filter(None, (about, f"Done by the agent {card.name}.", topics)))
        settings = {**AGENT_DEFAULTS, "agent": self.name, "description": description, "examples": skill.examples}
        return Offer(skill.id, settings, target=skill.id)
