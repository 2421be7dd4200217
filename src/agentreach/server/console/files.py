"""The console's pages, from the installed package. They hold no data, so they need no login.

A test call runs the tool's current version, and its audit record names the `operator`. Each context that you try gets a
session of its own.

A page's filters are in its address, with times in UTC, so a link means the same calls to every reader. Times are shown
in the reader's zone, which is named. A double click acts once.

In Chinese, Reach's labels, hold reasons and common errors are translated. For any other message, the console shows the
kind of error in Chinese and keeps the original one click away. Data, and the text that a model read, are never
translated.

An edit starts from the whole definition, and shows the diff before saving. A value with `[redacted]` keeps its secret
if you leave it alone, unless you change the host. Only a tool that an operator registered can be edited. A rollback
shows the diff and asks, and "Use v3" undoes it. Each version's diff starts from the latest earlier version that is not
rolled back. An import asks before it replaces a source, and shows the URL that each tool calls. A base URL with no path
gets the description's base path, unless you choose otherwise.

Text from agents and back ends is never parsed as markup. The content security policy allows only the console's own
files and forbids the browser to turn strings into HTML. Arguments show invisible characters as escapes, and large
numbers unrounded. The console refuses a browser without `JSON.rawJSON`, needs CSS `light-dark()`, and is tested in
Chromium and Firefox.
"""

import hashlib
from functools import cache
from pathlib import Path

from agentreach.core.errors import CallError
from agentreach.server.http import Request, Response
from agentreach.server.routes import Routes
from agentreach.util.threads import run_in_thread

routes = Routes()

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".html": b"text/html", ".js": b"text/javascript", ".css": b"text/css", ".svg": b"image/svg+xml"}
# With no trusted types allowed, the browser itself refuses to turn a string into markup.
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    b"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = (
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-cache"),
)


@routes.add("GET", "/", None)
async def page(request: Request) -> Response:
    """Serves the console's page."""
    return await file(request, "index.html")


@routes.add("GET", "/console/{name:path}", None)
async def file(request: Request, name: str) -> Response:
    """Serves one of the console's static files, or 304 if the browser has the current copy."""
    found = (await run_in_thread(_files)).get(name)
    if found is None:
        raise CallError("not_found", "The console has no such file.")
    body, kind, tag = found
    unchanged = request.headers.get(b"if-none-match") == tag
    return Response(b"" if unchanged else body, 304 if unchanged else 200, [*_HEADERS, (b"etag", tag)], kind)


@cache
def _files() -> dict[str, tuple[bytes, bytes, bytes]]:
    """Returns each file's body, content type and ETag by name, so that no request's path reaches the file system."""
    return {
        path.relative_to(_FOLDER).as_posix(): (
            body := path.read_bytes(),
            _TYPES[path.suffix] + b"; charset=utf-8",
            f'"{hashlib.sha256(body).hexdigest()[:20]}"'.encode(),
        )
        for path in _FOLDER.rglob("*")
        if path.suffix in _TYPES
    }
