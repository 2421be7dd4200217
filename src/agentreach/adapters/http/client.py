"""Sends requests to one origin with that origin's credentials, and follows redirects safely."""

from collections.abc import Sequence
from contextlib import nullcontext

from agentreach.adapters.common import call_headers, still_unsent
from agentreach.adapters.credentials.auth import Authenticator, authenticator
from agentreach.adapters.http.page_links import follow_link
from agentreach.adapters.http.redirects import REDIRECTS, RedirectGuard, redirected, refuse_redirected_write
from agentreach.adapters.transport.client import Client, client_for
from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.response import Reply
from agentreach.adapters.transport.streaming import Stream
from agentreach.adapters.transport.urls import origin_of
from agentreach.core.adapter import Environment
from agentreach.core.call import Call
from agentreach.core.errors import Declined

_MOST_REDIRECTS = 10
_FETCH_TIMEOUT = 30.0


class OriginClient:
    """Sends requests to one origin, with that origin's credentials.

    Args:
        environment: The adapter's environment.
        url: Any URL of the origin.
        credential: The name of a credential, or the authenticators to apply in order.
    """

    def __init__(
        self, environment: Environment, url: str, credential: str | Sequence[Authenticator] | None = None
    ) -> None:
        """Raises ConfigError for a bad URL or an unknown credential."""
        self.origin = origin_of(url)
        environment.secrets.add_url(url)
        if isinstance(credential, str):
            credential = [authenticator(environment, credential, self.origin)]
        self._credentials = credential or ()
        self.user_credentials = [one.name for one in self._credentials if one.settings.per_user]
        self._environment = environment
        self._client = client_for(environment, url, next((one.tls for one in self._credentials if one.tls), None))

    async def send(self, request: Request, call: Call | None = None, stream: Stream | None = None) -> Reply:
        """Sends a request and returns the response, whatever its status. Only a read follows redirects.

        Args:
            request: A request for a URL of this origin.
            call: Supplies the caller's context, the idempotency key and the trace. Without a call, the request counts
                as a read.
            stream: Reads the response frame by frame, if the response is a stream.
        """
        if call:
            request.headers |= call_headers(call)
            if call.page_link:
                follow_link(request, call, call.page_link, self._environment.secrets)
        if self._credentials:
            reply = await self._authenticated(request, call, stream)
        else:
            reply = await self._client.send(request, _timeout(call), stream)
        return await self._follow(request, reply, call, stream) if reply.status in REDIRECTS else reply

    async def _authenticated(
        self, request: Request, call: Call | None, stream: Stream | None, again: bool = True
    ) -> Reply:
        attempt, accounts = request.copy(), (call and call.accounts) or {}
        with still_unsent(call) if call else nullcontext():
            for credential in self._credentials:
                await credential.apply(attempt, call.caller.context if call else {}, accounts.get(credential.name))
        reply = await self._client.send(attempt, _timeout(call), stream)
        # A 401 proves that nothing ran, so even a write may go again with a new token.
        if reply.status == 401 and call and self.user_credentials and accounts:
            with still_unsent(call):
                for account in accounts.values():
                    if not again:
                        raise await account.needs_auth()
                    await account.renew()
            return await self._authenticated(request, call, stream, again=False)
        if reply.status == 401 and any(credential.rejected(attempt) for credential in self._credentials) and again:
            return await self._authenticated(request, call, stream, again=False)
        return reply

    async def _follow(self, request: Request, reply: Reply, call: Call | None, stream: Stream | None) -> Reply:
        if call and call.tool.effect != "read":
            refuse_redirected_write(reply)
            return reply
        at_home, guard = True, RedirectGuard(self.origin)
        for _ in range(_MOST_REDIRECTS):
            request = redirected(request, reply, self._environment.secrets)
            # Once another host has chosen the address, the credential is no longer sent, even to this origin.
            at_home = at_home and origin_of(request.url) == self.origin
            if at_home:
                reply = await self._authenticated(request, call, stream)
            elif self._environment.confined:
                raise Declined(f"{self.origin} redirected elsewhere, and what is registered by API may not follow.")
            else:
                pin = await guard.pin_for(reply.url, request.url)
                reply = await self._elsewhere(request, pin, _timeout(call), stream)
            if reply.status not in REDIRECTS:
                return reply
        raise Declined(f"{self.origin} redirected more than {_MOST_REDIRECTS} times.")

    async def _elsewhere(
        self, request: Request, pin: tuple[str, str] | None, timeout: float, stream: Stream | None
    ) -> Reply:
        if not pin:
            return await client_for(self._environment, request.url).send(request, timeout, stream)
        client = Client(None, False, self._environment.secrets, pin)
        try:
            return await client.send(request, timeout, stream)
        finally:
            await client.close()


def _timeout(call: Call | None) -> float:
    return call.tool.timeout if call else _FETCH_TIMEOUT
