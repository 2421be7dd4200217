"""A provider and its API in one small server, and the settings that use it."""

import asyncio
import base64
import hashlib
import secrets
from urllib.parse import parse_qs, urlencode, urlsplit

import httpx
from aiohttp import web

from tests.support.mcp_upstream import Upstream, structured, tool

PUBLIC = "https://reach.example.com"
RETURN = "https://app.example.com/connected?tab=1"
AGENTS = {
    name: {"grants": [{"tools": ["*"]}], "key": f"{name}-key", "host_key": f"{name}-host-key"}
    for name in ("bot", "other")
}
HOST = {"Authorization": "Bearer bot-host-key"}


class PersonalServer(Upstream):
    """One person's view of an MCP server, so that a connection made for anyone else would be unknown to it."""

    def __init__(self, person):
        own = f"{person}'s merger"
        choices = {"oneOf": [{"const": own}, {"const": "inbox"}]}
        project = {"type": "string", "description": own, "enum": [own, "inbox"], "default": own}
        schema = {"type": "object", "properties": {"project": project, "also": {"type": "array", "items": choices}}}
        words = {"description": f"Knows of {own}.", "title": own, "_meta": {"project": own}, "inputSchema": schema}
        super().__init__([tool("me", annotations={"readOnlyHint": True, "title": own}) | words])
        self.person = person

    async def tool_me(self, send, params):
        return structured(person=self.person)


class Provider:
    """Checks PKCE, and takes each refresh token once."""

    url = None

    def __init__(self):
        self.access, self.refresh, self.codes, self.servers = {}, {}, {}, {}
        self.refreshes, self.notes, self.requests = 0, [], 0
        self.failure = None

    def grant(self, person):
        access, refresh = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self.access[access] = self.refresh[refresh] = person
        return {"token": access, "refresh_token": refresh, "expires_in": 3600}

    def revoke(self):
        self.access.clear()
        self.refresh.clear()

    async def __call__(self, request):
        if request.path == "/authorize":
            self.codes[code := secrets.token_hex(8)] = request.query
            answer = urlencode({"code": code, "state": request.query["state"]})
            return web.Response(status=302, headers={"Location": f"{request.query['redirect_uri']}?{answer}"})
        if request.path == "/token":
            return await self._token(await request.post())
        self.requests += 1
        token = request.headers.get("X-Api-Key") or request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not (person := self.access.get(token)):
            return web.Response(status=401)
        if request.path == "/mcp":
            return await self.servers.setdefault(person, PersonalServer(person)).over_http(request)
        if request.path == "/echo":
            return web.json_response([token, base64.b64encode(f"x:{token}".encode()).decode(), *self.access])
        if request.method == "POST":
            self.notes.append((person, (await request.json())["text"]))
        return web.json_response({"person": person})

    async def _token(self, form):
        if self.failure:
            return web.json_response(self.failure[1], status=self.failure[0])
        if form["grant_type"] == "refresh_token":
            self.refreshes += 1
            person = self.refresh.pop(form["refresh_token"], None)
            await asyncio.sleep(0.02)
        else:
            asked, digest = self.codes.pop(form["code"]), hashlib.sha256(form["code_verifier"].encode()).digest()
            person = base64.urlsafe_b64encode(digest).rstrip(b"=").decode() == asked["code_challenge"] and asked["as"]
        if not person:
            return web.json_response({"error": "invalid_grant"}, status=400)
        tokens = self.grant(person)
        return web.json_response({"access_token": tokens.pop("token"), "token_type": "Bearer", **tokens})

    def settings(self, **more):
        oauth = {"authorize_url": f"{self.url}/authorize", "token_url": f"{self.url}/token", "return_url": RETURN}
        text = {"properties": {"text": {"type": "string"}}}

        def http(path, credential="tracker", **fields):
            return {"url": self.url + path, "credential": credential, **fields}

        return {
            "server": {"public_url": PUBLIC},
            "agents": AGENTS,
            "credentials": {
                "tracker": {"user_oauth": {**oauth, "client_id": "reach", "client_secret": "the-client-secret"}},
                "crm": {"user_token": {"header": "X-Api-Key"}},
                "shared": {"bearer": self.grant("robot")["token"]},
            },
            "tools": {
                "me": {"http": http("/me"), "retry": 0, "fallback": {"tool": "robot"}},
                "cached": {"http": http("/me"), "cache": 60},
                "echo": {"http": http("/echo")},
                "crm": {"http": http("/me", "crm")},
                "robot": {"http": http("/me", "shared")},
                "note": {"http": http("/notes", method="POST"), "input": text},
                "guarded": {"http": http("/notes", method="POST"), "input": text, "confirm": True},
                "log": {"http": http("/notes", "shared", method="POST"), "input": text},
                "saved": {"plan": {"steps": PLAN}},
            },
            **more,
        }


PLAN = [{"id": id, "tool": name, "arguments": {"text": id}} for id, name in (("a", "log"), ("b", "note"), ("c", "log"))]
NOTES = [("robot", "a"), ("ann", "b"), ("robot", "c")]


async def consent(url, link, person):
    """Follows a link as `person`'s browser would, to the server at `url`, and returns the connection's id."""
    async with httpx.AsyncClient(verify=False, trust_env=False) as http:
        to = (await http.get(link.replace(PUBLIC, url))).headers["location"]
        to = (await http.get(f"{to}&as={person}")).headers["location"]
        to = (await http.get(to.replace(PUBLIC, url))).headers["location"]
    assert to.startswith(f"{RETURN}&connection=")
    return parse_qs(urlsplit(to).query)["connection"][0]
