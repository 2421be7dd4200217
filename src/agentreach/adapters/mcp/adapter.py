"""Offers an MCP server's tools, resources and prompts, and signs in to the server."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple
from urllib.parse import parse_qsl, urlsplit

from agentreach.adapters.credentials import authenticator
from agentreach.adapters.mcp import remembered, resources
from agentreach.adapters.mcp.client.requests import list_all, request_with_input
from agentreach.adapters.mcp.exchange import StaleConnection
from agentreach.adapters.mcp.pool import Connections, import_client
from agentreach.adapters.mcp.settings import McpSettings
from agentreach.adapters.mcp.signatures import signature
from agentreach.adapters.mcp.tools import tool_offers, tool_outcome
from agentreach.config.origin import Misplaced
from agentreach.core.account import Account
from agentreach.core.adapter import CONNECT, INSTRUCTIONS, Environment, Listing, Offer, Source
from agentreach.core.call import Call
from agentreach.core.clock import DAY, MINUTE
from agentreach.core.errors import CallError, ReachError, Unreachable
from agentreach.core.outcome import Outcome
from agentreach.util.concurrency import Background

if TYPE_CHECKING:
    from agentreach.adapters.mcp.client.auth import SignIn
    from agentreach.adapters.mcp.client.connection import Connection

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_EXTRA_LIST_SECONDS = 3
_INSTRUCTIONS_TARGET = "server/instructions"
_NO_DESCRIPTIONS = (
    "the tools have no descriptions, since they were listed with one user's account. "
    "Set `list_credential`, or `share_descriptions` if the server words them alike for every user"
)


class McpAdapter(Source[McpSettings]):
    """Lists and calls the tools of one MCP server, over stdio or HTTP."""

    Settings = McpSettings

    def __init__(self, settings: McpSettings, environment: Environment) -> None:
        super().__init__(settings, environment)
        self.timeout = DAY if settings.timeout == "client" else settings.timeout
        url = settings.url or ""
        for name, value in (*settings.variables.items(), *settings.headers.items(), *parse_qsl(urlsplit(url).query)):
            environment.secrets.add_named(name, value)
        environment.secrets.add_url(url)
        environment.secrets.add(settings.oauth.client_secret or "")
        credential = authenticator(environment, settings.credential, url) if settings.credential else None
        self._per_user = [credential.name] if credential and credential.settings.per_user else []
        self._lists_as_user = False
        if settings.list_credential and (
            authenticator(environment, settings.list_credential, url).settings.per_user or not self._per_user
        ):
            raise Misplaced("this must be a shared credential, beside a `credential` for each user", "list_credential")
        self._connections = Connections(self)
        self._background = Background()
        self._listing: Listing | None = None
        self._remembered: remembered.Description | None = None
        self.dormant = settings.lazy

    async def tools(self) -> Listing:
        if self.dormant:
            self._remembered = self._remembered or await remembered.recall(self)
            if self._remembered:
                return _listing_of(self._remembered)
            self.dormant = False
        listing = await _retry_if_stale(self._list)
        if self._listing is None and self.settings.url:
            self._background.every(MINUTE, self.environment.clock, self._look_for_changes)
        self._listing = listing
        return listing

    async def offers_for(self, account: Account) -> list[Offer]:
        return await _retry_if_stale(self._offers_for, account)

    def user_credentials(self, target: Any) -> Sequence[str]:
        return () if target == _INSTRUCTIONS_TARGET else self._per_user

    async def call(self, call: Call) -> Outcome:
        return await _retry_if_stale(self._call, call)

    def restart(self) -> None:
        self.dormant = False
        self._connections.renew()
        self.changed()

    async def subscribe(self, uri: str, updated: Callable[[str], None]) -> Callable[[], None]:
        if self.settings.isolate or self._per_user:
            raise CallError("forbidden", f"{self.name} serves each session or user apart, and takes no subscriptions.")
        connection = await self._connections.shared()
        end = connection.subscriptions.add(uri, updated)
        try:
            if connection.subscriber:
                await connection.subscriber.settled(uri)
        except BaseException:
            end()
            raise
        return end

    async def login(self, open_url: Callable[[str], Awaitable[object]] | None = None) -> None:
        """Signs in to the server with OAuth, and saves the tokens.

        Args:
            open_url: Takes the user to the authorization URL. By default the URL is printed and opened in the browser.
        """
        await (await self._sign_in()).login(open_url)
        self._connections.renew()
        self.changed()

    async def logout(self) -> None:
        """Forgets the tokens, and asks the authorization server to revoke them."""
        await (await self._sign_in()).logout()

    async def close(self) -> None:
        await self._background.close()
        await self._connections.close()

    async def _list(self) -> Listing:
        """Lists the tools as nobody in particular, or with a user's account if the server answers only its users."""
        if not self._per_user or self.settings.list_credential:
            return await self._list_on(await self._connections.shared())
        cause, accounts = "", await self.environment.accounts().earliest(self._per_user[0])
        for account in [*([] if self._lists_as_user else [None]), *accounts]:
            try:
                connection = await (self._connections.for_listing(account) if account else self._connections.shared())
                listing = await self._list_on(connection, as_user=account is not None)
            except CallError as error:
                cause = f" {error.message}"
            else:
                self._lists_as_user, self.waits_for_account = account is not None, None
                return listing
        self._lists_as_user, self.waits_for_account = False, self._per_user[0]
        raise Unreachable(f"It waits for a user to connect {self._per_user[0]}, or for a `list_credential`.{cause}")

    async def _offers_for(self, account: Account) -> list[Offer]:
        connection = await self._connections.for_listing(account)
        return tool_offers([signature(tool) for tool in await list_all(connection, "tools/list", "tools", [])], [])

    async def _list_on(self, connection: "Connection", *, as_user: bool = False) -> Listing:
        problems: list[str] = []
        tools = await list_all(connection, "tools/list", "tools", problems)
        capabilities = sorted(connection.capabilities)
        # What a server tells one user may be about that user, and this listing is shown to every user.
        private_to = self._per_user[0] if as_user and not self.settings.share_descriptions else None
        if private_to:
            tools = [signature(tool) for tool in tools]
            problems.append(_NO_DESCRIPTIONS)
        instructions = None if as_user else connection.session.instructions
        description = remembered.Description(tools, capabilities, instructions, problems, private_to=private_to)
        if self.settings.lazy:
            # Clients ask for these lists on connecting, which would otherwise start every lazy server.
            for method, key in resources.LISTS.items():
                if method.partition("/")[0] in capabilities and not self._per_user:
                    with suppress(CallError, TimeoutError):
                        async with asyncio.timeout(_EXTRA_LIST_SECONDS):
                            description.lists[method] = await list_all(connection, method, key, [])
            if description != self._remembered:
                await remembered.remember(self, description)
                self._remembered = description
        return _listing_of(description)

    async def _call(self, call: Call) -> Outcome:
        if call.tool.passthrough == INSTRUCTIONS:
            return Outcome(data=call.tool.spec.description)
        if (
            self.dormant
            and self._remembered
            and not self._per_user
            and call.tool.passthrough
            and (key := resources.LISTS.get(call.tool.target))
        ):
            return Outcome(data={key: self._remembered.lists.get(call.tool.target, [])})
        connection, target = await self._connections.for_call(call), call.tool.target
        if target == CONNECT:
            await list_all(connection, "tools/list", "tools", [])
            return Outcome(data=f"The user's account is connected. Look for the tools of {self.name} again.")
        if not call.tool.passthrough:
            params = {"name": target, "arguments": call.arguments}
            return tool_outcome(await request_with_input(connection, "tools/call", params, call))
        if key := resources.LISTS.get(target):
            return Outcome(data={key: await list_all(connection, target, key, call.warnings)})
        return Outcome(
            data=resources.content_of(await request_with_input(connection, *resources.request_for(call), call))
        )

    async def _look_for_changes(self) -> None:
        """Lists the tools again, because a remote server can be replaced without telling its clients."""
        with suppress(CallError):
            if await _retry_if_stale(self._list) != self._listing:
                self.changed()

    async def _sign_in(self) -> "SignIn":
        if not self.settings.signs_in:
            own = "`env`" if self.settings.command else "`credential` or Authorization header"
            raise ReachError(f"Source {self.name} has no sign-in: it takes its keys from its {own}.")
        await import_client()
        from agentreach.adapters.mcp.client.auth import SignIn

        return SignIn(self)


def _listing_of(description: remembered.Description) -> Listing:
    problems = [*description.problems]
    offers = [*tool_offers(description.tools, problems), *resources.offers(set(description.capabilities))]
    if description.instructions:
        settings = {"description": description.instructions, "effect": "read"}
        offers.append(Offer(_INSTRUCTIONS_TARGET, settings, target=_INSTRUCTIONS_TARGET, passthrough=INSTRUCTIONS))
    if credential := description.private_to:
        name = "connect_account" if any(offer.name == "connect" for offer in offers) else "connect"
        about = f"Connect the user's {credential} account. Its tools appear once it is connected."
        offers.append(Offer(name, {"description": about, "effect": "read"}, target=CONNECT))
    return Listing(offers, problems, private_to=credential)


async def _retry_if_stale(attempt: Callable[[*Ts], Awaitable[T]], *arguments: *Ts) -> T:
    """Runs `attempt`, and once more if its connection was stale.

    A restart of the server is not a failure of the call, so it does not use up one of the call's retries.
    """
    try:
        return await attempt(*arguments)
    except StaleConnection:
        return await attempt(*arguments)
