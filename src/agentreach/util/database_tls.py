"""A database across a network gets verified TLS unless its URL says otherwise: Reach's own store, and a tool's."""

import os
import re
import ssl
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode

from agentreach.util.http import is_loopback

_FILES = {"sslrootcert", "sslcert", "sslkey", "sslcrl"}
_PORT = re.compile(r"(?<!:):\d*$")
_TLS_ADVICE = "Verified TLS is the default: the URL can name a private CA in `sslrootcert`, or set `sslmode=disable`."


def is_remote(host: str | None) -> bool:
    """`host` may be the path of a socket."""
    host = unquote(host or "localhost")
    try:
        return not (host.startswith("/") or is_loopback(f"http://[{host}]" if ":" in host else f"http://{host}"))
    except ValueError:
        return True


def postgres_url(address: SplitResult, base: Path) -> tuple[str, str]:
    """The URL for asyncpg, and what to add to a failure to connect. Its files are relative to `base`."""
    # asyncpg would hand libpq's own connect_timeout to the server, which refuses it.
    options = {name: value for name, value in parse_qsl(address.query) if name != "connect_timeout"}
    files = options.keys() & _FILES
    options |= {name: str(base / options[name]) for name in files if options[name] != "system"}
    hosts = address.netloc.rpartition("@")[2] or options.get("host") or os.environ.get("PGHOST", "")
    remote = any(is_remote(_PORT.sub("", host).strip("[]")) for host in hosts.split(","))
    # The driver's own default checks no certificate, and goes on in the clear if the other side says so.
    chosen = options.keys() & {"sslmode", "ssl", "service"} or "PGSSLMODE" in os.environ
    by_default = not chosen and (files or remote)
    if by_default:
        options = {"sslmode": "verify-full", "sslrootcert": os.environ.get("PGSSLROOTCERT", "system"), **options}
    if options.get("sslrootcert") == "system":
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or ""
    return f"postgresql://{address.netloc}{address.path}?{urlencode(options)}", _TLS_ADVICE if by_default else ""
