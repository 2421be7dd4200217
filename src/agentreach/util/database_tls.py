"""Makes verified TLS the default for a database on another machine, both for Reach's store and for SQL tools."""

import os
import re
import ssl
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode, urlsplit

from agentreach.util.http import is_loopback

_FILES = {"sslrootcert", "sslcert", "sslkey", "sslcrl"}
_PORT = re.compile(r"(?<!:):\d*$")
_BINDING_ADVICE = "Verified TLS stands in for `channel_binding=require`. A private CA goes in `sslrootcert`."
_TLS_ADVICE = "Verified TLS is the default: the URL can name a private CA in `sslrootcert`, or set `sslmode=disable`."


def is_remote(host: str | None) -> bool:
    """Returns whether a database host is on another machine. The path of a Unix socket is local."""
    host = unquote(host or "localhost")
    try:
        return not (host.startswith("/") or is_loopback(f"http://[{host}]" if ":" in host else f"http://{host}"))
    except ValueError:
        return True


def postgres_url(address: SplitResult, base: Path) -> tuple[str, str]:
    """Returns the URL to give asyncpg, and advice on TLS to add to the message if the connection fails.

    Args:
        address: The URL as the user wrote it.
        base: The folder that the paths of certificates in the URL are relative to.
    """
    # asyncpg would hand libpq's own connect_timeout to the server, which refuses it.
    options = {name: value for name, value in parse_qsl(address.query) if name != "connect_timeout"}
    files = options.keys() & _FILES
    options |= {name: str(base / options[name]) for name in files if options[name] != "system"}
    hosts = address.netloc.rpartition("@")[2] or options.get("host") or os.environ.get("PGHOST", "")
    remote = any(is_remote(_PORT.sub("", host).strip("[]")) for host in hosts.split(","))
    # The driver's own default checks no certificate, and goes on in the clear if the other side says so.
    chosen = options.keys() & {"sslmode", "ssl", "service"} or "PGSSLMODE" in os.environ
    by_default = not chosen and (files or remote)
    advice = _TLS_ADVICE if by_default else ""
    # The driver has no channel binding. A verified certificate keeps out the same man in the middle.
    if options.pop("channel_binding", "") == "require" and remote and options.get("sslmode") != "verify-ca":
        advice = _BINDING_ADVICE
    if advice:
        options = {"sslrootcert": os.environ.get("PGSSLROOTCERT", "system"), **options, "sslmode": "verify-full"}
    if options.get("sslrootcert") == "system":
        trusted = ssl.get_default_verify_paths()
        options["sslrootcert"] = trusted.cafile or trusted.capath or ""
    return f"postgresql://{address.netloc}{address.path}?{urlencode(options)}", advice


def postgres_tls(url: str) -> ssl.SSLContext | None:
    """Returns asyncpg's `ssl` option for a URL from `postgres_url`.

    That is None unless the URL's CAs are in a folder, which the driver cannot read by itself.
    """
    options = dict(parse_qsl(urlsplit(url).query))
    mode, folder = options.get("sslmode") or os.environ.get("PGSSLMODE"), options.get("sslrootcert", "")
    if mode not in ("require", "verify-ca", "verify-full") or not (folder and Path(folder).is_dir()):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify-full"
    context.load_verify_locations(options.get("sslcrl"), folder)
    if "sslcrl" in options:
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if "sslcert" in options:
        context.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword", ""))
    return context
