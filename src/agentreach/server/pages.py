"""The responses to a browser on its way to or from an OAuth provider. None may be cached or leak its address."""

from http import HTTPStatus

from agentreach.server.http import Response

Header = tuple[bytes, bytes]

_PRIVATE = [
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]


def redirect(url: str, *headers: Header) -> Response:
    """Returns a response that sends the browser to `url`."""
    return Response(b"", HTTPStatus.FOUND, [(b"location", url.encode()), *_PRIVATE, *headers])


def text_page(message: str, status: HTTPStatus) -> Response:
    """Returns a page of plain text."""
    return Response(message.encode(), status, _PRIVATE, b"text/plain; charset=utf-8")


def flow_cookie(public_url: str, name: str, value: str, lifetime: float) -> Header:
    """Returns the header that sets a cookie which the browser also sends when a provider redirects it here."""
    secure = "; Secure" if public_url.startswith("https") else ""
    return b"set-cookie", f"{name}={value}; Max-Age={lifetime:.0f}; Path=/; HttpOnly; SameSite=Lax{secure}".encode()
