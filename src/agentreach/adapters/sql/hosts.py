"""Which databases are reached over a network, and so get verified TLS unless their URL says otherwise."""

from urllib.parse import unquote

from agentreach.core.loopback import is_loopback


def is_remote(host: str | None) -> bool:
    """`host` may be the path of a socket."""
    host = unquote(host or "localhost")
    try:
        return not (host.startswith("/") or is_loopback(f"http://[{host}]" if ":" in host else f"http://{host}"))
    except ValueError:
        return True
