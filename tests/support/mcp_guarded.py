"""An MCP server behind OAuth."""

import base64
import hashlib
import secrets
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from tests.support.mcp_upstream import Upstream
from tests.support.serving import until


class Guarded:
    """An MCP server and its authorization server, which checks PKCE and takes each refresh token once."""

    def __init__(self):
        self.server = Upstream()
        self.access = self.refresh = None
        self.grants = []
        self.consent = {"code": "granted"}

    async def __call__(self, request):
        origin = str(request.url.origin())
        match request.path:
            case "/.well-known/oauth-protected-resource/mcp":
                return web.json_response({"resource": f"{origin}/mcp", "authorization_servers": [origin]})
            case "/.well-known/oauth-authorization-server":
                endpoints = {
                    f"{name}_endpoint": f"{origin}/{name}" for name in ("authorization", "token", "registration")
                }
                return web.json_response({"issuer": origin, "code_challenge_methods_supported": ["S256"], **endpoints})
            case "/registration":
                return web.json_response({**await request.json(), "client_id": "registered"}, status=201)
            case "/authorization":
                self.asked = request.query
                answer = urlencode({**self.consent, "state": self.asked["state"]})
                return web.Response(status=302, headers={"Location": f"{self.asked['redirect_uri']}?{answer}"})
            case "/token":
                return self.token(await request.post())
        if self.access and request.headers.get("Authorization") == f"Bearer {self.access}":
            return await self.server.over_http(request)
        return web.Response(status=401, headers={"WWW-Authenticate": "Bearer"})

    def token(self, form):
        if form["grant_type"] == "refresh_token":
            valid = form["refresh_token"] == self.refresh
        else:
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            valid = base64.urlsafe_b64encode(digest).rstrip(b"=").decode() == self.asked["code_challenge"]
        if not valid:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.grants.append(form["grant_type"])
        self.access, self.refresh = secrets.token_hex(12), secrets.token_hex(12)
        tokens = {"access_token": self.access, "refresh_token": self.refresh}
        return web.json_response({**tokens, "token_type": "Bearer", "expires_in": 3600})


async def browser(url):
    async with aiohttp.ClientSession() as http:
        await http.get(url)


async def signed_in(connect, settings):
    reach = await connect(settings, overrides={"*": {"retry": 0}})
    await reach.engine.registry.sources["up"].login(browser)
    await until(lambda: "up_echo" in reach.engine.registry.tools)
    return reach
