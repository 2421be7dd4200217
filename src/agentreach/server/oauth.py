"""What tells an MCP client how to sign in: RFC 9728 metadata, and the challenge that points to it."""

from urllib.parse import quote

from agentreach.config.jwt import JwtSettings
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.server.http import Request
from agentreach.server.routes import Routes

_METADATA = "/.well-known/oauth-protected-resource"

routes = Routes()


@routes.add("GET", _METADATA, None)
async def server_metadata(request: Request) -> JsonObject:
    """Learn who issues tokens for this server."""
    return _metadata(request, "")


@routes.add("GET", f"{_METADATA}/mcp", None)
async def mcp_metadata(request: Request) -> JsonObject:
    """Learn who issues tokens for the MCP endpoint."""
    return _metadata(request, "/mcp")


def challenge(request: Request) -> str:
    """The WWW-Authenticate header of a 401."""
    fields = {"error": "invalid_token"} if request.header(b"authorization") else {}
    if settings := request.reach.config.settings.jwt:
        resource = "/mcp" if request.scope["path"].rstrip("/").endswith("/mcp") else ""
        fields["resource_metadata"] = f"{_base(request, settings)}{_METADATA}{resource}"
        if settings.scopes:
            fields["scope"] = " ".join(settings.scopes)
    return ("Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items())).rstrip()


def _metadata(request: Request, path: str) -> JsonObject:
    settings = request.reach.config.settings.jwt
    if settings is None:
        raise CallError("not_found", "This server has no identity provider. Send a key as `Authorization: Bearer …`.")
    return {
        "resource": _base(request, settings) + path,
        "resource_name": "Agent-Reach",
        "authorization_servers": [settings.issuer],
        "bearer_methods_supported": ["header"],
        **({"scopes_supported": settings.scopes} if settings.scopes else {}),
    }


def _base(request: Request, settings: JwtSettings) -> str:
    scope = request.scope
    url = settings.public_url or f"{scope['scheme']}://{request.header(b'host')}{scope.get('root_path', '')}"
    return quote(url.rstrip("/"), safe=":/[]%")
