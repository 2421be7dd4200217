"""A named credential, on each request to a server."""

from collections.abc import AsyncGenerator

import httpx2

from agentreach.adapters.credentials import Authenticator, Request
from agentreach.adapters.mcp.exchange import current


class CredentialAuth(httpx2.Auth):
    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        call = current.get().call
        plain = Request(request.method, str(request.url), dict(request.headers), await request.aread())
        # A credential may change the body.
        plain.headers.pop("content-length", None)
        # The second attempt is for a token that was rejected and has been replaced.
        for _ in range(2):
            await self._authenticator.apply(signed := plain.copy(), call.caller.context if call else {})
            response = yield httpx2.Request(
                signed.method, signed.url, headers=signed.headers, content=signed.body, extensions=request.extensions
            )
            if response.status_code != 401 or not self._authenticator.rejected(signed):
                return
